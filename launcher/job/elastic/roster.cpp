#include "launcher/job/elastic/roster.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "launcher/job/agent.hpp"
#include "launcher/system/notices.hpp"
#include "runtime/base/text.hpp"
#include "runtime/json/codec.hpp"

namespace gpulaunch {
namespace {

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

Findings while_going_on(Findings findings) {
  for (Finding& finding : findings) {
    if (is_one_of(finding.id.name(), "no-spare-gpu node-lost node-stuck"))
      finding.fix = "tell the administrator";
  }
  return findings;
}

Roster::Roster(EventLoop& loop, NodePool& pool, const JobRequest& request, NodeCounts counts,
               Steps* steps, JobRecord& record)
    : loop_(loop),
      pool_(pool),
      request_(request),
      counts_(counts),
      steps_(steps),
      record_(record),
      losses_(loop, pool, steps, record.bad,
              [this](const Finding& lost) { say("", while_going_on({lost})); }),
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
  for (const Departure& node : std::exchange(pool_.departures, {})) {
    const bool ends_start = !is_by_hand_ && members_.empty() && node.signal != 0;
    losses_.add(node,
                is_member(node.number) || ends_start || (steps_ != nullptr && !checks_spares_));
  }
  for (const int number : std::set(spares_in_check_)) {
    const PoolNode* node = pool_.find(number);
    if (node != nullptr && node->task) continue;
    spares_in_check_.erase(number);
    if (node == nullptr || !node->report) continue;
    const NodeReport report = *node->report;
    record_.bad.add(report.bad);
    if (report.signal != 0) {
      if (steps_ == nullptr) leave_out(number, report.status, {});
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

void Roster::note_start() {
  for (Member& member : members_) {
    const PoolNode* node = pool_.find(member.number);
    if (node == nullptr || !node->running_ranks) continue;
    member.ranks = ranks_of_nodes_[member.number] = *node->running_ranks;
  }
  if (std::exchange(checks_spares_, true)) return;
  if (request_.timeout && !deadline_) deadline_ = Clock::now() + *request_.timeout;
  record_.bad.add(std::exchange(suspects_, {}));
  look_after_nodes();
}

Losses::Batch Roster::take_losses() {
  if (steps_ != nullptr && losses_.any() && !losses_.is_step_ending())
    wait([&] { return pool_.nodes.empty() && steps_->has_ended(); }, time_to_kill_all);
  while (!wait([&] { return Clock::now() >= pool_.fenced(); }, pool_.fenced() - Clock::now()))
    continue;
  return losses_.take();
}

void Roster::order_check(int number) {
  Order order = make_order(Order::Kind::check);
  const auto member = std::ranges::find(members_, number, &Member::number);
  if (member != members_.end()) order.ranks = member->ranks;
  const auto known = ranks_of_nodes_.find(number);
  if (!order.ranks && !request_.cluster.ranks_per_node && known != ranks_of_nodes_.end())
    order.ranks = known->second;
  if (const auto ranks = request_.plan.ranks; ranks && !order.ranks)
    order.ranks = (*ranks + counts_.most - 1) / counts_.most;
  pool_.order(number, order);
}

void Roster::reject_node(int number, const Findings& why) {
  const std::string host = pool_.nodes.at(number).host;
  if (std::ranges::any_of(why, blames_machine)) record_.bad.add({.hosts = {host}});
  const std::string name = NodePool::name(number, host);
  leave_out(number, exit_status::refused, why);
  say(name + " is left out", while_going_on(on_host(why, host)));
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
  return std::ranges::count(members_, number, &Member::number) > 0;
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

bool Roster::has_all_nodes() const {
  return missing_nodes().empty() && std::ranges::none_of(pool_.nodes, [](const auto& node) {
           return node.second.is_left_out;
         });
}

bool Roster::could_grow() const {
  if (std::ssize(members_) >= counts_.most) return false;
  return std::ranges::any_of(usable_nodes(), [&](int number) {
    return !is_member(number) && pool_.nodes.at(number).has_had_order;
  });
}

BadParts Roster::check_all_nodes() {
  const std::vector<int> checked = usable_nodes();
  for (const int number : checked) order_check(number);
  const auto is_busy = [](const auto& node) { return node.second.task.has_value(); };
  wait([&] { return std::ranges::none_of(pool_.nodes, is_busy); }, step_timeout_of(request_));

  BadParts left_out;
  std::map<int, Findings> failed;
  bool lacks_gpu = false;
  for (const int number : checked) {
    const PoolNode* node = pool_.find(number);
    if (node == nullptr || !node->report) continue;
    const NodeReport& report = *node->report;
    if (report.signal != 0 && !may_leave(number)) throw Refusal(Findings{}, report.status);
    left_out.add(record_.bad.add(report.bad));
    if (report.status != 0) failed[number] = report.findings;
    lacks_gpu = lacks_gpu || has_finding(report.findings, "no-spare-gpu");
  }
  if (failed.size() == usable_nodes().size() && !lacks_gpu) return left_out;
  for (const auto& [number, findings] : failed) {
    if (is_member(number)) left_out.add({.hosts = {pool_.nodes.at(number).host}});
    reject_node(number, findings);
  }
  return left_out;
}

BadParts Roster::leave_out_suspects(const std::vector<std::string>& hosts) {
  std::vector<int> numbers = usable_nodes();
  const size_t usable = numbers.size() + spares_in_check_.size();
  std::erase_if(numbers, [&](int number) {
    const auto is_it = [&](const std::string& host) {
      return short_host_name(host) == short_host_name(pool_.nodes.at(number).host);
    };
    return !is_member(number) || std::ranges::none_of(hosts, is_it);
  });
  BadParts left_out;
  if (numbers.size() == members_.size() || std::cmp_less(usable - numbers.size(), counts_.least))
    return left_out;
  for (const int number : numbers) {
    left_out.add({.hosts = {pool_.nodes.at(number).host}});
    leave_out(number, exit_status::refused, {});
  }
  suspects_ = left_out;
  return left_out;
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
