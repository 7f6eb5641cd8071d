#pragma once

// What the deep check saw of one GPU. It states facts: the launcher does the judging.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "runtime/machine/gpu.hpp"

namespace gpulaunch {

/// In hexadecimal, since JSON's numbers do not hold 64 bits.
struct BadWord {
  std::string address;
  std::string expected;
  std::string found;
};

/// A multiprocessor that gave wrong results.
struct WrongSm {
  int sm = 0;
  std::string unit;  // "integer", "fp32", "fp64" or "tensor"
  uint64_t wrong = 0;
};

/// A copy from this GPU straight to another of its node.
struct PeerCopy {
  int gpu = 0;
  LinkKind kind = LinkKind::system;
  int nvlinks = 0;
  double gbps = 0;
  uint64_t bad_words = 0;
};

struct DeepResult {
  std::string host;
  int gpu = 0;  // nvidia-smi's number.
  std::string uuid;
  std::string name;
  std::optional<std::string> untested;  // Why some of the tests were left out, or all.

  uint64_t memory_mib = 0;
  uint64_t tested_mib = 0;
  uint64_t bad_words = 0;  // Of 8 bytes. At least so many.
  std::vector<BadWord> first_bad_words;
  uint64_t bad_host_words = 0;  // After a copy to the host and back.
  int sms = 0;
  int tested_sms = 0;
  std::vector<WrongSm> wrong_sms;

  // Within the GPU's memory, bytes read and bytes written both count.
  std::optional<double> memory_gbps;
  std::optional<double> copy_gbps;         // The driver's own device-to-device copy.
  std::optional<double> memory_peak_gbps;  // What its memory clock and bus width allow.
  std::optional<double> fp32_tflops;
  std::optional<double> fp32_peak_tflops;  // What its multiprocessors allow at `sm_mhz`.
  std::optional<double> fp64_tflops;
  std::optional<double> tensor_tflops;
  std::optional<double> from_host_gbps;
  std::optional<double> to_host_gbps;
  std::vector<PeerCopy> peers;

  // Read under load.
  std::optional<int> sm_mhz;
  std::optional<int> sm_max_mhz;
  std::optional<int> memory_mhz;
  std::optional<int> temperature_c;
  std::optional<std::vector<Slowdown>> slowdowns;
  std::optional<int> pcie_width;
  std::optional<int> pcie_generation;
  // What the card and its slot allow, as far as that is known.
  std::optional<int> pcie_max_width;
  std::optional<int> pcie_slot_width;
  std::optional<int> pcie_max_generation;
};

void describe(Fields& field, BadWord& word);
void describe(Fields& field, WrongSm& wrong);
void describe(Fields& field, PeerCopy& copy);
void describe(Fields& field, DeepResult& result);

}  // namespace gpulaunch
