#pragma once

// Checks that end the same way on every rank, so that none is left waiting for one that gave up.

#include <string>
#include <string_view>
#include <vector>

#include "gpulaunch/world.hpp"

namespace gpulaunch {

/// The GPU that a rank really has, as CUDA tells it.
struct HeldGpu {
  std::string uuid;  // "GPU-...". Empty where the driver is too old to tell.
  std::string pci;   // "0000:3b:00.0"
};

/// Ranks hold the same GPU. Every rank gets the same message, those not involved too.
class DuplicateGpu : public Error {
 public:
  using Error::Error;
};

/// "GPU-a4f9c888-6cd5-...", from the 16 bytes of a cudaUUID_t.
std::string spell_gpu_uuid(std::string_view bytes);

/// Collective: throws DuplicateGpu if two ranks hold one GPU, and Error if a rank holds another
/// than gpulaunch gave it. Ranks with different values of NCCL_HOSTID may share a GPU, since NCCL
/// then accepts them: --oversubscribe sets it.
void require_distinct_gpus(World& world, const HeldGpu& held);

/// Collective: throws the same Error on every rank if any passes a problem that is not empty.
void require_no_problem(World& world, std::string_view problem);

}  // namespace gpulaunch
