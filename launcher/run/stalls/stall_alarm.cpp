#include "launcher/run/stalls/stall_alarm.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "launcher/run/stalls/progress_matcher.hpp"
#include "launcher/run/stalls/rank_processes.hpp"
#include "launcher/run/stalls/stack_hook.hpp"
#include "launcher/system/secret.hpp"
#include "runtime/base/error.hpp"
#include "runtime/base/text.hpp"
#include "runtime/json/codec.hpp"

namespace gpulaunch {
namespace {

using namespace std::chrono_literals;

Finding progress_finding(const WatchRequest& request, std::vector<std::string> stacks) {
  const std::string& text = request.progress_text;
  return {.id = "progress-timeout",
          .summary = fmt::format("the job has printed no line{} for {}",
                                 text.empty() ? "" : " with " + shell_quote(text),
                                 format_duration(request.progress_timeout.value_or(Duration{}))),
          .evidence = std::move(stacks),
          .fix =
              "if it was at work, give a longer --progress-timeout; if its lines sat in a buffer, "
              "run it under `stdbuf -oL`, or call fflush"};
}

// A reader that takes nothing, such as a pager, soon holds up every rank that prints.
bool is_blocked(int output) {
  pollfd room{output, POLLOUT, 0};
  return ::poll(&room, 1, 0) == 0;
}

bool names_own_rank(const RasStatus& status) {
  const auto is_own = [](const RasMember& member) { return member.job_rank.has_value(); };
  return std::ranges::any_of(status.mismatches, [&](const RasMismatch& each) {
    return std::ranges::any_of(each.behind, is_own) || std::ranges::any_of(each.ahead, is_own);
  });
}

bool has_process_group(const Survey& survey) {
  return std::ranges::any_of(survey.ranks, [](const RankState& rank) {
    return std::ranges::any_of(rank.processes, &ProcessState::is_distributed);
  });
}

}  // namespace

StallAlarm::StallAlarm(Cluster& cluster, const WatchRequest& request, const Plan& plan,
                       const ProgramFacts& program, SurveyJudges judges, JobSpec& spec)
    : cluster_(cluster),
      request_(request),
      plan_(plan),
      has_peers_(plan.world_size > 1 || (plan.wrapped && plan.wrapped->workers != 1)),
      env_(spec.env),
      times_(request),
      has_hook_(request.enabled && request.stacks && may_run_python(program)),
      hook_address_(request.enabled && request.stacks ? "gpulaunch-" + random_token() : ""),
      ras_(request.enabled && has_peers_ && !devices_of(plan).empty() ? choose_ras_address(env_)
                                                                      : RasAddress{}),
      surveyor_(cluster, env_,
                {[this] { return own_order(); }, [this](pid_t pid) { job_->add_helper(pid); }}),
      judges_(std::move(judges)),
      schedule_(request, !ras_.address.empty(), has_hook_ && has_peers_, started_) {
  if (ras_.reservation) spec.env.emplace("NCCL_RAS_ADDR", ras_.address);
  if (has_hook_) add_stack_hook(spec, hook_address_);
  spec.traceable = !hook_address_.empty();
  if (request.enabled) {
    spec.at_time_limit = [this] { may_end_ ? resume_ending() : tell_leader("time-limit"); };
  }
  if (!request.progress_timeout) return;
  spec.on_output =
      [this, matcher = ProgressMatcher(request.progress_text)](std::string_view bytes) mutable {
        has_progressed_ |= matcher.shows_progress(bytes);
      };
}

void StallAlarm::start(Supervisor& job, Tell tell) {
  job_ = &job;
  tell_ = std::move(tell);
  EventLoop& loop = cluster_.loop();
  Duration period = std::min(request_.interval, times_.between_looks);
  if (const auto limit = request_.progress_timeout)
    period = std::min(period, std::clamp<Duration>(*limit / 10, 10ms, 1s));
  const bool can_stall = has_hook_ || (has_peers_ && !devices_of(plan_).empty());
  const bool looks = request_.enabled && can_stall;
  if (looks || request_.progress_timeout) {
    timers_.push_back(loop.every(period, [this] {
      tell_progress();
      if (cluster_.is_leader()) decide();
    }));
  }
  if (looks) timers_.push_back(loop.every(times_.between_looks, [this] { look(); }));
  if (!cluster_.is_leader()) return;
  if (request_.enabled) serve_stacks();
  if (!has_peers_) {
    tell_timeout_is_void("one rank has no other to wait for");
  } else if (!has_hook_ && ras_.address.empty()) {
    tell_timeout_is_void("the job has no Python stacks, and no NCCL that can be asked");
  }
}

void StallAlarm::serve_stacks() {
  const auto take = [this](const StackRequests::Answer& answer) {
    if (is_over_ || job_ == nullptr || job_->is_ending()) return true;
    if (surveyor_.is_busy()) return false;
    surveyor_.take({.recorder = true, .native = true}, 0,
                   [this, answer](const Survey& survey) { answer(judges_.merge_stacks(survey)); });
    return true;
  };
  try {
    requests_.emplace(cluster_.loop(), take);
  } catch (const Failure&) {
    requests_.reset();  // The job does not need it.
  }
}

void StallAlarm::tell_progress() {
  if (job_ == nullptr) return;
  if (std::exchange(has_progressed_, false)) tell_leader("progress");
  if (job_->is_suspended() || is_blocked(STDOUT_FILENO) || is_blocked(STDERR_FILENO))
    tell_leader("held");
}

void StallAlarm::look() {
  if (job_ == nullptr || job_->is_ending()) return;
  std::map<int, RankSigns> ranks;
  const bool knows_gpus = !plan_.wrapped || has_worker_for_each_gpu(plan_);
  const auto pids = find_ranks();
  std::set<pid_t> roots;
  for (const auto& [rank, pid] : pids) roots.insert(pid.value_or(0));
  for (const auto& [rank, pid] : pids) {
    if (!pid) continue;
    ranks[rank] = read_signs(family_of(*pid, roots));
    if (knows_gpus && gpus_.contains(rank)) ranks[rank].gpu = gpus_.at(rank);
  }
  activities_ = signs_.observe(ranks, Clock::now());
  const auto is_idle = [&](const auto& each) {
    return from_seconds(each.second.idle_s) >= times_.between_surveys;
  };
  if (std::ranges::any_of(activities_, is_idle)) tell_leader("idle");
}

std::map<int, std::optional<pid_t>> StallAlarm::find_ranks() {
  const auto pid_of = [&](int rank) { return job_ != nullptr ? job_->pid_of(rank) : std::nullopt; };
  std::map<int, std::optional<pid_t>> pids;
  if (!plan_.wrapped) {
    for (const RankPlan& rank : plan_.ranks) pids[rank.rank] = pid_of(rank.rank);
    return pids;
  }
  const auto launcher = pid_of(0);
  for (const auto& [rank, worker] : workers_) pids[rank] = std::nullopt;
  for (const Worker& worker : launcher ? find_workers(*launcher) : std::vector<Worker>{}) {
    workers_[worker.rank] = worker;
    pids[worker.rank] = worker.pid;
  }
  if (pids.empty()) pids[0] = launcher;
  return pids;
}

SurveyOrder StallAlarm::own_order() {
  const auto pids = find_ranks();
  SurveyOrder order{.world_size = plan_.wrapped ? 1 : plan_.world_size,
                    .hook_address = hook_address_,
                    .ras_address = ras_.address};
  for (const auto& [number, worker] : workers_)
    order.world_size = std::max({order.world_size, worker.world_size, number + 1});
  for (const auto& [number, pid] : pids) {
    RankState& rank = order.ranks.emplace_back(RankState{number, plan_.ranks.front().host});
    if (const auto process = pid ? read_process(*pid) : std::nullopt)
      rank.processes = {state_of(*process)};
    if (activities_.contains(rank.rank)) rank.activity = activities_.at(rank.rank);
    if (plan_.shares_gpus) rank.activity.gpu_busy_percent.reset();
  }
  return order;
}

void StallAlarm::tell_leader(const std::string& word) {
  cluster_.is_leader() ? on_word(0, word) : cluster_.send_to_all({"stall", word});
}

bool StallAlarm::receive(int agent, const wire::Message& message) {
  if (message[0] != "stall") return surveyor_.receive(agent, message);
  const std::string& word = wire::text_at(message, 1);
  if (cluster_.is_leader()) {
    on_word(agent, word);
  } else if (word == "resume") {
    resume_ending();
  } else if (job_ != nullptr) {
    job_->stop(exit_status::timeout, decode_text<Finding>(wire::text_at(message, 2)));
  }
  return true;
}

void StallAlarm::resume_ending() {
  may_end_ = true;
  if (job_ != nullptr) job_->resume_ending();
}

void StallAlarm::on_word(int agent, const std::string& word) {
  if (word == "progress") progressed_ = Clock::now();
  if (word == "held") progressed_ = held_ = Clock::now();
  if (word == "idle") {
    idle_agents_.insert(agent);
    schedule_.on_suspicion(Clock::now());
    decide();
  }
  if (word != "time-limit" || std::exchange(is_at_time_limit_, true)) return;
  take_last_stacks([this](std::vector<std::string> stacks) {
    stacks_ = std::move(stacks);
    cluster_.send_to_all({"stall", "resume"});
    resume_ending();
  });
}

void StallAlarm::decide() {
  if (is_over_ || (job_ != nullptr && (job_->is_ending() || job_->is_suspended()))) return;
  const TimePoint now = Clock::now();
  if (request_.progress_timeout && !has_progressed_ &&
      now - progressed_ >= *request_.progress_timeout) {
    return take_last_stacks([this](std::vector<std::string> stacks) {
      stop(progress_finding(request_, std::move(stacks)));
    });
  }
  if (surveyor_.is_busy()) return;
  if (const auto depth = schedule_.next_survey(now)) {
    if (depth->nccl && !idle_agents_.empty()) {
      const auto next = idle_agents_.lower_bound(nccl_agent_);
      nccl_agent_ = next != idle_agents_.end() ? *next : *idle_agents_.begin();
    }
    surveyor_.take(*depth, nccl_agent_, [this, pace = depth->pace](Survey survey) {
      on_survey(std::move(survey), pace);
    });
  }
}

void StallAlarm::on_survey(Survey survey, bool is_of_pace) {
  if (is_over_ || (job_ != nullptr && job_->is_ending())) return;
  auto& nccl = survey.nccl;
  if (nccl && !nccl->status && !is_of_pace) nccl_agent_ = (nccl_agent_ + 1) % cluster_.size();
  // On an address that the user chose, the answer may come from another job.
  if (nccl && nccl->status && !ras_.reservation && !names_own_rank(*nccl->status))
    nccl->status->mismatches.clear();
  had_evidence_ =
      had_evidence_.value_or(false) || has_process_group(survey) || (nccl && nccl->status);
  if (nccl && nccl->is_too_old && !has_process_group(survey))
    tell_timeout_is_void("the program has NCCL " + nccl->version +
                         ", and a status takes 2.24 or later");

  std::optional<Finding> finding;
  if (is_of_pace) {
    finding = schedule_.on_pace_survey(survey, judges_.find_straggler(survey));
  } else {
    HangJudgement judgement = judges_.find_hang(survey);
    if (auto& stall = judgement.stall) stall->lasted = std::min(stall->lasted, survey.at - held_);
    finding = schedule_.on_hang_survey(survey, judgement);
  }
  if (finding) finding->severity == Severity::error ? stop(*finding) : tell_(*finding);
}

void StallAlarm::take_last_stacks(std::function<void(std::vector<std::string>)> then) {
  is_over_ = true;
  if (!request_.enabled) return then({});
  surveyor_.take(
      {.recorder = true, .native = true}, 0,
      [this, then = std::move(then)](const Survey& survey) { then(judges_.merge_stacks(survey)); });
}

void StallAlarm::stop(Finding reason) {
  is_over_ = true;
  if (job_ != nullptr) return job_->stop(exit_status::timeout, std::move(reason));
  cluster_.send_to_all({"stall", "stop", encode(reason).compact()});
}

void StallAlarm::tell_timeout_is_void(const std::string& reason) {
  if (!request_.stall_timeout || std::exchange(told_void_, true)) return;
  tell_({.id = "stall-unknown",
         .severity = Severity::note,
         .summary = "--stall-timeout has little to go by: " + reason,
         .fix = "--progress-timeout and --timeout bound any job"});
}

void StallAlarm::finish(const Outcome& outcome) {
  job_ = nullptr;
  is_over_ |= outcome.ending != Ending::success;
  const bool was_relied_on = outcome.elapsed > request_.stall_timeout;
  if (was_relied_on && had_evidence_ == false && outcome.ending != Ending::stopped)
    tell_timeout_is_void("the program showed neither a PyTorch process group nor NCCL's status");
}

}  // namespace gpulaunch
