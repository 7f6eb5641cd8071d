#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launcher/job/placement.hpp"
#include "launcher/model/deep_figures.hpp"

namespace gpulaunch {

struct DeepRequest {
  std::vector<Device> wanted;  // Those that this agent's ranks lack are listed as untested.
  DeepResults expected;        // A good node's.
  std::optional<TimePoint> deadline;
};

struct DeepCheck {
  DeepResults results;  // On the leader alone.
  Findings findings;
  std::optional<std::string> unknown;  // Why something was not tested.
  bool broke_off = false;              // A test failed or hung, as the all-reduce would too.
};

/// Collective: tests each of the job's GPUs that nobody else uses, all at once, and then the copies
/// between those of each node. `leases` are the job's own.
DeepCheck run_deep_check(const Agent& agent, const Placement& placed, const Leases& leases,
                         const DeepRequest& request);

}  // namespace gpulaunch
