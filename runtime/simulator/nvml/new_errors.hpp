#pragma once

#include <array>
#include <atomic>

#include "runtime/machine/machine_file.hpp"

namespace gpulaunch::nvml {

/// By GPU: each Xid 48 that has been delivered also counts as an uncorrected ECC error.
inline std::array<std::atomic<uint64_t>, max_machine_gpus> new_ecc_errors{};

}  // namespace gpulaunch::nvml
