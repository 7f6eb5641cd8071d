#pragma once

#include <functional>

#include "launcher/cluster/cluster.hpp"
#include "launcher/cluster/role.hpp"
#include "launcher/job/job_request.hpp"

namespace gpulaunch {

/// One of a job's agents. On a workstation it is the only one.
struct Agent {
  const Role& role;
  Cluster& cluster;
};

/// Runs `body` under run_guarded, once all the job's agents have met; or becomes srun or mpirun,
/// which start this command again on each node.
///
/// The first agent speaks for all: on the others `tell` is silent, and `body` must print nothing.
/// What any of them throws ends them all, and is thrown by the first.
int run_agent(const JobRequest& request, const std::function<int(const Agent&)>& body);

/// How long to wait for a step in which an agent may be waiting for its driver.
Duration step_timeout(const JobRequest& request);

}  // namespace gpulaunch
