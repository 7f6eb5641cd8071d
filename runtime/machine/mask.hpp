#pragma once

// CUDA_VISIBLE_DEVICES, read as the driver reads it. tests/recorded/visible-devices.json holds the
// driver's own answers.

#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/environment.hpp"
#include "runtime/machine/gpu.hpp"

namespace gpulaunch {

inline constexpr std::string_view mask_variable = "CUDA_VISIBLE_DEVICES";

/// Why the driver stopped reading.
enum class MaskEnd {
  complete,
  empty_entry,
  negative,
  out_of_range,
  unknown_uuid,
  ambiguous_uuid,
  change_of_kind,  // From numbers to UUIDs, or back.
  unreadable,
  repeat,  // Hides every GPU, and cuInit gives 101.
};

struct MaskReading {
  std::vector<std::string> uuids;  // What is visible, by ordinal. With none, cuInit gives 100.
  MaskEnd end = MaskEnd::complete;
  std::string last_entry;     // The one at which it stopped.
  bool numbered = false;      // The first entry is a number.
  bool ignored_text = false;  // An entry that was taken goes on, as "0-3" does after the 0.
};

/// `gpus` is in CUDA's order. Naming a card that is split into MIG slices gives its first slice.
MaskReading read_mask(std::string_view value, const std::vector<Gpu>& gpus);

/// The UUIDs of the cards and slices that begin with these hex digits. Dashes and case are ignored.
std::vector<std::string> match_uuid(std::string_view digits, const std::vector<Gpu>& gpus);

/// Whether CUDA is sure to number these GPUs as nvidia-smi does.
bool numberings_agree(const std::vector<Gpu>& gpus, const Environment& env);

/// Whether only CUDA itself can say what the mask in `env` means: it is set, and is neither full
/// UUIDs nor plain numbers on GPUs whose numberings agree.
bool mask_needs_cuda(const std::vector<Gpu>& gpus, const Environment& env);

}  // namespace gpulaunch
