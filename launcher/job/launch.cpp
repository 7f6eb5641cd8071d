#include "launcher/job/launch.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "launcher/decide/checks/checks.hpp"
#include "launcher/job/job_checks.hpp"
#include "launcher/report/plan_text.hpp"
#include "launcher/run/log_folder.hpp"
#include "launcher/system/notices.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

// A plan is slow to copy, and a run shows it only in its report.
void record_mapping(const JobRequest& request, const Placement& placed, const Launch& launch,
                    JobRecord& record) {
  if (request.command == "run" && !request.report) return add_findings(record, launch.findings);
  add_mapping(record, placed.seen.machine, placed.whole_plan, launch.findings);
}

}  // namespace

Launch prepare_launch(const Agent& agent, const Placement& placed, JobRecord& record) {
  const JobRequest& request = agent.request;
  Launch launch{placed.findings()};
  append(launch.findings, check_machine(request, placed));
  if (!has_error(launch.findings) && !placed.plan.ranks.empty() &&
      !request.profile.profiler.empty()) {
    launch.profiling = prepare_profiling(request.profile, as_started(placed.plan), placed.seen.env);
    append(launch.findings, apply_skips(launch.profiling.findings, request.skipped_ids));
  }
  launch.findings = gather_findings(agent, with_effects_folded(launch.findings));
  record_mapping(request, placed, launch, record);
  if (has_error(launch.findings)) throw Refusal(launch.findings);

  for (const int rank : request.output.shown_ranks.value_or(std::vector<int>{})) {
    if (rank < placed.plan.world_size) continue;
    reject_usage(fmt::format("--show-ranks names rank {}, but the job has {}", rank,
                             count_of(static_cast<size_t>(placed.plan.world_size), "rank")),
                 "ranks count from 0: --show-ranks 0");
  }
  if (!request.output.log_folder.empty()) prepare_log_folder(request.output.log_folder);
  return launch;
}

void announce(const Agent& agent, const Placement& placed, const Launch& launch) {
  const OutputRequest& output = agent.request.output;
  const auto mapping = [&](const Plan& plan) -> std::string {
    if (!output.quiet) return format_plan(plan);
    return plan.simulated ? "gpulaunch: SIMULATED machine\n" : "";
  };
  tell(mapping(placed.whole_plan));
  if (agent.role.has_own_log && !agent.cluster.is_leader())
    tell_from_this_node(mapping(placed.plan));
  if (output.verbose) tell(format_environments(as_started(placed.whole_plan)));
  Findings now = launch.findings;
  std::erase_if(now, awaits_verification);
  tell(now, output.quiet);
}

VerifyRequest verify_request(const Agent& agent, const Observed& seen) {
  VerifyRequest verify = agent.request.verify;
  verify.skipped_ids = agent.request.skipped_ids;
  verify.nccl = seen.program.nccl;
  verify.cluster = &agent.cluster;
  // With no program, the NCCL that the loader finds is itself what is being asked about.
  if (agent.request.argv.empty()) verify.nccl.sure = true;
  return verify;
}

void verify_launch(const Agent& agent, const Placement& placed, const Launch& launch,
                   std::optional<TimePoint> deadline, JobRecord& record) {
  const OutputRequest& output = agent.request.output;
  record_mapping(agent.request, placed, launch, record);
  VerifyRequest how = verify_request(agent, placed.seen);
  how.is_launch = true;
  how.total_timeout = time_left(agent.request, deadline);
  Environment env = placed.seen.env;
  for (const auto& [name, value] : placed.seen.program.env) {
    if (name.starts_with("NCCL_")) env[name] = value;  // As `env NCCL_P2P_DISABLE=1` has set it.
  }
  Verification verification = verify_plan(placed.seen.machine, placed.plan, how, env);
  Findings& found = verification.findings;
  if (placed.identity.restart_count == 0) {
    Findings held_back;
    std::ranges::copy_if(launch.findings, std::back_inserter(held_back), awaits_verification);
    std::erase_if(record.findings, awaits_verification);
    append(held_back, found);
    found = with_effects_folded(held_back);
  }
  add_verification(record, verification);
  if (output.verbose) {
    for (const std::string& line : startup_table(verification.startup)) tell("  " + line + "\n");
    if (verification.proved == VerifyLevel::all_reduce) {
      tell("  NCCL: " + printable(verification.nccl_path) + "\n  data checked by: " +
           (verification.checked_on_gpu ? "a CUDA kernel\n" : "the host\n"));
    }
  }
  if (has_error(found)) {
    if (deadline && Clock::now() >= *deadline) throw Refusal(found, exit_status::timeout);
    const auto depth =
        has_finding(found, "verify-cuda-failed") ? ProbeDepth::full : ProbeDepth::quick;
    // A fault of the driver is their cause, and stands in their place.
    Findings causes = look_for_cause(agent, placed, launch.findings, depth);
    if (!has_error(causes)) append(causes, found);
    throw Refusal(with_effects_folded(causes));
  }
  const std::string line = verification_line(verification);
  if (!line.empty() && !output.quiet) tell("gpulaunch: " + line + "\n");
  tell(found, output.quiet);
}

Finding timeout_finding(const JobRequest& request) {
  return {.id = "job-timeout",
          .summary = "the job was ended at its time limit of " +
                     format_duration(request.timeout.value_or(Duration{})),
          .fix = "give a longer --timeout, or save a checkpoint on SIGTERM"};
}

std::optional<Duration> time_left(const JobRequest& request, std::optional<TimePoint> deadline) {
  if (!deadline) return std::nullopt;
  const Duration left = *deadline - Clock::now();
  if (left.count() <= 0) throw Refusal(timeout_finding(request), exit_status::timeout);
  return left;
}

}  // namespace gpulaunch
