#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <tuple>

#include "launcher/decide/placement/arrange.hpp"

namespace gpulaunch {
namespace {

using Nodes = std::set<int>;  // A rank's home is the NUMA nodes of its GPUs.

/// Places in `cores`, a whole NUMA node at a time: the home, then the rest of its socket, then the
/// other sockets. Among equals, a node that no rank has `claimed` comes first.
std::vector<size_t> nearest_first(const std::vector<Core>& cores, const Nodes& home,
                                  const Nodes& claimed) {
  std::set<int> sockets;
  for (const Core& core : cores) {
    if (home.contains(core.numa_node)) sockets.insert(core.socket);
  }
  std::vector<std::tuple<bool, bool, bool, int, int, size_t>> distances;
  for (size_t place = 0; const Core& core : cores) {
    const int node = core.numa_node;
    distances.emplace_back(!home.contains(node), !sockets.contains(core.socket),
                           claimed.contains(node),
                           home.empty() ? 0 : std::abs(node - *home.begin()), node, place++);
  }
  std::ranges::sort(distances);
  std::vector<size_t> order;
  order.reserve(distances.size());
  for (const auto& distance : distances) order.push_back(std::get<size_t>(distance));
  return order;
}

void bind_to_nodes(std::vector<RankPlan>& ranks, const std::vector<Core>& cores,
                   const std::vector<Nodes>& homes, Nodes claimed, size_t fair, size_t capacity) {
  for (size_t rank = 0; rank < homes.size(); ++rank) {
    const Nodes& home = homes[rank];
    const auto first = static_cast<size_t>(std::ranges::find(homes, home) - homes.begin());
    ranks[rank].cpus = ranks[first].cpus;
    ranks[rank].threads = ranks[first].threads;
    if (home.empty() || first < rank) continue;
    const auto neighbours = static_cast<size_t>(std::ranges::count(homes, home));
    const size_t least = std::max(fair, neighbours * cores.size() / capacity);
    Nodes nodes = home;
    size_t taken = 0;
    for (const size_t place : nearest_first(cores, home, claimed)) {
      if (!nodes.contains(cores[place].numa_node) && taken >= least) break;
      nodes.insert(cores[place].numa_node);
      std::ranges::copy(cores[place].cpus, std::back_inserter(ranks[rank].cpus));
      ++taken;
    }
    claimed.merge(nodes);
    ranks[rank].threads = static_cast<int>(std::clamp<size_t>(taken / neighbours, 1, fair));
  }
}

void bind_to_cores(std::vector<RankPlan>& ranks, const std::vector<Core>& cores,
                   const std::vector<Nodes>& homes, const Nodes& claimed, size_t fair) {
  std::map<Nodes, std::vector<size_t>> orders;
  for (const Nodes& home : homes) {
    if (!orders.contains(home)) orders[home] = nearest_first(cores, home, claimed);
  }
  std::vector<size_t> users(cores.size());
  std::vector<size_t> owned(homes.size());
  // A core is shared only when there are more ranks than cores.
  const size_t most_users = (homes.size() + cores.size() - 1) / cores.size();
  const auto fill = [&](size_t rank, size_t wanted, bool only_home) {
    for (size_t level = 0; level < most_users; ++level) {
      for (const size_t place : orders[homes[rank]]) {
        if (owned[rank] >= wanted) return;
        if (only_home && !homes[rank].contains(cores[place].numa_node)) break;
        if (users[place] != level) continue;
        std::ranges::copy(cores[place].cpus, std::back_inserter(ranks[rank].cpus));
        ++users[place];
        ++owned[rank];
      }
    }
  };
  // Neighbours first divide their own node evenly, so that each has some cores near its GPU.
  for (size_t rank = 0; rank < homes.size(); ++rank) {
    const auto near = std::ranges::count_if(
        cores, [&](const Core& core) { return homes[rank].contains(core.numa_node); });
    const auto neighbours = std::ranges::count(homes, homes[rank]);
    fill(rank, std::min(fair, static_cast<size_t>(near / neighbours)), true);
  }
  for (size_t rank = 0; rank < homes.size(); ++rank) fill(rank, fair, false);
}

}  // namespace

std::vector<Core> cores_within(const std::vector<Core>& cores, const CpuSet& allowed) {
  std::vector<Core> within;
  for (Core core : cores) {
    std::erase_if(core.cpus, [&](int cpu) { return !std::ranges::binary_search(allowed, cpu); });
    if (!core.cpus.empty()) within.push_back(std::move(core));
  }
  return within;
}

void arrange_cpus(Plan& plan, const Machine& machine, const CpuSet& allowed, Binding binding,
                  size_t capacity) {
  const std::vector<Core> cores = cores_within(machine.cores, allowed);
  std::vector<RankPlan>& ranks = plan.ranks;
  if (cores.empty() || ranks.empty()) return;
  const size_t fair = std::max<size_t>(1, cores.size() / ranks.size());
  std::vector<Nodes> homes;
  Nodes claimed;
  for (RankPlan& rank : ranks) {
    rank.threads = static_cast<int>(fair);
    Nodes& home = homes.emplace_back();
    for (const Device& gpu : rank.gpus) home.insert(numa_node_of(machine, gpu));
    home.erase(-1);
    claimed.insert(home.begin(), home.end());
  }
  if (binding == Binding::numa)
    bind_to_nodes(ranks, cores, homes, claimed, fair, std::max(capacity, ranks.size()));
  if (binding == Binding::cores) bind_to_cores(ranks, cores, homes, claimed, fair);
  for (RankPlan& rank : ranks) std::ranges::sort(rank.cpus);
}

}  // namespace gpulaunch
