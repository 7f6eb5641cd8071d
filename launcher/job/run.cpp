#include "launcher/job/run.hpp"

#include <fmt/core.h>

#include "launcher/job/attempt.hpp"
#include "launcher/job/executable.hpp"
#include "launcher/job/free_port.hpp"
#include "launcher/job/notices.hpp"
#include "launcher/job/recording.hpp"
#include "launcher/job/screening.hpp"
#include "launcher/job/verify_job.hpp"
#include "launcher/plan/rank_environment.hpp"
#include "launcher/report/plan_text.hpp"
#include "launcher/store/secret.hpp"
#include "launcher/supervise/guard.hpp"
#include "runtime/base/error.hpp"
#include "runtime/base/files.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

void prepare_output(const OutputRequest& output, int world_size) {
  for (const int rank : output.shown_ranks.value_or(std::vector<int>{})) {
    if (rank < world_size) continue;
    reject_usage(fmt::format("--show-ranks names rank {}, but the job has {}", rank,
                             count_of(static_cast<size_t>(world_size), "rank")),
                 "ranks count from 0: --show-ranks 0");
  }
  if (output.log_folder.empty()) return;
  try {
    make_folders(output.log_folder);
    if (::access(output.log_folder.c_str(), W_OK | X_OK) != 0) {
      throw_errno("write in " + output.log_folder);
    }
  } catch (const Failure& failure) {
    throw Refusal(Finding{.id = "log-dir-unusable",
                          .summary = failure.what(),
                          .fix = "give --log-dir a folder that you may write to"});
  }
}

void announce(const OutputRequest& output, const Preparation& job) {
  if (!output.quiet) tell(format_plan(job.plan));
  if (output.quiet && job.plan.simulated) tell("gpulaunch: SIMULATED machine\n");
  if (output.verbose) tell(format_environments(job.plan));
  tell(job.findings, output.quiet);
}

Finding timeout_finding(Duration limit) {
  return {.id = "job-timeout",
          .summary = "the job was ended at its time limit of " + format_duration(limit),
          .fix = "give a longer --timeout, or save a checkpoint on SIGTERM"};
}

// A signal from the user, the time limit and a closed pipe all mean that the job is not wanted.
bool may_restart(const Outcome& outcome) {
  return outcome.signal == 0 &&
         (outcome.ending == Ending::rank_failed || outcome.ending == Ending::stopped);
}

void record_attempt(JobRecord& record, int number, const Attempt& attempt) {
  add_findings(record, attempt.watch.told);
  add_findings(record, attempt.watch.closing);
  add_findings(record, attempt.diagnosis.findings);
  add_attempt(record, {number, attempt.outcome, attempt.diagnosis.rank});
  record.gpu_use = attempt.watch.gpus;
}

int run_attempts(const JobRequest& request, Preparation& job, const std::string& path,
                 Recorder& recorder) {
  JobRecord& record = recorder.record;
  const TimePoint start = Clock::now();
  const auto time_left = [&]() -> std::optional<Duration> {
    if (!request.timeout) return std::nullopt;
    const Duration left = *request.timeout - (Clock::now() - start);
    if (left.count() <= 0) throw Refusal(timeout_finding(*request.timeout), exit_status::timeout);
    return left;
  };
  JobIdentity identity = request.identity;
  if (identity.run_id == JobIdentity{}.run_id) identity.run_id = random_token();
  while (true) {
    if (request.identity.master_port == 0) identity.master_port = free_port(identity.master_port);
    add_rank_environments(job.plan, identity, job.env);
    if (identity.restart_count == 0) announce(request.output, job);
    add_mapping(record, job.machine, job.plan, job.findings);
    verify_job(request, job, record);
    recorder.checkpoint();

    Attempt attempt = run_attempt(request, job, path, identity.restart_count, time_left());
    if (attempt.outcome.ending == Ending::timed_out && request.timeout) {
      attempt.diagnosis.findings.push_back(timeout_finding(*request.timeout));
    }
    if (!request.output.quiet) tell(attempt.watch.use_text);
    tell(attempt.watch.closing, request.output.quiet);
    if (attempt.outcome.ending == Ending::rank_failed) {
      const bool verified = request.verify.level != VerifyLevel::none;
      const Findings causes =
          look_for_cause(request, job, verified ? ProbeDepth::quick : ProbeDepth::full);
      tell(causes);
      add_findings(record, causes);
    }
    tell(attempt.diagnosis.findings, request.output.quiet);
    record_attempt(record, identity.restart_count, attempt);
    if (!may_restart(attempt.outcome) || identity.restart_count == identity.max_restarts) {
      return attempt.diagnosis.status;
    }
    tell(fmt::format("gpulaunch: restart {} of {}\n", ++identity.restart_count,
                     identity.max_restarts));
  }
}

int prepare_and_run(const JobRequest& request, Recorder& recorder) {
  const std::string path = resolve_executable(request.argv.front(), current_environment());
  Preparation job = observe(request);
  Leases leases(job.env);
  acquire(request, leases, job);
  screen_machine(request, job);
  add_mapping(recorder.record, job.machine, job.plan, job.findings);
  if (has_error(job.findings)) throw Refusal(job.findings);
  prepare_output(request.output, job.plan.world_size);
  job.profiling = prepare_profiling(request.profile, job.machine, job.plan, job.env);
  append(job.findings, apply_skips(job.profiling.findings, request.skipped_ids));
  return run_attempts(request, job, path, recorder);
}

}  // namespace

int run_job(const JobRequest& request) {
  validate(request.profile);
  return run_guarded([&] {
    Recorder recorder = recorder_for(request, "run");
    return recorder.around([&] { return prepare_and_run(request, recorder); });
  });
}

}  // namespace gpulaunch
