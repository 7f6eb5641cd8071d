#include "launcher/job/seating.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "launcher/cluster/agreement.hpp"
#include "runtime/base/text.hpp"
#include "runtime/json/codec.hpp"

namespace gpulaunch {
namespace {

using Applications = std::vector<Application>;
using NodeAgents = std::vector<size_t>;  // Its agents.

std::vector<NodeAgents> group_by_node(const Applications& applications) {
  std::vector<NodeAgents> nodes;
  std::map<std::string, size_t> numbers;
  for (size_t agent = 0; agent < applications.size(); ++agent) {
    const auto [number, is_new] = numbers.emplace(applications[agent].node, nodes.size());
    if (is_new) nodes.emplace_back();
    nodes[number->second].push_back(agent);
  }
  return nodes;
}

void require_same_terms(const Applications& applications) {
  const Application& first = applications.front();
  for (const Application& other : applications) {
    if (other.terms == first.terms) continue;
    throw Refusal(
        Finding{.id = "nodes-disagree",
                .summary = fmt::format("gpulaunch was started differently on {} and on {}",
                                       first.host, other.host),
                .evidence = {first.host + ": " + first.terms, other.host + ": " + other.terms},
                .fix = "give each the same command and options; -n counts the whole job"});
  }
}

[[noreturn]] void reject_too_few(const std::string& option, size_t agents, bool are_tasks) {
  if (!are_tasks) {
    reject_usage(fmt::format("{} leaves some of {} nodes without a rank", option, agents),
                 "-n counts the whole job; --nproc-per-node counts each node's ranks");
  }
  reject_usage(
      fmt::format("{} leaves some of the {} tasks that were started without a rank", option,
                  agents),
      "leave it out, and each task is a rank; or add --standalone, and each is a job of its own");
}

void share_among(const NodeAgents& agents, int ranks, const std::vector<int>& room,
                 std::vector<Seat>& seats) {
  const std::vector<int> shares = share_out(ranks, room);
  for (size_t i = 0; i < agents.size(); ++i) seats[agents[i]].ranks = shares[i];
}

void share_total(const Applications& applications, const std::vector<NodeAgents>& nodes, int ranks,
                 std::vector<Seat>& seats) {
  NodeAgents all;
  std::vector<int> room;
  for (size_t agent = 0; agent < applications.size(); ++agent) {
    all.push_back(agent);
    // Tasks of one node may be offering the same GPUs.
    const bool alone = nodes[static_cast<size_t>(seats[agent].node_rank)].size() == 1;
    room.push_back(alone ? applications[agent].room : 0);
  }
  share_among(all, ranks, room, seats);
}

void count_ranks(const Applications& applications, const std::vector<NodeAgents>& nodes,
                 std::optional<int> ranks, bool are_tasks, std::vector<Seat>& seats) {
  if (ranks && std::cmp_less(*ranks, applications.size())) {
    reject_too_few(fmt::format("-n {}", *ranks), applications.size(), are_tasks);
  }
  if (ranks) share_total(applications, nodes, *ranks, seats);
  for (const NodeAgents& node : nodes) {
    if (const auto per_node = applications[node.front()].ranks_per_node) {
      if (std::cmp_less(*per_node, node.size())) {
        reject_too_few(fmt::format("--nproc-per-node {}", *per_node), node.size(), are_tasks);
      }
      share_among(node, *per_node, std::vector<int>(node.size()), seats);
    } else if (!ranks) {
      for (const size_t agent : node)
        seats[agent].ranks = node.size() == 1 ? applications[agent].ranks : 1;
    }
  }
  int total = 0;
  for (const Seat& seat : seats) total += seat.ranks.value_or(0);
  if (ranks && total != *ranks) {
    reject_usage(
        fmt::format("-n is {}, but --nproc-per-node makes {} on {}", *ranks,
                    count_of(static_cast<size_t>(total), "rank"), count_of(nodes.size(), "node")),
        "give one of the two");
  }
}

void share_offers(const Applications& applications, const NodeAgents& node,
                  const std::vector<int>& first_ranks, std::vector<Seat>& seats) {
  std::vector<TaskOffer> offers;
  for (const size_t agent : node) {
    seats[agent].first_offer = static_cast<int>(offers.size());
    for (int i = 0; i < seats[agent].ranks.value_or(1); ++i) {
      offers.emplace_back(applications[agent].offer).rank = first_ranks[agent] + i;
    }
  }
  for (const size_t agent : node) seats[agent].offers = offers;
}

}  // namespace

void describe(Fields& field, Application& application) {
  field("node", application.node);
  field("host", application.host);
  field("address", application.address);
  field("terms", application.terms);
  field("ranks", application.ranks);
  field("ranks_per_node", application.ranks_per_node);
  field("room", application.room);
  field("failed", application.failed);
  field("offer", application.offer);
}

void describe(Fields& field, Seat& seat) {
  field("cancelled", seat.cancelled);
  field("ranks", seat.ranks);
  field("node_rank", seat.node_rank);
  field("nodes", seat.nodes);
  field("peer", seat.peer);
  field("offers", seat.offers);
  field("first_offer", seat.first_offer);
}

std::vector<Seat> assign_seats(const Applications& applications, std::optional<int> ranks,
                               bool are_tasks) {
  require_same_terms(applications);
  const std::vector<NodeAgents> nodes = group_by_node(applications);
  std::vector<Seat> seats(applications.size());
  const bool cancelled = std::ranges::any_of(applications, &Application::failed);
  for (size_t number = 0; number < nodes.size(); ++number) {
    const Application& other = applications[nodes[number == 0 ? nodes.size() - 1 : 0].front()];
    for (const size_t agent : nodes[number]) {
      seats[agent] = {.cancelled = cancelled,
                      .node_rank = static_cast<int>(number),
                      .nodes = static_cast<int>(nodes.size()),
                      .peer = other.address};
    }
  }
  count_ranks(applications, nodes, ranks, are_tasks, seats);

  std::vector<int> first_ranks{0};
  for (size_t agent = 0; agent < seats.size(); ++agent) {
    first_ranks.push_back(first_ranks.back() +
                          seats[agent].ranks.value_or(applications[agent].room));
  }
  for (const NodeAgents& node : nodes) {
    const Application& first = applications[node.front()];
    const bool is_one_rank = are_tasks && first.ranks == 1 && seats[node.front()].ranks == 1;
    if (node.size() > 1 || is_one_rank) share_offers(applications, node, first_ranks, seats);
  }
  return seats;
}

}  // namespace gpulaunch
