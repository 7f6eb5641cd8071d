#include "launcher/job/elastic/coordinator.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "launcher/job/agent.hpp"
#include "launcher/system/secret.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

using namespace std::chrono_literals;

constexpr Duration time_to_end_ranks = 30s;  // Beyond the grace.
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
    AttemptRecord ended{attempt.number, {Ending::stopped, exit_status::refused}};
    ended.started = started_.has_value();
    if (started_) ended.outcome.elapsed = Clock::now() - *started_;
    try {
      judge(ended, untold);
    } catch (const Refusal& end) {
      if (end.status() > exit_status::signal_base) ended.outcome.ending = Ending::interrupted;
      ended.outcome.status = end.status();
      if (ended.started) add_attempt(record, ended);
      throw;
    }
    add_attempt(record, ended);

    const Next next = decide_next(request_.restarts, attempt, ended);
    if (!next.attempt) {
      if (!next.notice.empty()) roster_.say(next.notice, std::exchange(untold, {}));
      append(untold, next.findings);
      throw Refusal(untold, ended.outcome.status);
    }
    roster_.say("", while_going_on(untold));
    roster_.say(next.notice + roster_.renew_members());
    attempt = *next.attempt;
    attempt.keeps_gpus = false;  // A member may be new, or have another place.
  }
}

