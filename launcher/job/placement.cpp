#include "launcher/job/placement.hpp"

#include <tuple>

#include "launcher/decide/placement/place.hpp"
#include "launcher/observe/program/inspect.hpp"
#include "launcher/system/ports.hpp"

namespace gpulaunch {
namespace {

/// Unlike the documented form of a rank, this has all that its variables are made from.
struct SentRank : RankPlan {
  explicit SentRank(const RankPlan& plan = {}) : RankPlan(plan) {}
};

void describe(Fields& field, SentRank& rank) {
  field("local_rank", rank.local_rank);
  field("host", rank.host);
  field("gpus", rank.gpus);
  field("visible", rank.visible);
  field("device", rank.device);
  field("slot", rank.slot);
  field.ranges("cpus", rank.cpus);
  field("threads", rank.threads);
}

}  // namespace

void describe(Fields& field, AgentPlan& part) {
  Plan& plan = part.plan;
  std::vector<SentRank> ranks(plan.ranks.begin(), plan.ranks.end());
  field("state", part.state);
  field("node_rank", part.node_rank);
  field("ranks", ranks);
  field("local_world_size", plan.local_world_size);
  field("shares_gpus", plan.shares_gpus);
  field("visible", plan.visible);
  field("mask_format", plan.mask_format);
  if (field.source() != nullptr) plan.ranks.assign(ranks.begin(), ranks.end());
}

Findings Placement::findings() const {
  Findings all = seen.findings;
  append(all, plan.findings);
  return all;
}

Placement with_variables(Placement placed) {
  const auto complete = [&](Plan& plan, const JobIdentity& identity) {
    add_rank_environments(plan, identity, placed.seen.env);
    for (RankPlan& rank : plan.ranks)
      add_container_variables(placed.seen.program.container, rank.env);
    add_container_variables(placed.seen.program.container, plan.process.env);
  };
  complete(placed.plan, placed.identity);
  Plan& whole = placed.whole_plan = placed.plan;
  JobIdentity identity = placed.identity;
  for (size_t agent = 1; agent < placed.parts.size(); ++agent) {
    Plan plan = placed.parts[agent].plan;
    identity.first_rank = static_cast<int>(whole.ranks.size());
    identity.node_rank = placed.parts[agent].node_rank;
    complete(plan, identity);
    whole.ranks.insert(whole.ranks.end(), plan.ranks.begin(), plan.ranks.end());
    whole.shares_gpus = whole.shares_gpus || plan.shares_gpus;
  }
  return placed;
}

Placement for_attempt(const Agent& agent, Placement placed, int number) {
  JobIdentity& identity = placed.identity;
  identity.restart_count = number;
  if (agent.cluster.is_leader() && agent.request.identity.master_port == 0)
    identity.master_port = free_port(identity.master_port, identity.nodes > 1);
  identity.run_id = agent.broadcast(identity.run_id);
  identity.master_port = agent.broadcast(identity.master_port);
  return with_variables(std::move(placed));
}

}  // namespace gpulaunch
