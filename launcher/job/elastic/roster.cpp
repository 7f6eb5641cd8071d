#include "launcher/job/elastic/roster.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <numeric>
#include <utility>

#include "launcher/cluster/host_list.hpp"
#include "launcher/job/agent.hpp"
#include "launcher/system/notices.hpp"
#include "runtime/base/text.hpp"
#include "runtime/json/codec.hpp"

namespace gpulaunch {
namespace {

using namespace std::chrono_literals;

bool blames_machine(const Finding& finding) {
  return finding.severity == Severity::error && class_of(finding.id) == FindingClass::machine;
}

Findings on_host(Findings findings, const std::string& host) {
  for (Finding& finding : findings) {
    if (!contains(finding.summary, host)) finding.evidence.push_back("on " + host);
    if (!finding.hosts) finding.hosts = std::vector{host};
  }
  return findings;
}

}  // namespace

Roster::Roster(EventLoop& loop, NodePool& pool, const JobRequest& request, NodeCounts counts,
               Steps* steps, JobRecord& record)
    : loop_(loop),
      pool_(pool),
      request_(request),
      counts_(counts),
      steps_(steps),
      record_(record),
      is_by_hand_(request.cluster.node_rank.has_value()) {}

bool Roster::wait(const std::function<bool()>& done, std::optional<Duration> limit) {
  const auto look = [&] {
    look_after_nodes();
    return done();
  };
  // A look takes time for each node, and most events are heartbeats.
  std::optional<size_t> seen;
  bool is_done = false;
  loop_.run_until(
      [&] {
        const size_t events = pool_.events() + (steps_ != nullptr ? steps_->events() : 0);
        if (std::exchange(seen, events) != events) is_done = look();
        return is_done;
      },
      limit);
  return is_done || look();
}

void Roster::look_after_nodes() {
  for (const Departure& departure : std::exchange(pool_.departures, {})) note_departure(departure);
  for (const int number : std::set(spares_in_check_)) {
    const PoolNode* node = pool_.find(number);
    if (node != nullptr && node->task) continue;
    spares_in_check_.erase(number);
    if (node == nullptr || !node->report) continue;
    const NodeReport report = *node->report;
    record_.bad.add(report.bad);
    if (report.signal != 0) {
      leave_out(number, report.status, {});
    } else if (report.status != 0) {
      reject_node(number, report.findings);
    } else if (!request_.output.quiet) {
      say(NodePool::name(number, node->host) + " has passed its checks, and waits");
    }
  }
  for (const auto& [number, node] : pool_.nodes) {
    if (!checks_spares_ || node.has_had_order || is_member(number)) continue;
    order_check(number);
    spares_in_check_.insert(number);
  }
}

void Roster::note_departure(const Departure& departure) {
  const bool is_lost = departure.signal == 0;
  if (is_step_broken_ && !departure.was_silent) {
    step_survivors_.insert(departure.number);
    return;
  }
  if (is_lost) record_.bad.add({.hosts = {departure.host}});
  is_step_broken_ =
      is_step_broken_ || (is_lost && steps_ != nullptr && steps_->ends_with_any_task());
  if (is_member(departure.number) || is_step_broken_ ||
      (!is_lost && !is_by_hand_ && members.empty())) {
    lost_members.push_back(departure);
  } else if (is_lost) {
    Finding finding = departure.finding;
    finding.severity = Severity::warning;
    finding.evidence.emplace_back("it had no ranks");
    say("", {finding});
  }
}

void Roster::order_check(int number) {
  Order order = make_order(Order::Kind::check);
  const auto member = std::ranges::find(members, number, &Member::number);
  if (member != members.end()) order.ranks = member->ranks;
  if (const auto ranks = request_.plan.ranks; ranks && !order.ranks)
    order.ranks = (*ranks + counts_.most - 1) / counts_.most;
  pool_.order(number, order);
}

void Roster::reject_node(int number, const Findings& why) {
  const std::string host = pool_.nodes.at(number).host;
  if (std::ranges::any_of(why, blames_machine)) record_.bad.add({.hosts = {host}});
  if (is_member(number)) left_out.add({.hosts = {host}});
  const std::string name = NodePool::name(number, host);
  leave_out(number, exit_status::refused, why);
  say(name + " is left out", on_host(why, host));
}

void Roster::leave_out(int number, int status, const Findings& why) {
  PoolNode* node = pool_.find(number);
  if (node == nullptr) return;
  node->is_left_out = true;
  if (!is_by_hand_ || number == 0) return;
  Order order = make_order(Order::Kind::leave);
  order.status = status;
  order.findings = why;
  pool_.order(number, order);
  pool_.nodes.erase(number);
}

bool Roster::may_leave(int number) const {
  return is_by_hand_ && number != 0 && (request_.cluster.least_nodes || !is_member(number));
}

bool Roster::is_member(int number) const {
  return std::ranges::count(members, number, &Member::number) > 0;
}

std::vector<int> Roster::usable_nodes() const {
  std::vector<int> numbers;
  for (const auto& [number, node] : pool_.nodes) {
    if (!node.is_left_out && !node.task) numbers.push_back(number);
  }
  return numbers;
}

std::vector<int> Roster::missing_nodes() const {
  std::vector<int> numbers(static_cast<size_t>(counts_.total));
  std::iota(numbers.begin(), numbers.end(), 0);
  if (steps_ != nullptr && !steps_->numbers().empty()) numbers = steps_->numbers();
  std::erase_if(numbers, [&](int number) { return pool_.nodes.contains(number); });
  return numbers;
}

bool Roster::is_step_whole() const {
  return missing_nodes().empty() && std::ranges::none_of(pool_.nodes, [](const auto& node) {
           return node.second.is_left_out;
         });
}

bool Roster::could_grow() const {
  if (std::ssize(members) >= counts_.most) return false;
  return std::ranges::any_of(usable_nodes(), [&](int number) {
    return !is_member(number) && pool_.nodes.at(number).has_had_order;
  });
}

void Roster::find_bad_nodes(const std::vector<std::string>& suspects) {
  const std::vector<int> checked = usable_nodes();
  for (const int number : checked) order_check(number);
  const auto is_busy = [](const auto& node) { return node.second.task.has_value(); };
  wait([&] { return std::ranges::none_of(pool_.nodes, is_busy); }, step_timeout_of(request_));

  std::map<int, Findings> failed;
  for (const int number : checked) {
    const PoolNode* node = pool_.find(number);
    if (node == nullptr || !node->report) continue;
    const NodeReport& report = *node->report;
    if (report.signal != 0 && !may_leave(number)) throw Refusal(Findings{}, report.status);
    left_out.add(record_.bad.add(report.bad));
    const auto is_it = [&](const std::string& host) {
      return short_host_name(host) == short_host_name(node->host);
    };
    if (report.status != 0) {
      failed[number] = report.findings;
    } else if (std::ranges::any_of(suspects, is_it)) {
      failed[number] = {};
    }
  }
  const auto has_failed_gpu = [&](const auto& node) {
    return has_finding(node.second, "no-spare-gpu");
  };
  if (failed.size() == usable_nodes().size() && std::ranges::none_of(failed, has_failed_gpu))
    return;
  for (const auto& [number, findings] : failed) {
    if (findings.empty()) record_.bad.add({.hosts = {pool_.nodes.at(number).host}});
    reject_node(number, findings);
  }
}

void Roster::await_arrival() {
  const Duration limit = patience();
  const auto expected = steps_ != nullptr ? std::ssize(steps_->numbers()) : counts_.total;
  const auto is_over = [&] {
    return std::ssize(pool_.nodes) >= expected || !lost_members.empty() ||
           (steps_ != nullptr && (steps_->has_ended() || steps_->signal() != 0));
  };
  const auto has_enough = [&] { return is_over() || std::ssize(pool_.nodes) >= counts_.least; };
  const auto notice = loop_.after(long_wait, [&] {
    if (!request_.output.quiet)
      say(fmt::format("{} of {} nodes have joined; waiting for the others", pool_.nodes.size(),
                      expected));
  });
  if (wait(has_enough, limit)) wait(is_over, std::min(limit, request_.cluster.last_call));
  if (missing_nodes().empty() && !is_by_hand_) pool_.stop_accepting();
}

void Roster::start_step(const std::vector<int>& numbers) {
  for (const auto& [number, node] : pool_.nodes)
    pool_.order(number, make_order(Order::Kind::leave));
  // Their leases end with them.
  loop_.run_until([&] { return pool_.nodes.empty(); }, 2s);
  pool_.departures.clear();
  spares_in_check_.clear();
  step_survivors_.clear();
  is_step_broken_ = false;
  steps_->start(numbers, pool_);
}

Duration Roster::patience() const {
  const Duration limit = request_.cluster.join_timeout.value_or(default_join_timeout);
  return deadline ? std::min<Duration>(limit, *deadline - Clock::now()) : limit;
}

/// For those that depart between attempts. False if none has.
bool Roster::take_lost_members() {
  const std::vector<Departure> lost = std::exchange(lost_members, {});
  for (const Departure& node : lost) {
    if (node.signal == 0) say("", {node.finding});
    if (node.signal != 0 && !may_leave(node.number))
      throw Refusal(node.finding, exit_status::signal_base + node.signal);
  }
  if (steps_ != nullptr && steps_->signal() != 0)
    throw Refusal(Findings{}, exit_status::signal_base + steps_->signal());
  return !lost.empty();
}

/// Starts steps until one has all its nodes.
void Roster::renew_step() {
  while (!is_step_whole()) {
    std::set<int> left = step_survivors_;
    if (steps_->numbers().empty())
      std::ranges::copy(missing_nodes(), std::inserter(left, left.end()));
    for (const auto& [number, node] : pool_.nodes) {
      if (!node.is_left_out) left.insert(number);
    }
    if (std::ssize(left) < counts_.least) reject_too_few({});
    start_step({left.begin(), left.end()});
    await_arrival();
    if (!lost_members.empty()) wait([] { return false; }, 1s);  // For the others to join.
    if (take_lost_members() || missing_nodes().empty()) continue;
    // The launcher has said why it could start none.
    if (pool_.nodes.empty() && steps_->has_ended()) throw Refusal(Findings{}, steps_->finish(0s));
    const Finding missing = pool_.never_joined(missing_nodes());
    record_.bad.add({.hosts = missing.hosts.value_or(Hosts{})});
    say("", {missing});
  }
}

/// A spare that is still at its checks is worth the wait, and so is any node for a range.
void Roster::await_replacements() {
  const bool awaits_more = is_by_hand_ && request_.cluster.least_nodes;
  const auto is_settled = [&] {
    const auto usable = std::ssize(usable_nodes());
    return usable >= counts_.most ||
           (spares_in_check_.empty() && (usable >= counts_.least || !awaits_more));
  };
  const TimePoint end = Clock::now() + patience();
  for (bool is_told = false; !is_settled() && Clock::now() < end; take_lost_members()) {
    if (spares_in_check_.empty() && !std::exchange(is_told, true)) {
      say(fmt::format("{} left, and the job needs {}; waiting up to {} for more",
                      count_of(usable_nodes().size(), "node"), counts_.least,
                      format_duration(patience())));
    }
    const size_t in_check = spares_in_check_.size();
    wait(
        [&] { return is_settled() || !lost_members.empty() || spares_in_check_.size() < in_check; },
        end - Clock::now());
  }
}

std::string Roster::renew_members() {
  const bool is_first = members.empty();
  checks_spares_ = false;
  if (steps_ == nullptr && is_first) await_arrival();
  while (!wait([&] { return Clock::now() >= pool_.fenced(); }, pool_.fenced() - Clock::now()))
    continue;
  take_lost_members();
  if (steps_ != nullptr) renew_step();
  if (!is_first) await_replacements();
  if (std::ssize(usable_nodes()) < counts_.least)
    reject_too_few(is_first && steps_ == nullptr ? missing_nodes() : std::vector<int>{});

  const std::vector<Member> before =
      std::exchange(members, choose_members(members, usable_nodes(), counts_.most));
  Hosts added;
  for (const Member& member : members) {
    if (std::ranges::count(before, member.number, &Member::number) == 0)
      added.push_back(NodePool::name(member.number, pool_.nodes.at(member.number).host));
  }
  std::string change = added.empty() || is_first ? "" : ", with " + name_hosts(added);
  if (before.size() != members.size() && !is_first)
    change += ", on " + count_of(members.size(), "node");
  return change;
}

void Roster::reject_too_few(const std::vector<int>& missing) const {
  if (!missing.empty()) throw Refusal(pool_.never_joined(missing));
  const std::vector<std::string>& bad = record_.bad.hosts;
  Finding finding{
      .id = "too-few-nodes",
      .summary = fmt::format("the job needs {}, and cannot go on with those that are left",
                             count_of(static_cast<size_t>(counts_.least), "node")),
      .fix =
          "start it again on healthy nodes; more --spare-nodes, or a lower MIN in --nnodes, "
          "outlast more losses",
      .hosts = known_hosts(bad)};
  if (!bad.empty()) finding.evidence = {"lost or faulty: " + name_hosts(bad)};
  throw Refusal(finding);
}

void Roster::say(const std::string& notice, const Findings& findings) {
  add_findings(record_, findings);
  const std::string line = notice.empty() ? "" : "gpulaunch: " + printable(notice) + '\n';
  if (steps_ != nullptr) {
    tell(findings);
    return tell(line);
  }
  const wire::Message note{"note", line, encode(findings).compact()};
  for (const auto& [number, node] : pool_.nodes) pool_.send(number, note);
}

Order Roster::make_order(Order::Kind kind) const {
  return {.kind = kind, .history = {.bad = record_.bad}};
}

}  // namespace gpulaunch
