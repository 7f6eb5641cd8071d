#pragma once

// Placement where mpirun or srun has started one agent for each rank. Each task makes an offer,
// the offers of a host are gathered, and every task there derives the same placement from them.

#include <string>
#include <vector>

#include "launcher/model/lease.hpp"
#include "launcher/model/plan.hpp"

namespace gpulaunch {

struct OfferedGpu {
  Device device;
  int numa_node = -1;                // -1 if it is not known.
  std::vector<std::string> holders;  // Why it is busy, a line each.
  bool faulty = false;
  bool operator==(const OfferedGpu&) const = default;
};

/// What one task may use. Tasks can differ in their masks, their cgroups and their CPUs.
struct TaskOffer {
  int rank = 0;
  std::vector<OfferedGpu> gpus;
  std::vector<std::string> reachable;  // The PCI addresses of the GPUs that its NVML lists.
  CpuSet cpus;
  std::vector<int> numa_nodes;  // Of those CPUs.
  Findings findings;            // With an error, the task cannot run.
};

void describe(Fields& field, OfferedGpu& gpu);
void describe(Fields& field, TaskOffer& offer);

TaskOffer make_offer(int rank, const Machine& machine, const PlanRequest& request,
                     const std::vector<Lease>& leases, const Environment& env);

/// The plan for every task of one host, in the order of `offers`, which is that of their local
/// ranks. A task keeps its own entry of `ranks` and drops the rest. The findings, which include
/// those of the offers, are the same in each task. `env` tells which launcher's flags to suggest.
Plan place_tasks(const std::vector<TaskOffer>& offers, const Machine& machine,
                 const PlanRequest& request, const Environment& env);

}  // namespace gpulaunch
