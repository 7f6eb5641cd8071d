// The deep check has a process for each GPU, however the job's ranks share or group them. So the
// agents offer their GPUs, and the leader deals out a plan of the check's own.

#include "launcher/commands/deep_check.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "launcher/decide/checks/deep.hpp"
#include "launcher/decide/placement/grant.hpp"
#include "launcher/decide/placement/place.hpp"
#include "launcher/job/job_checks.hpp"
#include "launcher/job/launch.hpp"
#include "launcher/verify/deep_trial.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {

/// One agent's GPUs, with what is known of them before the test.
struct DeepOffer {
  DeepResults gpus;
  std::vector<std::string> visible;  // All that the driver shows to this agent.
  Hindrances hindrances;
};

/// One agent's processes, each with the UUIDs of its GPUs.
struct DeepShare {
  std::vector<std::vector<std::string>> processes;
  int first = 0;
  int total = 0;
};

static void describe(Fields& field, DeepOffer& offer) {
  field("gpus", offer.gpus);
  field("visible", offer.visible);
  field("hindrances", offer.hindrances);
}

static void describe(Fields& field, DeepShare& share) {
  field("processes", share.processes);
  field("first", share.first);
  field("total", share.total);
}

static void describe(Fields& field, DeepCheck& check) {
  field("findings", check.findings);
  field("unknown", check.unknown);
  field("broke_off", check.broke_off);
}

