#include "launcher/job/attempt.hpp"

#include <algorithm>
#include <map>

#include "launcher/decide/checks/checks.hpp"
#include "launcher/decide/placement/place.hpp"
#include "launcher/diagnose/hangs/judges.hpp"
#include "launcher/job/attempt_coordinator.hpp"
#include "launcher/job/failed_gpus.hpp"
#include "launcher/job/job_checks.hpp"
#include "launcher/observe/program/executable.hpp"
#include "launcher/observe/program/inspect.hpp"
#include "launcher/run/error_files.hpp"
#include "launcher/run/log_folder.hpp"
#include "launcher/run/memory_kills.hpp"
#include "launcher/run/stalls/progress_matcher.hpp"
#include "launcher/system/notices.hpp"
#include "launcher/system/process/installation.hpp"
#include "launcher/system/process/spawn.hpp"

namespace gpulaunch {
namespace {

JobSpec job_spec(const JobRequest& request, const Placement& placed, const std::string& path) {
  const OutputRequest& output = request.output;
  const ProgramFacts& program = placed.seen.program;
  Plan plan = as_started(placed.plan);
  JobSpec spec{.env = inherited_by(plan, placed.seen.env),
               .world_size = plan.world_size,
               .is_launcher = plan.wrapped.has_value(),
               .tag = output.tag,
               .grace = request.grace,
               .timestamps = output.timestamps,
               .is_failing = shows_own_failure};
  // `jobs logs --rank` goes by the tags.
  if (request.recording.detach && !spec.tag && plan.world_size > 1) spec.tag = true;
  for (RankPlan& rank : plan.ranks) {
    StreamRoute route;
    if (output.shown_ranks) route.shown = std::ranges::count(*output.shown_ranks, rank.rank) > 0;
    if (!output.log_folder.empty())
      route.log_path = rank_log_path(output.log_folder, placed.identity.restart_count, rank.rank);
    Environment env = std::move(rank.env);
    if (program.imports("jax") && !plan.wrapped)
      env = overlay(env, jax_variables(program, placed.plan, env, private_path("python")));
    spec.ranks.push_back({rank.rank, request.argv, path, std::move(env), rank.cpus, route, route});
    if (request.adjust_launch) request.adjust_launch(spec.ranks.back());
  }
  return spec;
}

// What was added since the plan: the store's address, NCCL's status address, the error file.
void pass_into_container(const Observed& seen, JobSpec& spec) {
  Environment added = spec.env;
  std::erase_if(added,
                [&](const auto& entry) { return lookup(seen.env, entry.first) == entry.second; });
  for (RankLaunch& launch : spec.ranks) {
    launch.env = overlay(added, launch.env);
    add_container_variables(seen.program.container, launch.env);
  }
}

/// Collective: on the leader, the use of all the job's GPUs.
std::vector<GpuUse> gather_gpu_use(const Agent& agent, std::vector<GpuUse> own) {
  constexpr int ranks_with_samples = 64;
  for (GpuUse& use : own) {
    if (agent.cluster.size() > 1 && use.ranks.at(0) >= ranks_with_samples) use.samples.clear();
  }
  std::vector<GpuUse> all;
  std::map<std::string, size_t> places;  // Tasks that share a GPU have each watched it.
  for (const std::vector<GpuUse>& uses : agent.gather(own, "its GPUs' use")) {
    for (const GpuUse& use : uses) {
      const auto [place, is_new] = places.try_emplace(use.gpu.uuid, all.size());
      if (is_new) {
        all.push_back(use);
      } else {
        std::ranges::copy(use.ranks, std::back_inserter(all[place->second].ranks));
      }
    }
  }
  return all;
}

void note_progress_and_failure(const std::string& progress_text, JobSpec& spec,
                               AttemptResult& result, AttemptEvents& events) {
  spec.on_ending = [&events, pass_on = spec.on_ending](Ending ending, int status) {
    events.failed = Clock::now();
    if (pass_on) pass_on(ending, status);
  };
  if (progress_text.empty()) return;
  spec.on_output = [&result, pass_on = spec.on_output,
                    matcher = ProgressMatcher(progress_text)](std::string_view bytes) mutable {
    result.progressed = result.progressed || matcher.shows_progress(bytes);
    if (pass_on) pass_on(bytes);
  };
}

/// Collective: completes the record of an attempt that has failed, for the choice of the next.
void find_cause(const Agent& agent, const Placement& placed, const AttemptResult& result,
                const Findings& second_look, bool asks_driver, AttemptRecord& ended) {
  Findings found = result.diagnosis.findings;
  append(found, second_look);
  for (const Finding& finding : found) {
    const bool is_clearer = !ended.cause || class_of(finding.id) == FindingClass::machine;
    if (finding.severity == Severity::error && is_clearer) ended.set_cause(finding.id);
  }
  for (const GpuIncident& incident : result.watch.incidents) {
    if (incident.fatal) found.emplace_back(incident.finding).severity = Severity::error;
  }
  ended.left_out = find_failed_gpus(agent, placed, found, asks_driver);
  if (!ended.left_out.empty() && ended.cause_class != FindingClass::machine)
    ended.set_cause("gpu-hardware-error");
  ended.progressed = std::ranges::count(agent.gather(int{result.progressed}, "its ranks"), 1) > 0;
}

}  // namespace

AttemptResult run_attempt(const Agent& agent, const Placement& placed, const Launch& launch,
                          const std::string& path, std::optional<TimePoint> deadline,
                          bool ends_on_gpu_fault, AttemptEvents& events) {
  const JobRequest& request = agent.request;
  const Observed& seen = placed.seen;
  if (placed.identity.restart_count == 0 && !request.output.log_folder.empty())
    set_earlier_logs_apart(request.output.log_folder, as_started(placed.plan));
  JobSpec spec = job_spec(request, placed, path);
  spec.timeout = time_left(request, deadline);
  spec.on_gone = events.on_gone;
  const std::vector<ExpectedReport> reports = apply_profiling(launch.profiling, spec);
  AttemptCoordinator coordinator(agent, placed, spec);
  ErrorFiles error_files(seen.env);
  for (RankLaunch& rank : spec.ranks) {
    if (!spec.is_launcher) error_files.assign(rank.rank, rank.env);
  }

  WatchRequest watching = request.watch;
  if (request.profile.gpu_metrics) watching.tensor_activity = false;
  StallAlarm stalls(agent.cluster, request.watch, placed.plan, seen.program, survey_judges(), spec);
  JobWatch watch(agent.cluster.loop(), watching, seen.machine, placed.plan, seen.env, stalls);
  if (seen.program.container != ContainerRuntime::none) pass_into_container(seen, spec);
  const auto for_user = [&](const Findings& findings) {
    Findings kept = apply_skips(findings, request.skipped_ids);
    for (Finding& finding : kept) confine_to_host(finding, seen.machine.hostname, agent, placed);
    return kept;
  };
  const MemoryKillWatch memory_kills;
  AttemptResult result;
  note_progress_and_failure(request.watch.progress_text, spec, result, events);
  const bool is_tagged = spec.tag == true;
  try {
    Supervisor ranks(agent.cluster.loop(), std::move(spec));
    events.started = Clock::now();
    if (events.on_start) events.on_start(placed.plan);
    bool is_running = true;
    const auto warn = [&](const Finding& finding) {
      for (Finding& kept : for_user({finding})) {
        // Only a fatal incident names its GPU.
        const bool is_fatal = kept.gpus && class_of(kept.id) == FindingClass::machine;
        if (is_fatal && ends_on_gpu_fault && is_running && !ranks.is_ending()) {
          kept.severity = Severity::error;
          kept.fix = "tell the administrator";
          ranks.stop(exit_status::refused, kept);
        } else {
          coordinator.warn(kept);
        }
      }
    };
    watch.start(ranks, warn);
    stalls.start(ranks, warn);
    record_running({.simulated = placed.plan.simulated,
                    .gpus = devices_of(placed.plan),
                    .ranks = placed.plan.wrapped ? 0 : placed.plan.world_size,
                    .tagged = is_tagged,
                    .stacks_address = stalls.stacks_address()});
    result.outcome = coordinator.wait(ranks, stalls);
    is_running = false;
    events.signal = result.outcome.signal;
    stalls.finish(result.outcome);
    result.watch = watch.finish(result.outcome);
  } catch (const ExecFailure& failure) {
    throw exec_refusal(request.argv.front(), failure.code);
  }
  error_files.add_to(result.outcome);
  Circumstances circumstances{.incidents = result.watch.incidents};
  if (result.outcome.ending == Ending::rank_failed)
    circumstances.memory = memory_kills.since_start();
  if (request.grace) circumstances.grace = *request.grace;
  result.diagnosis = coordinator.conclude(result.outcome, circumstances);
  if (result.outcome.ending == Ending::timed_out && request.timeout) {
    result.diagnosis.findings.push_back(timeout_finding(request));
    result.diagnosis.findings.back().evidence = stalls.stacks_at_time_limit();
  }
  result.warnings = coordinator.finish_warnings();
  append(result.watch.closing, account_for_reports(reports));
  result.watch.closing = for_user(result.watch.closing);
  return result;
}

AttemptRecord report_attempt(const Agent& agent, const Placement& placed, const Launch& launch,
                             const AttemptResult& result, bool asks_driver, JobRecord& record) {
  const auto& [outcome, diagnosis, watch, warnings, progressed] = result;
  const bool quiet = agent.request.output.quiet;
  // An outer launcher may be about to kill us, so there the summary waits for nothing.
  const bool is_urgent = agent.role.task.has_value();
  if (is_urgent) tell(diagnosis.findings, quiet);
  record.gpu_use = gather_gpu_use(agent, watch.gpus);
  if (!quiet && watch.was_long) tell(format_gpu_use(record.gpu_use, placed.plan.simulated));
  const Findings closing = gather_findings(agent, watch.closing);
  tell(closing, quiet);
  Findings causes;
  if (outcome.ending == Ending::rank_failed) {
    const bool was_verified = agent.request.verify.level != VerifyLevel::none;
    if (std::ranges::count(placed.plan.ranks, diagnosis.rank.value_or(0), &RankPlan::rank) > 0) {
      causes = look_for_cause(agent, placed, launch.findings,
                              was_verified ? ProbeDepth::quick : ProbeDepth::full);
    }
    causes = gather_findings(agent, causes);
    tell(causes);
    add_findings(record, causes);
  }
  if (!is_urgent) tell(diagnosis.findings, quiet);
  for (const Findings& told : {warnings, closing, diagnosis.findings}) add_findings(record, told);
  AttemptRecord ended{placed.identity.restart_count, outcome, diagnosis.rank};
  ended.outcome.status = diagnosis.status;
  if (has_failed(outcome)) find_cause(agent, placed, result, causes, asks_driver, ended);
  return ended;
}

}  // namespace gpulaunch
