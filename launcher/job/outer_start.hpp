#pragma once

// How a job comes to be started by srun or mpirun.

#include "launcher/cluster/hand_over.hpp"
#include "launcher/job/job_request.hpp"

namespace gpulaunch {

/// It refers to all three arguments. Throws Refusal.
HandOverInput hand_over_input(const JobRequest& request, const ClusterRequest& nodes,
                              const Environment& env);
/// Refuses what cannot be handed over, and says what is to be started.
void begin_hand_over(const JobRequest& request, const HandOverInput& input,
                     const HandOver& hand_over);
/// Replaces this process with srun or mpirun, if the job needs one of them.
void hand_over_if_needed(const JobRequest& request);

[[noreturn]] void reject_detach(const std::string& launcher);

}  // namespace gpulaunch