namespace {

DeepResult known_beforehand(const Machine& machine, const Device& device) {
  DeepResult result{machine.hostname, static_cast<int>(device.index), device.uuid, device.name};
  const Gpu& card = *card_of(machine, device);
  const auto value_of = [](const Reading<int>& reading) {
    return known(reading) != nullptr ? std::optional(*known(reading)) : std::nullopt;
  };
  result.pcie_max_width = value_of(card.health.pcie_max_width);
  result.pcie_slot_width = value_of(card.health.pcie_slot_width);
  result.pcie_max_generation = value_of(card.health.pcie_max_generation);
  for (const GpuLink& link : card.links) {
    if (link.p2p != Reading<bool>(false) && !device.is_slice())
      result.peers.push_back({static_cast<int>(link.peer), link.kind, link.nvlinks});
  }
  return result;
}

/// In a container, a process can be missing from the driver's list. Its load and its memory show.
/// The load alone would not do: the gauge lags, and stays high on some sick GPUs.
bool is_at_work(const Gpu& card) {
  const int* percent = known(card.health.utilization_percent);
  const uint64_t* total = known(card.memory_mib);
  const uint64_t* free = known(card.free_mib);
  return percent != nullptr && *percent >= 50 && total != nullptr && free != nullptr &&
         *total > *free + 1024 && known(card.memory_numa_node) == nullptr;
}

/// Those that the job may use.
std::vector<int> cpus_near(const Machine& machine, const Device& device) {
  std::vector<int> cpus;
  for (const Core& core : machine.cores) {
    if (core.numa_node != numa_node_of(machine, device)) continue;
    std::ranges::set_intersection(core.cpus, machine.allowed_cpus, std::back_inserter(cpus));
  }
  std::ranges::sort(cpus);
  return cpus;
}

/// Behind NVLink the driver does not say which GPUs share a PCIe switch, so the NUMA node decides.
std::optional<std::string> find_hindrance(const Machine& machine, const Device& device) {
  const int node = numa_node_of(machine, device);
  if (node >= 0 && cpus_near(machine, device).empty())
    return "the job has none of the CPUs near it";
  for (const Device& other : all_devices(machine)) {
    if (other.index == device.index || numa_node_of(machine, other) != node) continue;
    if (!holders_of(machine, other, {}).empty() || is_at_work(*card_of(machine, other)))
      return name_device(other) + " is in use, and may share its way to the host";
  }
  return std::nullopt;
}

DeepOffer make_offer(const Placement& placed, const Leases& leases,
                     const std::vector<Device>& wanted) {
  const Machine& machine = placed.seen.machine;
  const std::vector<Device> own = devices_of(placed.plan);
  DeepOffer offer{.visible = uuids_of(all_devices(machine))};
  for (const Device& device : wanted) {
    if (is_lost(machine, device)) continue;
    DeepResult& result = offer.gpus.emplace_back(known_beforehand(machine, device));
    if (!holders_of(machine, device, leases.held_by_others({device.uuid})).empty() ||
        is_at_work(*card_of(machine, device))) {
      result.untested = "someone else uses it";
    } else if (std::ranges::count(own, device) == 0) {
      result.untested = device.is_slice() ? "--node tests whole GPUs" : "it cannot be used";
    } else if (const auto hindrance = find_hindrance(machine, device)) {
      offer.hindrances[device.uuid] = *hindrance;
    }
  }
  return offer;
}

/// What the leader knows: every GPU once, and which agent is to test it.
struct DeepRoster {
  DeepResults results;
  std::vector<size_t> agents;
  Hindrances hindrances;
};

DeepRoster merge_offers(const std::vector<DeepOffer>& offers) {
  DeepRoster roster;
  std::map<std::pair<std::string, std::string>, size_t> places;
  for (size_t agent = 0; agent < offers.size(); ++agent) {
    roster.hindrances.insert(offers[agent].hindrances.begin(), offers[agent].hindrances.end());
    for (const DeepResult& gpu : offers[agent].gpus) {
      const auto [place, is_new] = places.try_emplace({gpu.host, gpu.uuid}, roster.results.size());
      if (is_new) {
        roster.results.push_back(gpu);
        roster.agents.push_back(agent);
      } else if (roster.results[place->second].untested) {
        // Of the agents that share a GPU, all but one take the lease for someone else's.
        roster.results[place->second] = gpu;
        roster.agents[place->second] = agent;
      }
    }
  }
  return roster;
}

std::vector<DeepShare> share_gpus(const DeepRoster& roster, size_t agents) {
  std::vector<DeepShare> shares(agents);
  for (size_t i = 0; i < roster.results.size(); ++i) {
    const DeepResult& gpu = roster.results[i];
    if (!gpu.untested) shares[roster.agents[i]].processes.push_back({gpu.uuid});
  }
  return shares;
}

/// One process on each node, since a copy needs a context at both of its ends.
std::vector<DeepShare> share_nodes(DeepRoster& roster, const std::vector<DeepOffer>& offers) {
  std::map<std::string, std::vector<size_t>> nodes;
  for (size_t i = 0; i < roster.results.size(); ++i) {
    const DeepResult& gpu = roster.results[i];
    if (gpu.memory_gbps && !Device{gpu.uuid}.is_slice()) nodes[gpu.host].push_back(i);
  }
  std::vector<DeepShare> shares(offers.size());
  for (const auto& [host, members] : nodes) {
    const size_t agent = roster.agents[members.front()];
    std::vector<std::string> uuids;
    for (const size_t i : members) {
      DeepResult& gpu = roster.results[i];
      if (std::ranges::count(offers[agent].visible, gpu.uuid) == 0) {
        gpu.untested = "copies to its peers, which Slurm hides from each task, were left out";
      } else if (!gpu.peers.empty()) {
        uuids.push_back(gpu.uuid);
      }
    }
    if (uuids.size() > 1) shares[agent].processes.push_back(uuids);
  }
  return shares;
}

Plan plan_of(const DeepShare& share, const Placement& placed) {
  const Machine& machine = placed.seen.machine;
  const std::vector<Device> all = all_devices(machine);
  Plan plan{.world_size = share.total, .simulated = placed.plan.simulated};
  for (const std::vector<std::string>& uuids : share.processes) {
    RankPlan rank{.rank = share.first + static_cast<int>(plan.ranks.size()),
                  .host = machine.hostname};
    for (const std::string& uuid : uuids)
      rank.gpus.push_back(*std::ranges::find(all, Device{uuid}));
    // Its pinned memory lands near these CPUs. From the far socket a sound link would look slow.
    rank.cpus = cpus_near(machine, rank.gpus.front());
    rank.env = mask_environment(rank.gpus, MaskFormat::uuid);
    rank.env["GPULAUNCH_RANK"] = std::to_string(rank.rank);
    rank.env["GPULAUNCH_WORLD_SIZE"] = std::to_string(share.total);
    plan.ranks.push_back(std::move(rank));
  }
  return plan;
}

/// Numbers the processes. Once the time is up, there are none.
void settle_shares(std::vector<DeepShare>& shares, DeepResults& results, bool is_late) {
  int total = 0;
  for (DeepShare& share : shares) {
    if (is_late && !share.processes.empty()) {
      share.processes.clear();
      for (DeepResult& result : results)
        result.untested = result.untested.value_or("--timeout had passed before its turn");
    }
    share.first = std::exchange(total, total + static_cast<int>(share.processes.size()));
  }
  for (DeepShare& share : shares) share.total = total;
}

/// "GPUs 1-2: someone else uses it"
std::optional<std::string> explain_untested(const DeepResults& results, bool names_hosts) {
  constexpr size_t most_places = 4;
  std::map<std::pair<std::string, std::string>, std::vector<int>> groups;
  for (const DeepResult& result : results) {
    if (!result.untested) continue;
    std::vector<int>& gpus = groups[{result.host, *result.untested}];
    if (std::ranges::count(gpus, result.gpu) == 0) gpus.push_back(result.gpu);
  }
  std::vector<std::string> parts;
  for (const auto& [key, gpus] : groups) {
    if (parts.size() == most_places) {
      parts.push_back(fmt::format("and {} more", groups.size() - most_places));
      break;
    }
    parts.push_back(fmt::format("GPU {}{}: {}", format_ranges(gpus),
                                names_hosts ? " on " + key.first : "", key.second));
  }
  return parts.empty() ? std::nullopt : std::optional(join(parts, "; "));
}

void add_job_to(Finding& finding, const Agent& agent, const Placement& placed) {
  std::vector<int> ranks;
  for (const RankPlan& rank : placed.whole_plan.ranks) {
    const bool has_it = std::ranges::any_of(rank.gpus, [&](const Device& gpu) {
      return std::ranges::count(*finding.gpus, gpu.uuid) > 0;
    });
    if (has_it && std::ranges::count(*finding.hosts, rank.host) > 0) ranks.push_back(rank.rank);
  }
  finding.ranks = ranks;
  if (finding.hosts->size() == 1 && finding.severity != Severity::note)
    confine_to_host(finding, std::string(finding.hosts->front()), agent, placed);
}

}  // namespace

