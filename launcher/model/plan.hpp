#pragma once

#include <string>
#include <vector>

#include "launcher/model/finding.hpp"
#include "runtime/base/environment.hpp"
#include "runtime/machine/machine.hpp"

namespace gpulaunch {

/// A whole GPU or a MIG slice: what a rank can be given.
struct Device {
  std::string uuid;
  NvmlIndex index{};  // Of the card.
  std::string pci;
  std::string name;
};

struct RankPlan {
  int rank = 0;
  int local_rank = 0;
  std::string host;
  std::vector<Device> gpus;  // Empty in a CPU job.
  CudaOrdinal device{};      // Of its first GPU, under its own mask.
  CpuSet cpus;               // Empty leaves the inherited affinity alone.
  Environment env;           // What is set on top of the inherited environment.
};

struct Plan {
  std::vector<RankPlan> ranks;  // Those that this agent starts.
  int world_size = 0;
  bool shares_gpus = false;  // Whether ranks really share a GPU, as --oversubscribe allows.
  Findings findings;         // With an error that is not skippable, `ranks` is empty.
};

}  // namespace gpulaunch
