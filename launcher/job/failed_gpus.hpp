#pragma once

// A GPU that has failed is not used again by its job.

#include "launcher/job/placement.hpp"

namespace gpulaunch {

/// Collective: the job's GPUs that any agent's `findings` show to be faulty. With `asks_driver`,
/// also those that no longer answer.
BadParts find_failed_gpus(const Agent& agent, const Placement& placed, const Findings& findings,
                          bool asks_driver);

/// Collective: places the job anew, with as many ranks and GPUs as `before`, if that has any. It
/// takes only GPUs that the `first` reading of the machine has granted, and none that is `bad`.
Placement place_again(const Agent& agent, const Observed& first, const Plan& before,
                      const BadParts& bad, Leases& leases);

}  // namespace gpulaunch
