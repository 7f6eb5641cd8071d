#include "launcher/job/failed_gpus.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <tuple>

#include "launcher/decide/placement/arrange.hpp"
#include "launcher/decide/placement/grant.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

// Other findings name the GPUs of a rank that has failed, whatever the cause.
bool blames_its_gpus(const Finding& finding) {
  if (finding.severity != Severity::error || !finding.gpus) return false;
  const std::string_view id = finding.id.name();
  return is_one_of(id, "gpu-lost gpu-xid gpu-ecc-errors gpu-remap-failed gpu-needs-recovery") ||
         (finding.gpus->size() == 1 &&
          is_one_of(id,
                    "gpu-hardware-error verify-cuda-failed verify-wrong-data verify-timeout "
                    "verify-crashed"));
}

bool has_vanished(const Machine& machine, const Device& gpu) {
  const std::vector<Device> all = all_devices(machine);
  const auto found = std::ranges::find(all, gpu);
  return found != all.end() ? is_lost(machine, *found) : !all.empty();
}

/// What the mask and --gpu-ids allow. Nothing if they are refused.
std::vector<Device> allowed_gpus(const Observed& seen, PlanRequest request) {
  request.wrapped.reset();
  try {
    return usable_devices(read_grant(seen.machine, seen.env), seen.machine, request);
  } catch (const Refusal&) {
    return {};
  }
}

Finding no_spare_gpu(const BadParts& failed, size_t left, const Findings& refusals) {
  Finding finding{
      .id = "no-spare-gpu",
      .summary = fmt::format("{} failed, and no free GPU can take {} place", failed.text(),
                             failed.gpus.size() == 1 ? "its" : "their"),
      .evidence = {fmt::format("{} left of those that the job may use there",
                               left == 1 ? "1 GPU is" : fmt::format("{} GPUs are", left))},
      .fix =
          "start the job on other GPUs, and tell the administrator; one that has fewer ranks "
          "than GPUs, or --spare-nodes, goes on by itself",
      .gpus = std::vector<std::string>{},
      .hosts = std::vector{failed.gpus.front().host}};
  for (const FailedGpu& gpu : failed.gpus) finding.gpus->push_back(gpu.device.uuid);
  for (const Finding& refusal : refusals) {
    if (refusal.id == "gpus-busy")
      std::ranges::copy(refusal.evidence, std::back_inserter(finding.evidence));
  }
  return finding;
}

}  // namespace

BadParts find_failed_gpus(const Agent& agent, const Placement& placed, const Findings& findings,
                          bool asks_driver) {
  std::vector<std::string> own;
  for (const Finding& finding : findings) {
    if (finding.gpus && blames_its_gpus(finding))
      std::ranges::copy(*finding.gpus, std::back_inserter(own));
  }
  const std::vector<Device> gpus = devices_of(placed.plan);
  if (asks_driver && !gpus.empty()) {
    const Machine now = machine_after_failure(agent.request, placed.seen.env, ProbeDepth::quick);
    for (const Device& gpu : gpus) {
      if (has_vanished(now, gpu)) own.push_back(gpu.uuid);
    }
  }
  std::set<std::string> uuids;
  for (const auto& named : agent.gather(own, "reading its GPUs"))
    uuids.insert(named.begin(), named.end());
  BadParts failed;
  for (const RankPlan& rank : placed.whole_plan.ranks) {
    for (const Device& gpu : rank.gpus) {
      if (uuids.contains(gpu.uuid)) failed.add({.gpus = {{gpu, rank.host}}});
    }
  }
  return agent.broadcast(failed);
}

Placement place_again(const Agent& agent, const Observed& first, const Plan& before,
                      const BadParts& bad, Leases& leases) {
  JobRequest request = agent.request;
  PlanRequest& wanted = request.plan;
  if (!before.ranks.empty()) {
    if (!wanted.ranks && !request.cluster.ranks_per_node)
      request.cluster.ranks_per_node = before.local_world_size;
    if (wanted.gpus_per_rank == all_gpus && !before.ranks.front().gpus.empty())
      wanted.gpus_per_rank = static_cast<int>(before.ranks.front().gpus.size());
  }
  if (const auto& task = agent.role.task) {
    // The tasks of a node may swap GPUs.
    if (task->local_size != 1) leases.take({}, false);
    std::ignore = agent.broadcast(agent.gather(0, "releasing its GPUs").size());
  }
  Observed now = observe(request);

  std::vector<Device> left = allowed_gpus(first, agent.request.plan);
  BadParts failed;
  for (const FailedGpu& gpu : bad.gpus) {
    if (std::erase(left, gpu.device) > 0 || gpu.host == now.machine.hostname)
      failed.gpus.push_back(gpu);
  }
  if (!failed.empty()) {
    std::erase_if(left, [&](const Device& gpu) { return has_vanished(now.machine, gpu); });
    const std::vector<Device> held = devices_of(before);
    std::stable_partition(left.begin(), left.end(),
                          [&](const Device& gpu) { return std::ranges::count(held, gpu) > 0; });
    wanted.gpu_ids = join(uuids_of(left), ",");
    if (left.empty()) now.findings.push_back(no_spare_gpu(failed, 0, {}));
  }
  Placement placed = place_job({request, agent.role, agent.cluster, agent.step_timeout}, now,
                               leases, Reservation::lease);
  if (!failed.empty() && has_error(placed.plan.findings))
    placed.plan.findings = {no_spare_gpu(failed, left.size(), placed.plan.findings)};
  return placed;
}

}  // namespace gpulaunch
