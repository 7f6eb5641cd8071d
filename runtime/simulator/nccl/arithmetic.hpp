#pragma once

#include <cstddef>
#include <span>

#include "runtime/driver/nccl.hpp"

namespace gpulaunch::nccl {

/// 0 for a type that the simulator does not know.
size_t element_bytes(DataType type);
/// Folds `part` into `total`. An average is a sum until finish_reduction.
void accumulate(std::span<std::byte> total, const std::byte* part, DataType type,
                Operation operation);
void finish_reduction(std::span<std::byte> total, DataType type, Operation operation, int ranks);

}  // namespace gpulaunch::nccl
