#pragma once

#include "launcher/job/job_request.hpp"
#include "launcher/model/program.hpp"
#include "launcher/observe/probe/probe.hpp"

namespace gpulaunch {

/// What one agent has read of its surroundings.
struct Observed {
  Environment env;  // The inherited one, with the simulator's variables.
  ProgramFacts program;
  Machine machine;
  Findings findings;       // The driver's, with --skip-check applied.
  bool met_check = false;  // A check of the node was using GPUs, and `machine` may show that.
};

/// `group` names the job where another launcher has started its agents: they may share one probe.
Observed observe(const JobRequest& request, ProbeDepth depth = ProbeDepth::quick,
                 const std::string& group = "");

/// The inherited environment, on the simulated machine if one is asked for.
Environment job_environment(const JobRequest& request);
/// What can be read of the request's program, as it would start in `env`. Valid until the next
/// call.
const ProgramFacts& program_of(const JobRequest& request, const Environment& env);
/// Reads no more of the machine than the request needs, and says on a terminal what it waits for.
Machine machine_of(const JobRequest& request, const Environment& env, ProbeDepth depth,
                   const std::string& group = "");
/// The same, with a short deadline: a job that has failed is not held up for long.
Machine machine_after_failure(JobRequest request, const Environment& env, ProbeDepth depth);

}  // namespace gpulaunch
