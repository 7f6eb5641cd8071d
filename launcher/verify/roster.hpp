#pragma once

#include <string>
#include <vector>

#include "launcher/model/plan.hpp"
#include "runtime/machine/machine.hpp"

namespace gpulaunch {

struct NvLinkPeer {
  NvmlIndex index{};
  int links = 0;
};

/// What the first agent must know of a rank, on whichever node, to judge its results.
struct Member {
  int rank = 0;
  std::string host;
  std::vector<Device> gpus;
  int capability = 0;       // Of its first GPU, as are the next two: 90 for 9.0. 0 is unknown.
  int pcie_generation = 0;  // Likewise.
  std::vector<NvLinkPeer> nvlinks;
  std::string driver;
  int host_gpus = 0;       // All that its node has, whether in the job or not.
  std::string slurm_node;  // Slurm's name for the host, if it has told us.
};

/// Every rank of the job, by rank.
using Roster = std::vector<Member>;

void describe(Fields& field, NvLinkPeer& peer);
void describe(Fields& field, Member& member);

/// This agent's ranks.
Roster local_members(const Machine& machine, const Plan& plan, const Environment& env);

struct Node {
  std::string host;
  std::vector<int> ranks;
};
/// In the order of their first ranks.
std::vector<Node> nodes_of(const Roster& roster);
std::vector<int> all_ranks(const Roster& roster);

/// "rank 2 (GPU 5)", "ranks 0-1 (GPUs 2-3 on node-b)", "ranks 0-15 (on a, b)". A job of one
/// node leaves the host out.
std::string name_members(const Roster& roster, const std::vector<int>& ranks);
/// The hosts of those ranks, each once.
std::vector<std::string> hosts_of(const Roster& roster, const std::vector<int>& ranks);
/// What Slurm calls these hosts. Where it has not said, their short names, which is its custom.
std::vector<std::string> slurm_names(const Roster& roster, std::vector<std::string> hosts);
/// "sbatch --exclude=a,b"
std::string exclude_command(const Roster& roster, const std::vector<std::string>& hosts);
/// The first few, then "and 12 more".
std::string list_some(const std::vector<std::string>& names);

}  // namespace gpulaunch
