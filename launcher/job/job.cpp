#include "launcher/job/job.hpp"

#include <algorithm>

#include "launcher/job/elastic/elastic_job.hpp"
#include "launcher/job/failed_gpus.hpp"
#include "launcher/observe/program/executable.hpp"
#include "launcher/system/notices.hpp"
#include "launcher/system/secret.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

void tell_next(const Next& next, JobRecord& record) {
  if (!next.notice.empty()) tell("gpulaunch: " + printable(next.notice) + '\n');
  tell(next.findings);
  add_findings(record, next.findings);
}

/// A job whose nodes are fixed. In an elastic one, the coordinator has this loop.
int run_attempts(const Agent& agent, Recorder& recorder) {
  JobRecord& record = recorder.record;
  AgentJob job(agent.request, agent.role.rendezvous.job);
  std::optional<TimePoint> failed;
  for (Attempt attempt;;) {
    job.prepare(agent, attempt, record);
    if (failed) add_time_lost(record, Clock::now() - *failed);
    recorder.checkpoint();
    AttemptEvents events;
    const AttemptRecord ended = job.run(agent, attempt, events, record);
    add_attempt(record, ended);
    failed = events.failed.value_or(Clock::now());

    Next next = decide_next(agent.request.restarts, attempt, ended);
    if (has_failed(ended.outcome)) next = agent.broadcast(next);
    tell_next(next, record);
    if (!next.attempt) {
      record_findings(record.findings, record.gpu_use);
      return ended.outcome.status;
    }
    attempt = *next.attempt;
  }
}

}  // namespace

AgentJob::AgentJob(const JobRequest& request, const std::string& probe_group)
    : path_(resolve_executable(request.argv.front(), current_environment())),
      seen_(observe(request, ProbeDepth::quick, probe_group)),
      leases_(seen_.env) {}

void AgentJob::prepare(const Agent& agent, const Attempt& attempt, JobRecord& record) {
  for (bool places = !attempt.keeps_gpus;; places = true) {
    if (places) {
      placed_ = first_plan_ || !record.bad.gpus.empty()
                    ? place_again(agent, seen_, first_plan_.value_or(Plan{}), record.bad, leases_)
                    : place_job(agent, seen_, leases_, Reservation::lease);
      if (!first_plan_) first_plan_ = placed_.plan;
      if (!deadline) deadline = start_time_limit(agent.request);
    }
    try {
      if (places) launch_ = prepare_launch(agent, placed_, record);
      placed_ = for_attempt(agent, std::move(placed_), attempt.number);
      if (places) announce(agent, placed_, launch_);
      return verify_launch(agent, placed_, launch_, deadline, record);
    } catch (const Refusal& refusal) {
      if (!leave_out_failed_gpus(agent, attempt, refusal, record)) throw;
    }
  }
}

AttemptRecord AgentJob::run(const Agent& agent, const Attempt& attempt, AttemptEvents& events,
                            JobRecord& record) {
  const RestartPolicy& policy = agent.request.restarts;
  // The GPUs do not wait for a slow reader. Another node's failure could still start them again.
  events.on_gone = [&](const Outcome& own) {
    const bool is_over = agent.cluster.size() == 1 && !has_failed(own);
    const bool is_last = !policy.is_elastic && attempt.restarts >= policy.limit.value_or(0);
    if (is_over || is_last) leases_.take({}, false);
  };
  const bool outlives = outlives_gpu(policy, attempt);
  const AttemptResult result =
      run_attempt(agent, placed_, launch_, path_, deadline, outlives, events);
  AttemptRecord ended = report_attempt(agent, placed_, launch_, result, outlives, record);
  ended.left_out = record.bad.add(ended.left_out);
  return ended;
}

/// Collective, as all agents meet a fault of the machine at the same step. One that has met another
/// kind ends the job for all.
bool AgentJob::leave_out_failed_gpus(const Agent& agent, const Attempt& attempt,
                                     const Refusal& refusal, JobRecord& record) const {
  const RestartPolicy& policy = agent.request.restarts;
  const Findings& findings = refusal.findings();
  const auto cause = std::ranges::find(findings, Severity::error, &Finding::severity);
  if (!outlives_gpu(policy, {}) || agent.cluster.aborted() || cause == findings.end() ||
      refusal.status() != exit_status::refused || class_of(cause->id) != FindingClass::machine) {
    return false;
  }
  AttemptRecord ended{attempt.number, {Ending::stopped, refusal.status()}};
  ended.started = false;
  ended.set_cause(cause->id);
  ended.left_out = record.bad.add(find_failed_gpus(agent, placed_, findings, true));
  if (ended.left_out.empty()) return false;
  tell(findings);
  add_findings(record, findings);
  add_attempt(record, ended);
  tell_next(decide_next(policy, attempt, ended), record);
  return true;
}

int run_job(JobRequest request) {
  validate(request.profile);
  if (request.identity.run_id == JobIdentity{}.run_id) request.identity.run_id = random_token();
  request.restarts.knows_progress = !request.watch.progress_text.empty();
  if (request.cluster.is_elastic()) {
    if (const auto status = run_elastic_job(request)) return *status;
  }
  return run_agent(request, run_attempts);
}

}  // namespace gpulaunch
