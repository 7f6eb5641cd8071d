#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "runtime/machine/machine_file.hpp"

namespace gpulaunch {

/// In the order in which they are shown.
enum class DifferenceKind { likely_cause, startup_time, other };

struct Difference {
  std::string name;  // Its place in a machine file: "host.iommu".
  DifferenceKind kind = DifferenceKind::other;
  std::string why;  // For a likely cause: what it is known to affect.
  std::vector<std::optional<std::string>> values;  // By machine. Nothing if it is unset or unknown.
  std::vector<size_t> absent_on;                   // Those with no value that are known to lack it.
};

/// What two twin machines would have in common, each as a line of text, by its place in the file:
/// "host.iommu", "gpus.vbios". Identities, addresses and momentary gauges are left out, and so is
/// what is unknown. A property of GPUs is one trait: "16" if all agree, else "0-2: 16; 3: 4".
std::map<std::string, std::string> traits_of(const MachineFile& file);

/// What differs among machines, likely causes first.
std::vector<Difference> compare_machines(const std::vector<MachineFile>& machines);

/// A file, a built-in machine, or "-" for stdin. Throws Refusal if it cannot be read.
MachineFile read_snapshot(const std::string& name);

struct DiffCommand {
  std::vector<std::string> machines;  // Files, built-in machines, or "-" for stdin.
  bool json = false;
  bool exit_code = false;  // Whether a difference gives status 1.
};

/// Prints what differs. Returns the exit status, or throws Refusal if a machine cannot be read.
int show_differences(const DiffCommand& command);

}  // namespace gpulaunch
