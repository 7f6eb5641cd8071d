#pragma once

#include <string>
#include <vector>

#include "launcher/model/plan.hpp"

namespace gpulaunch {

/// One agent's part of the job, as it tells the first. Environments never travel: the first agent
/// works them out again, for what it prints.
struct Share {
  Plan plan;
  JobIdentity identity;  // Its first rank and its node alone.
  bool failed = false;
  bool only_busy = false;      // It has failed for want of free GPUs.
  bool was_overtaken = false;  // Another job has leased one of its GPUs meanwhile.
};

std::string to_text(const Share& share);
/// Throws Failure.
Share parse_share(const std::string& text);

/// Numbers the ranks in the order of their agents, and gives the size of the world.
int number_ranks(std::vector<Share>& shares);
/// The whole job's plan. `identity` has what all agents have in common.
Plan join_shares(const std::vector<Share>& shares, const JobIdentity& identity,
                 const Environment& env);
/// Agents that placed their ranks apart, as on one host by hand, may have chosen the same GPU.
Findings find_shared_gpus(const std::vector<Share>& shares);

}  // namespace gpulaunch
