// Roster's part between attempts: the wait for nodes, and new steps.

#include <fmt/core.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "launcher/cluster/abort.hpp"
#include "launcher/cluster/host_list.hpp"
#include "launcher/job/elastic/roster.hpp"
#include "launcher/job/launch.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {

using namespace std::chrono_literals;

void end_with_step(Steps& steps) {
  const int status = steps.finish(steps.signal() != 0 ? 5s : 30s);
  if (steps.signal() != 0 && !steps.has_ended())
    throw Refusal(Findings{}, exit_status::signal_base + steps.signal());
  if (steps.signal() != 0) throw Refusal(Findings{}, status);
  throw Refusal(
      Finding{.id = "scheduler-ended-job",
              .summary = fmt::format("{} has ended with status {}, and the job with it",
                                     steps.ends_with_any_task() ? "mpirun" : "srun", status),
              .fix = "its own lines above may say why"},
      status != 0 ? status : exit_status::refused);
}

/// Throws Refusal at the time limit.
Duration Roster::patience() const {
  const Duration limit = request_.cluster.join_timeout.value_or(default_join_timeout);
  return std::min(limit, time_left(request_, deadline_).value_or(limit));
}

Losses::Batch Roster::take_losses_between_attempts() {
  Losses::Batch lost = take_losses();
  for (const Departure& node : lost.nodes) {
    if (node.signal == 0) say("", while_going_on({node.finding}));
    if (node.signal != 0 && !may_leave(node.number))
      throw Refusal(node.finding, exit_status::signal_base + node.signal);
  }
  if (steps_ != nullptr && steps_->signal() != 0)
    throw Refusal(Findings{}, exit_status::signal_base + steps_->signal());
  std::ignore = patience();
  return lost;
}

void Roster::await_arrival() {
  const Duration limit = patience();
  const auto expected = steps_ != nullptr ? std::ssize(steps_->numbers()) : counts_.total;
  // A task is not started twice, so one that has gone again is not waited for.
  const auto is_over = [&] {
    if (steps_ == nullptr) return std::ssize(pool_.nodes) >= expected || losses_.any();
    return std::ssize(pool_.joined) >= expected || steps_->has_ended() || steps_->signal() != 0;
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

void Roster::start_step(const std::set<int>& numbers) {
  for (const auto& [number, node] : pool_.nodes)
    pool_.order(number, make_order(Order::Kind::leave));
  // Their leases end with them.
  loop_.run_until([&] { return pool_.nodes.empty(); }, 2s);
  pool_.departures.clear();
  spares_in_check_.clear();
  steps_->start({numbers.begin(), numbers.end()}, pool_);
}

/// Starts steps until one has all its nodes.
void Roster::renew_step() {
  while (!has_all_nodes()) {
    std::set<int> left = losses_.take_survivors();
    for (const int number : steps_->numbers().empty() ? missing_nodes() : std::vector<int>{})
      left.insert(number);
    for (const auto& [number, node] : pool_.nodes) {
      if (!node.is_left_out) left.insert(number);
    }
    if (std::ssize(left) < counts_.least) reject_too_few();
    start_step(left);
    await_arrival();
    const bool was_ended = take_losses_between_attempts().step_was_ended;
    std::vector<int> absent = missing_nodes();
    std::erase_if(absent, [&](int number) { return pool_.joined.contains(number); });
    // srun ends a step that it cannot start on one node, and that node is then the one to blame.
    if ((was_ended && absent.empty()) || (pool_.joined.empty() && steps_->has_ended()))
      end_with_step(*steps_);
    if (absent.empty()) continue;
    Finding missing = pool_.never_joined(absent);
    if (pool_.joined.empty()) throw Refusal(missing);
    missing.summary = name_hosts(missing.hosts.value_or(Hosts{})) + " did not join its step";
    missing.fix = "tell the administrator";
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
  for (bool is_told = false; !is_settled() && Clock::now() < end; take_losses_between_attempts()) {
    if (spares_in_check_.empty() && !std::exchange(is_told, true)) {
      say(fmt::format("{} left, and the job needs {}; waiting up to {} for more",
                      count_of(usable_nodes().size(), "node"), counts_.least,
                      format_duration(patience())));
    }
    const size_t in_check = spares_in_check_.size();
    wait([&] { return is_settled() || losses_.any() || spares_in_check_.size() < in_check; },
         end - Clock::now());
  }
}

std::string Roster::renew_members() {
  const bool is_first = members_.empty();
  checks_spares_ = false;
  if (steps_ == nullptr && is_first) await_arrival();
  if (take_losses_between_attempts().step_was_ended) end_with_step(*steps_);
  if (steps_ != nullptr) renew_step();
  if (!is_first) await_replacements();
  if (std::ssize(usable_nodes()) < counts_.least) {
    if (is_first && steps_ == nullptr) throw Refusal(pool_.never_joined(missing_nodes()));
    reject_too_few();
  }

  const std::vector<Member> before =
      std::exchange(members_, choose_members(members_, usable_nodes(), counts_.most));
  Hosts added;
  for (const Member& member : members_) {
    if (std::ranges::count(before, member.number, &Member::number) == 0)
      added.push_back(pool_.nodes.at(member.number).host);
  }
  std::string change;
  if (!added.empty())
    change = "; " + name_hosts(added) + (added.size() == 1 ? " steps in" : " step in");
  if (before.size() != members_.size())
    change += "; the job has " + count_of(members_.size(), "node");
  return change;
}

void Roster::reject_too_few() const {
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

}  // namespace gpulaunch