void Coordinator::run_members(const Attempt& attempt) {
  const std::vector<Member>& members = roster_.members();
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
    return roster_.losses().any() || any_member(has_refused) ||
           (steps_ != nullptr && steps_->has_ended());
  };
  started_.reset();
  is_growing_ = false;
  for (const Member& member : members) {
    pool_.nodes.at(member.number).report.reset();
    pool_.nodes.at(member.number).running_ranks.reset();
  }

  const std::string cluster_name = random_token();
  order_work(0, attempt, cluster_name, std::nullopt);
  const auto has_address = [&](const PoolNode& node) { return works(node) && node.address; };
  if (members.size() > 1) roster_.wait([&] { return is_broken() || any_member(has_address); });
  for (size_t index = 1; index < members.size() && !is_broken(); ++index)
    order_work(index, attempt, cluster_name, pool_.nodes.at(members[0].number).address);

  roster_.wait([&] {
    note_start();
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
  const bool rank_was_killed = any_member([](const PoolNode& node) {
    return node.report && node.report->attempt &&
           node.report->attempt->cause == FindingId("killed-from-outside");
  });
  roster_.wait([&] { return !rank_was_killed || roster_.losses().any(); }, time_to_kill_all);
  if (steps_ != nullptr) steps_->has_ranks = false;
}

void Coordinator::order_work(size_t index, const Attempt& attempt, const std::string& cluster_name,
                             const std::optional<LeaderAddress>& leader) {
  const Member& member = roster_.members()[index];
  Order order = roster_.make_order(Order::Kind::work);
  if (steps_ != nullptr ? index == 0 : member.number == 0) add_history(order);
  order.ranks = member.ranks;
  order.attempt = attempt;
  order.index = static_cast<int>(index);
  order.size = static_cast<int>(roster_.members().size());
  order.cluster_name = cluster_name;
  order.leader = leader;
  order.run_id = request_.identity.run_id;
  if (roster_.deadline()) order.time_left_s = to_seconds(*roster_.deadline() - Clock::now());
  pool_.order(member.number, order);
}

void Coordinator::note_start() {
  const auto runs = [this](const Member& member) {
    const PoolNode* node = pool_.find(member.number);
    return node != nullptr && node->running_ranks;
  };
  if (std::ranges::none_of(roster_.members(), runs)) return;
  roster_.note_start();
  if (started_) return;
  started_ = Clock::now();
  if (failed_) add_time_lost(record, *started_ - *failed_);
  failed_.reset();
  if (steps_ == nullptr) return;
  steps_->has_ranks = true;
  record_running({.simulated = record.simulated});
}

/// Ends the job for a signal, or adds the nodes that it takes out of the job to those `gone`.
void Coordinator::take_signals(std::vector<Departure>& gone,
                               const std::optional<AttemptRecord>& verdict) {
  for (const Member& member : roster_.members()) {
    const PoolNode* node = pool_.find(member.number);
    const int signal = node != nullptr && node->report ? node->report->signal : 0;
    if (signal == 0 || roster_.losses().is_step_ending()) continue;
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
  if (end.status == 0) return;
  throw verdict ? Refusal(Findings{}, verdict->outcome.status) : Refusal(end.findings, end.status);
}

/// The members that the others, or the verification, blame for a refusal.
std::vector<std::string> Coordinator::find_suspects() {
  std::map<std::vector<std::string>, int> votes;
  for (const Member& member : roster_.members()) {
    const PoolNode* node = pool_.find(member.number);
    if (node == nullptr || !node->report) continue;
    for (const Finding& finding : node->report->findings) {
      const std::string_view id = finding.id.name();
      const bool can_blame = id.starts_with("verify-") || is_one_of(id, "node-lost node-stuck");
      // A node that is cut off from the others blames the leader, which settles a tie.
      if (can_blame && finding.hosts && finding.severity == Severity::error)
        votes[*finding.hosts] += member == roster_.members().front() ? 3 : 2;
    }
  }
  const auto most =
      std::ranges::max_element(votes, {}, [](const auto& vote) { return vote.second; });
  return most != votes.end() ? most->first : std::vector<std::string>{};
}

/// Reads the members' reports into `ended`. `untold` gets the findings that no leader has printed.
void Coordinator::judge(AttemptRecord& ended, Findings& untold) {
  std::optional<AttemptRecord> verdict;
  NodeReport refusal{.status = exit_status::refused};
  BadParts left_out;
  TimePoint failed = failed_.value_or(Clock::now());
  for (const Member& member : roster_.members()) {
    const PoolNode* node = pool_.find(member.number);
    if (node == nullptr || !node->report) continue;
    const NodeReport& report = *node->report;
    left_out.add(record.bad.add(report.bad));
    failed = std::min(failed, node->reported - from_seconds(report.since_failure_s));
    if (report.attempt && !verdict) {
      verdict = report.attempt;
      add_findings(record, report.findings);
    }
    if (!report.attempt && !has_error(refusal.findings) && !report.findings.empty())
      refusal = report;
  }
  if (verdict) ended = *verdict;
  if (ended.outcome.ending == Ending::success) return;

  auto [gone, step_was_ended] = roster_.take_losses();
  take_signals(gone, verdict);
  if (steps_ != nullptr && has_failed(ended.outcome) &&
      (step_was_ended || (!verdict && gone.empty() && steps_->has_ended()))) {
    end_with_step(*steps_);
  }
  for (const Departure& node : gone) {
    left_out.add({.hosts = {node.host}});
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
    ended.outcome.status = 0;
    ended.set_cause("node-joined");
  } else if (!verdict) {
    untold = refusal.findings;
    const auto error = std::ranges::find(untold, Severity::error, &Finding::severity);
    if (refusal.status != exit_status::refused || error == untold.end())
      throw Refusal(untold, refusal.status);
    ended.set_cause(error->id);
    const std::vector<std::string> suspects = find_suspects();
    if (!ended.started) left_out.add(roster_.check_all_nodes());
    if (left_out.hosts.empty()) {
      left_out.add(roster_.leave_out_suspects(suspects));
    } else {
      untold.clear();  // Each of those has been named with its own findings.
    }
  }
  if (started_ || failed_) failed_ = failed;
  ended.left_out = left_out;
}

void Coordinator::add_history(Order& order) const {
  order.history = record;
  order.history.elapsed = Clock::now() - began_;
  order.writes_report = true;
}

void Coordinator::announce_end(const Abort& end) {
  const bool is_whole = roster_.has_all_nodes();
  pool_.stop_accepting();
  int reporter = pool_.nodes.empty() ? 0 : pool_.nodes.begin()->first;
  if (steps_ != nullptr && !roster_.members().empty() &&
      pool_.nodes.contains(roster_.members()[0].number))
    reporter = roster_.members()[0].number;

  Order order = roster_.make_order(Order::Kind::end);
  order.status = end.status;
  order.findings = end.findings;
  for (const auto& [number, node] : pool_.nodes) {
    if (number != reporter) pool_.order(number, order);
  }
  pool_.flush();
  add_history(order);
  is_reported = pool_.nodes.contains(reporter) && !roster_.losses().is_step_ending();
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
