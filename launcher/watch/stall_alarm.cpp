#include "launcher/watch/stall_alarm.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "launcher/process/process_tree.hpp"
#include "runtime/base/error.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

// In intervals.
constexpr int usual_patience = 30;
constexpr int usual_poll = 5;

std::string state_of(int pid) {
  const auto process = read_process(pid);
  switch (process ? process->state : 'Z') {
    case 'R':
      return "running";
    case 'D':
      return "waiting in the kernel, for a disk or a driver";
    case 'T':
    case 't':
      return "stopped";
    case 'Z':
      return "gone";
    default:
      return "sleeping";
  }
}

}  // namespace

StallAlarm::StallAlarm(EventLoop& loop, const WatchRequest& request, const Plan& plan,
                       const Environment& env, Tell tell)
    : loop_(loop), request_(request), plan_(plan), env_(env), tell_(std::move(tell)) {
  if (request.enabled && plan.world_size > 1 && !devices_of(plan).empty())
    ras_ = choose_ras_address(env);
}

Environment StallAlarm::variables() const {
  return ras_.reservation ? Environment{{"NCCL_RAS_ADDR", ras_.address}} : Environment{};
}

Duration StallAlarm::patience() const {
  return std::min(request_.interval * usual_patience,
                  request_.stall_timeout.value_or(Duration::max()));
}

// Every agent asks, and every question goes to every rank, so a large job is asked less often.
Duration StallAlarm::poll_interval() const {
  const int agents = plan_.world_size / static_cast<int>(plan_.ranks.size());
  const Duration usual = request_.interval * std::max(usual_poll, agents * plan_.world_size / 64);
  const Duration most = request_.stall_timeout ? *request_.stall_timeout / 4 : Duration::max();
  return std::max<Duration>(std::min({usual, most, request_.interval * 300}),
                            std::chrono::milliseconds(20));
}

void StallAlarm::start(Job& job) {
  job_ = &job;
  started_ = Clock::now();
  if (!ras_.address.empty())
    first_poll_ = loop_.after(poll_interval(), [this] { start_polling(); });
}

void StallAlarm::start_polling() {
  if (job_->is_ending()) return;
  try {
    poller_.emplace(
        loop_, WatchOrder{.interval_s = to_seconds(poll_interval()), .ras_address = ras_.address},
        env_, [this](const Observation& seen) {
          if (seen.ras && !job_->is_ending()) on_status(*seen.ras);
        });
    job_->add_helper(poller_->pid());
  } catch (const Failure&) {
    ras_.address.clear();  // The GPUs' watcher is the same program, and has said why.
  }
}

std::optional<LocalProcess> StallAlarm::find_process(int pid) const {
  const auto rank = job_->rank_of(pid);
  return rank ? std::optional(LocalProcess{*rank, state_of(pid)}) : std::nullopt;
}

// The agent of the awaited rank speaks, and so does rank 0's, in case that one cannot. On an
// address that the user chose, the answer may come from another job.
bool StallAlarm::is_ours_to_tell(const RasStatus& status) const {
  const auto has_ours = [&](const std::vector<RasMember>& members) {
    return std::any_of(members.begin(), members.end(), [&](const RasMember& member) {
      return member.local && job_->rank_of(member.pid);
    });
  };
  if (has_ours(awaited_members(status))) return true;
  if (plan_.ranks.front().rank != 0) return false;
  return ras_.reservation ||
         std::any_of(status.mismatches.begin(), status.mismatches.end(),
                     [&](const RasMismatch& mismatch) { return has_ours(mismatch.ahead); });
}

void StallAlarm::on_status(const RasStatus& status) {
  watch_.observe(status, Clock::now());
  const auto stalled = watch_.stalled_for();
  if (!stalled || *stalled < patience()) return;
  const bool is_over = request_.stall_timeout && *stalled >= *request_.stall_timeout;
  if ((warned_ && !is_over) || !is_ours_to_tell(status)) return;

  Finding finding = stall_finding(status, *stalled, [this](int pid) { return find_process(pid); });
  if (is_over) {
    finding.severity = Severity::error;
    finding.fix =
        "make every rank call the same collectives; if this was a checkpoint, raise "
        "--stall-timeout";
    job_->stop(exit_status::timeout, std::move(finding));
    return;
  }
  finding.evidence.push_back(
      request_.stall_timeout
          ? "the job will be ended at " + format_duration(*request_.stall_timeout)
          : "a long checkpoint looks the same, so the job goes on; --stall-timeout would end it");
  warned_ = true;
  tell_(finding);
}

void StallAlarm::observe_use(const std::map<int, double>& busy_percent) {
  if (warned_ || watch_.status()) return;
  std::vector<int> idle;
  std::vector<int> spinning;
  for (const auto& [rank, busy] : busy_percent) {
    if (busy == 0) idle.push_back(rank);
    if (busy == 100) spinning.push_back(rank);
  }
  if (spinning.empty() || idle.size() + spinning.size() < busy_percent.size()) idle.clear();
  if (idle != std::exchange(idle_ranks_, idle)) idle_since_ = Clock::now();
  const Duration lasted = Clock::now() - idle_since_;
  if (idle.empty() || lasted < request_.interval * usual_patience * 2) return;

  const int pid = job_->pid_of(idle.front()).value_or(0);
  warned_ = true;
  tell_({.id = "stall-suspected",
         .severity = Severity::warning,
         .summary = fmt::format("{} may be stuck: no GPU work for {}, while {} stayed at 100%",
                                name_ranks(idle), format_duration(lasted), name_ranks(spinning)),
         .evidence = {fmt::format("rank {} is pid {}, and is {}", idle.front(), pid, state_of(pid)),
                      "NCCL gave no status, which takes 2.24 or later, so the job goes on"},
         .fix = fmt::format("py-spy dump --pid {0}   # or gdb -p {0}: shows where it is", pid)});
}

void StallAlarm::finish() {
  poller_.reset();
  first_poll_.reset();
  const bool was_relied_on =
      request_.stall_timeout && Clock::now() - started_ > *request_.stall_timeout;
  if (!was_relied_on || plan_.world_size < 2 || watch_.status()) return;
  tell_({.id = "stall-unknown",
         .severity = Severity::note,
         .summary = "--stall-timeout had nothing to go by: NCCL never gave its status",
         .evidence = {
             "that takes a program that uses NCCL 2.24 or later, with NCCL_RAS_ENABLE not 0"}});
}

}  // namespace gpulaunch
