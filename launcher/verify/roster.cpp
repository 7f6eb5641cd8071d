#include "launcher/verify/roster.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "runtime/base/text.hpp"
#include "runtime/json/codec.hpp"

namespace gpulaunch {
namespace {

void add_link_facts(Member& member, const Gpu& gpu) {
  if (const std::string* capability = known(gpu.compute_capability)) {
    std::string digits = *capability;
    std::erase(digits, '.');
    member.capability = parse_integer<int>(digits).value_or(0);
  }
  if (const int* generation = known(gpu.health.pcie_max_generation)) {
    member.pcie_generation = *generation;
  }
  for (const GpuLink& link : gpu.links) {
    if (link.kind == LinkKind::nvlink) member.nvlinks.push_back({link.peer, link.nvlinks});
  }
}

}  // namespace

void describe(Fields& field, NvLinkPeer& peer) {
  field("index", peer.index);
  field("links", peer.links);
}

void describe(Fields& field, Member& member) {
  field("rank", member.rank);
  field("host", member.host);
  field("gpus", member.gpus);
  field("capability", member.capability);
  field("pcie_generation", member.pcie_generation);
  field("nvlinks", member.nvlinks);
  field("driver", member.driver);
  field("host_gpus", member.host_gpus);
  field("slurm_node", member.slurm_node);
}

Roster local_members(const Machine& machine, const Plan& plan, const Environment& env) {
  Roster members;
  for (const RankPlan& rank : plan.ranks) {
    Member& member = members.emplace_back(Member{rank.rank, rank.host, rank.gpus});
    if (const std::string* driver = known(machine.driver)) member.driver = *driver;
    member.host_gpus = static_cast<int>(machine.gpus.size());
    member.slurm_node = lookup(env, "SLURMD_NODENAME").value_or("");
    for (const Gpu& gpu : machine.gpus) {
      if (gpu.index == rank.gpus.at(0).index) add_link_facts(member, gpu);
    }
  }
  return members;
}

std::vector<Node> nodes_of(const Roster& roster) {
  std::vector<Node> nodes;
  std::map<std::string_view, size_t> places;
  for (const Member& member : roster) {
    const auto [place, is_new] = places.emplace(member.host, nodes.size());
    if (is_new) nodes.push_back({member.host});
    nodes[place->second].ranks.push_back(member.rank);
  }
  return nodes;
}

std::vector<int> all_ranks(const Roster& roster) {
  std::vector<int> ranks(roster.size());
  std::iota(ranks.begin(), ranks.end(), 0);
  return ranks;
}

std::string name_members(const Roster& roster, const std::vector<int>& ranks) {
  const std::vector<std::string> hosts = hosts_of(roster, ranks);
  if (hosts.size() != 1) return fmt::format("{} (on {})", name_ranks(ranks), list_some(hosts));
  std::set<int> indices;
  for (const int rank : ranks) indices.insert(static_cast<int>(roster.at(rank).gpus.at(0).index));
  const bool one_node = std::all_of(roster.begin(), roster.end(),
                                    [&](const Member& member) { return member.host == hosts[0]; });
  return fmt::format("{} (GPU{} {}{})", name_ranks(ranks), indices.size() > 1 ? "s" : "",
                     format_ranges({indices.begin(), indices.end()}),
                     one_node ? "" : " on " + hosts[0]);
}

std::vector<std::string> hosts_of(const Roster& roster, const std::vector<int>& ranks) {
  std::vector<std::string> hosts;
  std::set<std::string_view> seen;
  for (const int rank : ranks) {
    const std::string& host = roster.at(rank).host;
    if (seen.insert(host).second) hosts.push_back(host);
  }
  return hosts;
}

std::vector<std::string> slurm_names(const Roster& roster, std::vector<std::string> hosts) {
  std::map<std::string, std::string> names;
  for (const Member& member : roster) names.emplace(member.host, member.slurm_node);
  // An mpirun that passes on its whole environment gives every node the first one's name.
  std::map<std::string, int> bearers;
  for (const auto& [host, name] : names) ++bearers[name];
  for (std::string& host : hosts) {
    const std::string name = names[host];
    host = !name.empty() && bearers[name] == 1 ? name : std::string(short_host_name(host));
  }
  return hosts;
}

std::string exclude_command(const Roster& roster, const std::vector<std::string>& hosts) {
  return "sbatch " + shell_quote("--exclude=" + join(slurm_names(roster, hosts), ","));
}

std::string list_some(const std::vector<std::string>& names) {
  constexpr size_t most = 4;
  if (names.size() <= most) return join(names, ", ");
  return fmt::format("{} and {} more", join({names.begin(), names.begin() + most - 1}, ", "),
                     names.size() - most + 1);
}

}  // namespace gpulaunch
