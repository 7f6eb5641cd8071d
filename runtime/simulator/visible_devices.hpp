#pragma once

// The driver's reading of CUDA_VISIBLE_DEVICES. It shares no code with the launcher's, so that
// each can be tested against the other, and both against recordings of a real driver.

#include <string>
#include <vector>

#include "runtime/driver/cuda.hpp"
#include "runtime/machine/machine_file.hpp"

namespace gpulaunch::simulator {

struct VisibleDevice {
  size_t gpu = 0;    // Of the card.
  std::string uuid;  // The card's, or its MIG slice's.
  std::string name;
  uint64_t memory_mib = 0;
  uint64_t free_mib = 0;
};

struct Visibility {
  cuda::Result result = cuda::Result::success;  // Of cuInit.
  std::vector<VisibleDevice> devices;           // By ordinal.
};

Visibility visible_devices(const MachineFile& file, const Environment& env);

}  // namespace gpulaunch::simulator
