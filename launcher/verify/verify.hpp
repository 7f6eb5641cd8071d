#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launcher/model/plan.hpp"
#include "launcher/model/program.hpp"
#include "launcher/model/verification.hpp"
#include "runtime/base/duration.hpp"
#include "runtime/base/environment.hpp"
#include "runtime/machine/machine.hpp"

namespace gpulaunch {

class Cluster;
struct TrialRunner;

struct VerifyRequest {
  VerifyLevel level = VerifyLevel::all_reduce;
  std::optional<Duration> timeout;        // For each step. Else those of Trial.
  std::optional<Duration> total_timeout;  // For all of it, the search for a bad part included.
  NcclChoice nccl;                        // From ProgramFacts.
  std::optional<double> min_bus_gbps;
  bool preflight = false;  // For `check`: it also looks into a bandwidth that is merely low.
  bool is_launch = false;  // For `run`: a job waits for it.
  std::vector<std::string> skipped_ids;
  Cluster* cluster = nullptr;  // If other agents take part, which must all make the same call.
};

/// Runs the verifier as the ranks of `plan`, whose environments must be complete, on top of `env`.
/// It has left the GPUs on return. Call it under run_guarded. Skips are applied to the findings.
/// Throws Refusal, with no finding and the signal's status, if it is interrupted.
Verification verify_plan(const Machine& machine, const Plan& plan, const VerifyRequest& request,
                         const Environment& env);

/// The leader's part of that, as decisions alone: `runner` does the work. No skips are applied.
Verification verify_with(const TrialRunner& runner);

/// One line, with no newline. Empty if nothing was proved.
std::string verification_line(const Verification& verification);
/// A table of start-up times, by step and GPU, a line each.
std::vector<std::string> startup_table(const std::vector<RankStartup>& startup);

}  // namespace gpulaunch
