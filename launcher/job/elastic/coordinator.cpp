#include "launcher/job/elastic/coordinator.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

#include "launcher/job/launch.hpp"
#include "launcher/system/secret.hpp"

namespace gpulaunch {
namespace {

using namespace std::chrono_literals;

constexpr Duration time_to_end_ranks = 30s;  // Beyond the grace.
constexpr Duration time_to_kill_all = 500ms;
constexpr Duration time_to_write_report = 10s;

}  // namespace

Coordinator::Coordinator(EventLoop& loop, NodePool& pool, const JobRequest& request,
                         NodeCounts counts, Steps* steps)
    : record(new_record(request)),
      loop_(loop),
      pool_(pool),
      request_(request),
      steps_(steps),
      roster_(loop, pool, request, counts, steps, record) {
  record.started = utc_now();
}

Abort Coordinator::run() {
  Abort end;
  try {
    run_attempts();
  } catch (const Refusal& refusal) {
    end = {refusal.status(), refusal.findings()};
  } catch (const std::exception& failure) {
    end.findings = {{.id = "launcher-failed", .summary = failure.what()}};
  }
  record.elapsed = Clock::now() - began_;
  announce_end(end);
  return end;
}

void Coordinator::run_attempts() {
  roster_.renew_members();
  for (Attempt attempt;;) {
    run_members(attempt);
    Findings untold;
    const AttemptRecord ended = judge(attempt, untold);
    add_attempt(record, ended);

    const Next next = decide_next(request_.restarts, attempt, ended);
    if (!next.attempt) {
      if (!next.notice.empty()) roster_.say(next.notice, std::exchange(untold, {}));
      append(untold, next.findings);
      throw Refusal(untold, ended.outcome.status);
    }
    roster_.say("", untold);
    roster_.say(next.notice + roster_.renew_members());
    attempt = *next.attempt;
    attempt.keeps_gpus = false;  // A member may be new, or have another place.
  }
}

void Coordinator::run_members(const Attempt& attempt) {
  const std::vector<Member>& members = roster_.members;
  const auto any_member = [&](auto is_it) {
    return std::ranges::any_of(members, [&](const Member& member) {
      const PoolNode* node = pool_.find(member.number);
      return node != nullptr && is_it(*node);
    });
  };
  const auto works = [](const PoolNode& node) { return node.task == Order::Kind::work; };
  const auto has_refused = [](const PoolNode& node) {
    return node.report && !node.report->attempt;
  };
  const auto is_broken = [&] {
    return !roster_.lost_members.empty() || any_member(has_refused) ||
           (steps_ != nullptr && steps_->has_ended());
  };
  started_.reset();
  is_growing_ = false;
  bad_hosts_before_ = record.bad.hosts.size();
  for (const Member& member : members) pool_.nodes.at(member.number).report.reset();
  std::ignore = time_left(request_, roster_.deadline);

  const std::string cluster_name = random_token();
  order_work(0, attempt, cluster_name, std::nullopt);
  const auto has_address = [&](const PoolNode& node) { return works(node) && node.address; };
  if (members.size() > 1) roster_.wait([&] { return is_broken() || any_member(has_address); });
  for (size_t index = 1; index < members.size() && !is_broken(); ++index)
    order_work(index, attempt, cluster_name, pool_.nodes.at(members[0].number).address);

  roster_.wait([&] {
    note_start();
    roster_.look_after_nodes();
    is_growing_ = started_ && roster_.could_grow() &&
                  !any_member([](const PoolNode& node) { return node.report.has_value(); });
    return is_growing_ || is_broken() || !any_member(works);
  });
  if (is_growing_) failed_ = Clock::now();
  for (const Member& member : members) pool_.send(member.number, {"stop"});
  const Duration patience = request_.grace.value_or(30s) + time_to_end_ranks;
  roster_.wait([&] { return !any_member(works); }, patience);
  note_start();
  for (const Member& member : members) {
    const PoolNode* node = pool_.find(member.number);
    if (node == nullptr || !works(*node)) continue;
    const std::string name = NodePool::name(member.number, node->host);
    pool_.drop(member.number, stuck_agent(name, "ending its ranks", patience, {node->host}), true);
  }
  // A node's processes are killed one after another, and so are the tasks of a cancelled step.
  const bool rank_was_killed = any_member([](const PoolNode& node) {
    return node.report && node.report->attempt &&
           node.report->attempt->cause == FindingId("killed-from-outside");
  });
  roster_.wait([&] { return !rank_was_killed || !roster_.lost_members.empty(); }, time_to_kill_all);
  const bool may_be_cancelled =
      steps_ != nullptr && !roster_.is_step_broken() && !roster_.lost_members.empty();
  roster_.wait([&] { return !may_be_cancelled || pool_.nodes.empty(); }, time_to_kill_all);
}

void Coordinator::order_work(size_t index, const Attempt& attempt, const std::string& cluster_name,
                             const std::optional<LeaderAddress>& leader) {
  const Member& member = roster_.members[index];
  Order order = roster_.make_order(Order::Kind::work);
  if (steps_ != nullptr ? index == 0 : member.number == 0) add_history(order);
  order.ranks = member.ranks;
  order.attempt = attempt;
  order.index = static_cast<int>(index);
  order.size = static_cast<int>(roster_.members.size());
  order.cluster_name = cluster_name;
  order.leader = leader;
  order.run_id = request_.identity.run_id;
  if (roster_.deadline) order.time_left_s = to_seconds(*roster_.deadline - Clock::now());
  pool_.order(member.number, order);
}

void Coordinator::note_start() {
  bool has_started = false;
  for (Member& member : roster_.members) {
    const PoolNode* node = pool_.find(member.number);
    if (node == nullptr || !node->running_ranks || !(node->task || node->report)) continue;
    member.ranks = node->running_ranks;
    has_started = true;
  }
  if (!has_started || started_) return;
  started_ = Clock::now();
  roster_.check_spares();
  if (failed_) add_time_lost(record, *started_ - *failed_);
  failed_.reset();
  if (request_.timeout && !roster_.deadline) roster_.deadline = *started_ + *request_.timeout;
  if (steps_ != nullptr) record_running({.simulated = record.simulated});
}

/// Ends the job for a signal, or adds the nodes that it takes out of the job to those `gone`.
void Coordinator::take_signals(std::vector<Departure>& gone,
                               const std::optional<AttemptRecord>& verdict) {
  for (const Member& member : roster_.members) {
    const PoolNode* node = pool_.find(member.number);
    const int signal = node != nullptr && node->report ? node->report->signal : 0;
    if (signal == 0 || roster_.is_step_broken()) continue;
    const std::string name = NodePool::name(member.number, node->host);
    gone.push_back({member.number, node->host, interrupted_agent(name, signal, {node->host}),
                    signal, false, node->reported});
    if (roster_.may_leave(member.number))
      roster_.leave_out(member.number, exit_status::signal_base + signal, {});
  }
  Abort end{.status = 0};
  for (const Departure& node : gone) {
    if (node.signal != 0 && !roster_.may_leave(node.number))
      end = {exit_status::signal_base + node.signal, {node.finding}};
  }
  if (steps_ != nullptr && end.status == 0 && (!verdict || has_failed(verdict->outcome))) {
    const bool all_killed = pool_.nodes.empty() && !roster_.is_step_broken() &&
                            std::ranges::none_of(gone, &Departure::was_silent);
    if (all_killed ||
        (!verdict && (steps_->signal() != 0 || (steps_->has_ended() && gone.empty())))) {
      // The step was ended as a whole, which says nothing against its nodes.
      record.bad.hosts.resize(bad_hosts_before_);
      throw Refusal(Findings{}, steps_->finish(time_to_end_ranks));
    }
  }
  if (end.status == 0) return;
  if (!verdict) throw Refusal(end.findings, end.status);
  add_attempt(record, *verdict);
  throw Refusal(Findings{}, verdict->outcome.status);
}

/// What the members' reports come to. `untold` gets the findings that no leader has printed.
AttemptRecord Coordinator::judge(const Attempt& attempt, Findings& untold) {
  std::optional<AttemptRecord> verdict;
  NodeReport refusal{.status = exit_status::refused};
  TimePoint failed = failed_.value_or(Clock::now());
  for (const Member& member : roster_.members) {
    const PoolNode* node = pool_.find(member.number);
    if (node == nullptr || !node->report) continue;
    const NodeReport& report = *node->report;
    roster_.left_out.add(record.bad.add(report.bad));
    failed = std::min(failed, node->reported - from_seconds(report.since_failure_s));
    if (report.attempt && !verdict) {
      verdict = report.attempt;
      add_findings(record, report.findings);
    }
    if (!report.attempt && !has_error(refusal.findings) && !report.findings.empty())
      refusal = report;
  }
  std::vector<Departure> gone = std::exchange(roster_.lost_members, {});
  if (verdict && verdict->outcome.ending == Ending::success) return *verdict;
  take_signals(gone, verdict);

  AttemptRecord ended =
      verdict.value_or(AttemptRecord{attempt.number, {Ending::stopped, exit_status::refused}});
  ended.started = verdict || started_;
  if (!verdict && started_) ended.outcome.elapsed = Clock::now() - *started_;
  for (const Departure& node : gone) {
    roster_.left_out.add({.hosts = {node.host}});
    failed = std::min(failed, node.last_heard);
    if (node.signal == 0 || !verdict) untold.push_back(node.finding);
  }
  // A verdict may be of the first that was seen of a loss, or of a signal that takes a node out.
  if (!gone.empty() && (has_failed(ended.outcome) || ended.outcome.signal != 0)) {
    ended.outcome = {Ending::stopped, exit_status::refused, 0, ended.outcome.exits,
                     ended.outcome.elapsed};
    ended.set_cause(gone.front().finding.id);
    ended.cause_class = FindingClass::machine;
  } else if (!verdict && is_growing_) {
    ended.set_cause("node-joined");
  } else if (!verdict) {
    untold = refusal.findings;
    const auto error = std::ranges::find(untold, Severity::error, &Finding::severity);
    if (refusal.status != exit_status::refused || error == untold.end())
      throw Refusal(untold, refusal.status);
    ended.set_cause(error->id);
    if (!ended.started) roster_.find_bad_nodes(refusal.suspects);
    // Each node that is left out has been named with its own findings.
    if (!roster_.left_out.hosts.empty() && refusal.suspects.empty()) untold.clear();
  }
  if (started_ || failed_) failed_ = failed;
  ended.left_out = std::exchange(roster_.left_out, {});
  return ended;
}

void Coordinator::add_history(Order& order) const {
  order.history = record;
  order.history.elapsed = Clock::now() - began_;
  order.writes_report = true;
}

void Coordinator::announce_end(const Abort& end) {
  const bool is_whole = roster_.is_step_whole();
  pool_.stop_accepting();
  int reporter = pool_.nodes.empty() ? 0 : pool_.nodes.begin()->first;
  if (steps_ != nullptr && !roster_.members.empty() &&
      pool_.nodes.contains(roster_.members[0].number))
    reporter = roster_.members[0].number;

  Order order = roster_.make_order(Order::Kind::end);
  order.status = end.status;
  order.findings = end.findings;
  for (const auto& [number, node] : pool_.nodes) {
    if (number != reporter) pool_.order(number, order);
  }
  pool_.flush();
  add_history(order);
  is_reported = pool_.nodes.contains(reporter) && !roster_.is_step_broken();
  if (is_reported) pool_.order(reporter, order);
  pool_.flush();

  // The others exit when their connections close, and an outer launcher then kills what is left.
  if (steps_ == nullptr) {
    for (const auto& [number, node] : pool_.nodes) node.channel->leave_open();
    return;
  }
  if (is_reported)
    loop_.run_until([&] { return !pool_.nodes.contains(reporter); }, time_to_write_report);
  pool_.nodes.clear();
  steps_->finish(is_whole ? 45s : 2s);
}

}  // namespace gpulaunch
