#include <algorithm>
#include <set>

#include "launcher/decide/checks/checks.hpp"
#include "launcher/decide/placement/arrange.hpp"
#include "launcher/decide/placement/grant.hpp"
#include "launcher/decide/placement/place.hpp"
#include "launcher/decide/placement/tasks.hpp"
#include "runtime/json/codec.hpp"

namespace gpulaunch {

void describe(Fields& field, OfferedGpu& gpu) {
  field("device", gpu.device);
  field("numa_node", gpu.numa_node);
  field("holders", gpu.holders);
  field("faulty", gpu.faulty);
}

void describe(Fields& field, TaskOffer& offer) {
  field("rank", offer.rank);
  field("gpus", offer.gpus);
  field("reachable", offer.reachable);
  field.ranges("cpus", offer.cpus);
  field("numa_nodes", offer.numa_nodes);
  field("findings", offer.findings);
}

TaskOffer make_offer(int rank, const Machine& machine, const PlanRequest& request,
                     const std::vector<Lease>& leases, const Environment& env) {
  TaskOffer offer{.rank = rank, .cpus = machine.allowed_cpus};
  std::set<int> nodes;
  for (const Core& core : cores_within(machine.cores, offer.cpus)) nodes.insert(core.numa_node);
  offer.numa_nodes.assign(nodes.begin(), nodes.end());
  if (is_cpu_job(machine, request, env)) return offer;

  for (const Gpu& gpu : machine.gpus) offer.reachable.push_back(gpu.pci);
  try {
    const Grant grant = read_grant(machine, env);
    for (const Device& device : usable_devices(grant, machine, request)) {
      if (std::ranges::count(offer.gpus, device, &OfferedGpu::device) > 0) continue;
      offer.gpus.push_back(
          {device, numa_node_of(machine, device),
           holders_of(machine, device, leases, request.min_free_mib),
           condition_of(*card_of(machine, device), machine) >= GpuCondition::had_errors});
    }
    offer.findings = grant.findings;
    // The tasks set the number of ranks, so only a rank's share can shrink.
    if (request.gpus_per_rank == all_gpus) {
      append(offer.findings, refuse_shrinking(grant, machine, request, env));
    }
    if (grant.slip && !has_error(offer.findings)) offer.findings.push_back(*grant.slip);
  } catch (const Refusal& refusal) {
    offer.findings = refusal.findings();
  }
  return offer;
}

}  // namespace gpulaunch
