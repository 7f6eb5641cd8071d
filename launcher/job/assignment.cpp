#include "launcher/job/assignment.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "launcher/cluster/agreement.hpp"
#include "runtime/base/text.hpp"
#include "runtime/json/codec.hpp"

namespace gpulaunch {
namespace {

using Offers = std::vector<AgentOffer>;
using Assignments = std::vector<AgentAssignment>;
using NodeAgents = std::vector<size_t>;

std::vector<NodeAgents> group_by_node(const Offers& offers) {
  std::vector<NodeAgents> nodes;
  std::map<std::string, size_t> numbers;
  for (size_t agent = 0; agent < offers.size(); ++agent) {
    const auto [number, is_new] = numbers.emplace(offers[agent].node, nodes.size());
    if (is_new) nodes.emplace_back();
    nodes[number->second].push_back(agent);
  }
  return nodes;
}

void require_same_options(const Offers& offers) {
  const AgentOffer& first = offers.front();
  for (const AgentOffer& other : offers) {
    if (other.options == first.options) continue;
    throw Refusal(
        Finding{.id = "nodes-disagree",
                .summary = fmt::format("gpulaunch was started differently on {} and on {}",
                                       first.host, other.host),
                .evidence = {first.host + ": " + first.options, other.host + ": " + other.options},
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

void count_ranks(const Offers& offers, const std::vector<NodeAgents>& nodes,
                 std::optional<int> ranks, bool are_tasks, Assignments& assigned) {
  if (ranks && std::cmp_less(*ranks, offers.size())) {
    reject_too_few(fmt::format("-n {}", *ranks), offers.size(), are_tasks);
  }
  if (ranks) {
    std::vector<int> room(offers.size());
    for (const NodeAgents& node : nodes) {
      // Tasks of one node may be offering the same GPUs.
      if (node.size() == 1) room[node.front()] = offers[node.front()].room;
    }
    for (size_t agent = 0; const int count : share_out(*ranks, room))
      assigned[agent++].ranks = count;
  }
  for (const NodeAgents& node : nodes) {
    if (const auto per_node = offers[node.front()].ranks_per_node) {
      if (std::cmp_less(*per_node, node.size())) {
        reject_too_few(fmt::format("--nproc-per-node {}", *per_node), node.size(), are_tasks);
      }
      const std::vector<int> counts = share_out(*per_node, std::vector<int>(node.size()));
      for (size_t i = 0; i < node.size(); ++i) assigned[node[i]].ranks = counts[i];
    } else if (!ranks) {
      for (const size_t agent : node)
        assigned[agent].ranks = node.size() == 1 ? offers[agent].ranks : 1;
    }
  }
  int total = 0;
  for (const AgentAssignment& assignment : assigned) total += assignment.ranks.value_or(0);
  if (ranks && total != *ranks) {
    reject_usage(
        fmt::format("-n is {}, but --nproc-per-node makes {} on {}", *ranks,
                    count_of(static_cast<size_t>(total), "rank"), count_of(nodes.size(), "node")),
        "give one of the two");
  }
}

void list_tasks(const Offers& offers, const NodeAgents& node, const std::vector<int>& first_ranks,
                Assignments& assigned) {
  std::vector<TaskOffer> tasks;
  for (const size_t agent : node) {
    assigned[agent].first_task = static_cast<int>(tasks.size());
    for (int i = 0; i < assigned[agent].ranks.value_or(1); ++i) {
      tasks.emplace_back(offers[agent].task).rank = first_ranks[agent] + i;
    }
  }
  for (const size_t agent : node) assigned[agent].tasks = tasks;
}

/// Every task of a node hears every other's offer, and most are alike. What one has in common with
/// the one before it is not sent.
struct SentTask : TaskOffer {
  bool same_gpus = false;
  bool same_cpus = false;
};

void describe(Fields& field, SentTask& task) {
  field("rank", task.rank);
  field("same_gpus", task.same_gpus);
  field("same_cpus", task.same_cpus);
  if (!task.same_gpus) field("gpus", task.gpus);
  if (!task.same_gpus) field("reachable", task.reachable);
  if (!task.same_cpus) field.ranges("cpus", task.cpus);
  field("numa_nodes", task.numa_nodes);
  field("findings", task.findings);
}

void describe_tasks(Fields& field, std::vector<TaskOffer>& tasks) {
  std::vector<SentTask> sent;
  for (const TaskOffer* before = nullptr; const TaskOffer& task : tasks) {
    sent.push_back(
        {task,
         before != nullptr && task.gpus == before->gpus && task.reachable == before->reachable,
         before != nullptr && task.cpus == before->cpus});
    before = &task;
  }
  field("tasks", sent);
  if (field.source() == nullptr) return;
  tasks.assign(sent.begin(), sent.end());
  for (size_t i = 1; i < tasks.size(); ++i) {
    if (sent[i].same_gpus) tasks[i].gpus = tasks[i - 1].gpus;
    if (sent[i].same_gpus) tasks[i].reachable = tasks[i - 1].reachable;
    if (sent[i].same_cpus) tasks[i].cpus = tasks[i - 1].cpus;
  }
}

}  // namespace

void describe(Fields& field, AgentOffer& offer) {
  field("node", offer.node);
  field("host", offer.host);
  field("address", offer.address);
  field("options", offer.options);
  field("ranks", offer.ranks);
  field("ranks_per_node", offer.ranks_per_node);
  field("room", offer.room);
  field("failed", offer.failed);
  field("task", offer.task);
}

void describe(Fields& field, AgentAssignment& assignment) {
  field("cancelled", assignment.cancelled);
  field("ranks", assignment.ranks);
  field("node_rank", assignment.node_rank);
  field("nodes", assignment.nodes);
  field("peer", assignment.peer);
  describe_tasks(field, assignment.tasks);
  field("first_task", assignment.first_task);
}

Assignments assign_agents(const Offers& offers, std::optional<int> ranks, bool are_tasks) {
  require_same_options(offers);
  const std::vector<NodeAgents> nodes = group_by_node(offers);
  Assignments assigned(offers.size());
  const bool cancelled = std::ranges::any_of(offers, &AgentOffer::failed);
  for (size_t number = 0; number < nodes.size(); ++number) {
    const AgentOffer& other = offers[nodes[number == 0 ? nodes.size() - 1 : 0].front()];
    for (const size_t agent : nodes[number]) {
      assigned[agent] = {.cancelled = cancelled,
                         .node_rank = static_cast<int>(number),
                         .nodes = static_cast<int>(nodes.size()),
                         .peer = nodes.size() > 1 ? other.address : ""};
    }
  }
  count_ranks(offers, nodes, ranks, are_tasks, assigned);

  std::vector<int> first_ranks{0};
  for (size_t agent = 0; agent < assigned.size(); ++agent) {
    first_ranks.push_back(first_ranks.back() + assigned[agent].ranks.value_or(offers[agent].room));
  }
  for (const NodeAgents& node : nodes) {
    const AgentOffer& first = offers[node.front()];
    const bool is_one_rank = are_tasks && first.ranks == 1 && assigned[node.front()].ranks == 1;
    if (node.size() > 1 || is_one_rank) list_tasks(offers, node, first_ranks, assigned);
  }
  return assigned;
}

}  // namespace gpulaunch
