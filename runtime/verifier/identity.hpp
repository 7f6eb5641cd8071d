#pragma once

#include <span>
#include <string>
#include <vector>

#include "runtime/driver/cuda.hpp"
#include "runtime/verifier/report.hpp"

namespace gpulaunch::verifier {

/// Asks CUDA, after cuInit, which GPUs this process has. Needs no context. Throws CallFailure.
Identity identify(const cuda::Api& cuda, const Task& task);

struct SharedGpu {
  std::string name;  // Its UUID, or its host and PCI address where the driver gives none.
  std::vector<int> ranks;
};

/// The GPUs that several ranks hold, unless each of those has an NCCL_HOSTID of its own.
std::vector<SharedGpu> find_duplicates(std::span<const Identity> identities);
int count_distinct_gpus(std::span<const Identity> identities);

}  // namespace gpulaunch::verifier
