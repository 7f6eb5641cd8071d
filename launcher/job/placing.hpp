#pragma once

#include "launcher/job/agent.hpp"
#include "launcher/job/pooling.hpp"
#include "launcher/job/prepare.hpp"

namespace gpulaunch {

enum class Reservation { none, lease };

/// Collective: `decide` or `acquire`, for the job as a whole. It sets the plans, the identity and
/// the cluster of `job`. The findings are still this agent's own: pool them before acting on them.
void place_job(const JobRequest& request, const Agent& agent, Leases& leases,
               Reservation reservation, Preparation& job);

/// Collective: gives the ranks their environments for one attempt, with a port and a run id.
void begin_attempt(const JobRequest& request, int restart_count, Preparation& job);

}  // namespace gpulaunch