DeepCheck run_deep_check(const Agent& agent, const Placement& placed, const Leases& leases,
                         const DeepRequest& request) {
  const Observed& seen = placed.seen;
  const std::vector<DeepOffer> offers =
      agent.gather(make_offer(placed, leases, request.wanted), "its GPUs");
  DeepRoster roster = merge_offers(offers);
  DeepCheck check;
  for (const auto test : {verifier::DeepTest::gpu, verifier::DeepTest::peer_copies}) {
    VerifyRequest how = verify_request(agent, seen);
    if (request.deadline) how.total_timeout = *request.deadline - Clock::now();
    std::vector<DeepShare> shares = test == verifier::DeepTest::gpu
                                        ? share_gpus(roster, offers.size())
                                        : share_nodes(roster, offers);
    settle_shares(shares, roster.results, how.total_timeout && how.total_timeout->count() <= 0);
    const DeepShare share = agent.scatter(shares);
    if (share.total == 0) continue;
    append(check.findings, run_deep_trial(seen.machine, plan_of(share, placed), how, seen.env, test,
                                          roster.results));
  }
  check.broke_off = !check.findings.empty();
  for (DeepResult& result : roster.results)
    std::erase_if(result.peers, [](const PeerCopy& copy) { return copy.gbps == 0; });
  append(check.findings, judge_deep_results(roster.results, request.expected, roster.hindrances));
  check.findings = with_crowds_merged(check.findings);
  for (Finding& finding : check.findings) add_job_to(finding, agent, placed);
  check.unknown = explain_untested(roster.results, placed.identity.nodes > 1);
  check.results = std::move(roster.results);
  return agent.broadcast(check);
}

}  // namespace gpulaunch
