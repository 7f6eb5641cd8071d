#pragma once

#include "runtime/machine/machine_file.hpp"

namespace gpulaunch {

inline constexpr double least_bandwidth_gbs = 0.001;

/// Throws Failure, naming the place, for values of the right type that describe no machine.
/// What reads a machine afterwards may index by the numbers in it.
void check_machine_file(const MachineFile& file);

}  // namespace gpulaunch
