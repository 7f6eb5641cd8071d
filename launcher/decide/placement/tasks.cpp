#include "launcher/decide/placement/tasks.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>
#include <set>

#include "launcher/decide/placement/arrange.hpp"
#include "launcher/decide/placement/mask_advice.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

/// The words of the launcher that started the tasks.
struct Flags {
  std::string tasks_per_node;  // The number follows.
  std::string no_binding;
};

/// For fewer tasks. mpirun's -n, which nearly every line has, outweighs a count for each node.
std::string fewer_tasks(const Flags& flags, size_t tasks, bool several_nodes) {
  const std::string launcher(split_words(flags.tasks_per_node).front());
  if (!launcher.starts_with("mpi")) return flags.tasks_per_node + std::to_string(tasks);
  if (!several_nodes) return fmt::format("{} -n {}", launcher, tasks);
  return fmt::format("{}{} with an -n to match", flags.tasks_per_node, tasks);
}

Flags flags_for(const Environment& env) {
  // MPI's variables come first: under mpirun, Slurm's describe the daemon that it started.
  if (env.contains("OMPI_COMM_WORLD_RANK")) return {"mpirun -N ", "mpirun --bind-to none"};
  if (env.contains("MPI_LOCALRANKID")) return {"mpirun -ppn ", "mpirun -bind-to none"};
  if (env.contains("MV2_COMM_WORLD_RANK")) return {"mpirun -ppn ", "MV2_ENABLE_AFFINITY=0"};
  if (env.contains("PALS_RANKID")) return {"mpiexec --ppn ", "mpiexec --cpu-bind none"};
  if (env.contains("FLUX_TASK_RANK")) {
    return {"flux run --tasks-per-node=", "flux run -o cpu-affinity=off"};
  }
  if (env.contains("JSM_NAMESPACE_RANK")) return {"jsrun --rs_per_host ", "jsrun --bind none"};
  return {"srun --ntasks-per-node=", "srun --cpu-bind=none"};
}

size_t count_offered(const std::vector<TaskOffer>& offers) {
  std::set<std::string> uuids;
  for (const TaskOffer& offer : offers) {
    for (const OfferedGpu& gpu : offer.gpus) uuids.insert(gpu.device.uuid);
  }
  return uuids.size();
}

bool is_near(const TaskOffer& task, const OfferedGpu& gpu) {
  return std::ranges::count(task.numa_nodes, gpu.numa_node) > 0;
}

Findings hidden_peers(const Plan& plan, const std::vector<TaskOffer>& offers) {
  const std::vector<Device> job = devices_of(plan);
  std::vector<int> confined;
  for (const TaskOffer& offer : offers) {
    const auto in_reach = [&](const Device& gpu) {
      return std::ranges::count(offer.reachable, gpu.pci) > 0;
    };
    if (!std::ranges::all_of(job, in_reach)) confined.push_back(offer.rank);
  }
  if (confined.empty()) return {};
  return {
      {.id = "peers-hidden",
       .severity = Severity::warning,
       .summary = fmt::format("{} on {} cannot open the other ranks' GPUs", name_ranks(confined),
                              plan.ranks.front().host),
       .evidence = {"the GPUs are distinct, but a cgroup hides them even from NVML, so NCCL has no "
                    "NVLink or P2P"},
       .fix = fmt::format("ask Slurm for --gpus-per-node={} in place of --gpus-per-task, or, from "
                          "Slurm 23.11, srun --gres-flags=allow-task-sharing",
                          job.size()),
       .ranks = confined}};
}

Findings far_cpus(const Plan& plan, const std::vector<TaskOffer>& offers, const Machine& machine,
                  const Environment& env) {
  const std::vector<int> nodes = numa_nodes(machine);
  Finding finding{.id = "cpus-far-from-gpu", .severity = Severity::warning};
  std::vector<int> ranks;
  for (size_t i = 0; i < offers.size(); ++i) {
    const TaskOffer& offer = offers[i];
    const auto gpu = std::ranges::find(offer.gpus, plan.ranks[i].gpus.front(), &OfferedGpu::device);
    const bool is_known =
        !offer.numa_nodes.empty() && std::ranges::count(nodes, gpu->numa_node) > 0;
    if (!is_known || is_near(offer, *gpu)) continue;
    ranks.push_back(offer.rank);
    finding.evidence.push_back(
        fmt::format("rank {} has CPUs {} on NUMA node {}; its {} is on node {}", offer.rank,
                    format_ranges(offer.cpus), format_ranges(offer.numa_nodes),
                    name_device(gpu->device), gpu->numa_node));
  }
  if (ranks.empty()) return {};
  finding.ranks = ranks;
  finding.summary =
      fmt::format("{} on {}: pinned to CPUs far from the GPU", name_ranks(ranks), machine.hostname);
  finding.fix = flags_for(env).no_binding + ", so that gpulaunch binds each rank near its GPU";
  return {finding};
}

/// `ranks` have only `gpu`, or nothing else that is not taken.
Finding tasks_share_gpu(const std::vector<int>& ranks, const Device& gpu, const std::string& host,
                        const std::vector<TaskOffer>& offers, size_t gpus_each, bool several_nodes,
                        const Environment& env) {
  const size_t offered = count_offered(offers);
  const size_t needed = offers.size() * gpus_each;
  std::vector<std::string> fixes;
  if (offered >= gpus_each && offered < needed) {
    fixes.push_back(fewer_tasks(flags_for(env), offered / gpus_each, several_nodes));
  }
  if (env.contains("SLURM_JOB_ID")) {
    fixes.push_back(fmt::format("ask Slurm for --gpus-per-node={}", needed));
  } else if (offered >= needed) {
    fixes.emplace_back("give the tasks one CUDA_VISIBLE_DEVICES, or each a different one");
  }
  fixes.emplace_back("gpulaunch --oversubscribe to share GPUs");
  return {.id = "duplicate-gpu",
          .summary = fmt::format("{} on {} would share {}", name_ranks(ranks), host, gpu.uuid),
          .evidence = {fmt::format("{} there can use {} in all", count_of(offers.size(), "task"),
                                   count_of(offered, "GPU"))},
          .fix = join(fixes, ", or "),
          .gpus = std::vector{gpu.uuid},
          .hosts = std::vector{host},
          .ranks = ranks};
}

/// Warnings about a finished plan, whose ranks are in the order of `offers`.
Findings judge_task_layout(const Plan& plan, const std::vector<TaskOffer>& offers,
                           const Machine& machine, const Environment& env) {
  Findings findings = hidden_peers(plan, offers);
  append(findings, far_cpus(plan, offers, machine, env));
  const size_t used = devices_of(plan).size();
  const size_t granted = count_offered(offers);
  if (used < granted && scheduler_request(used, env)) {
    const size_t tasks = granted / plan.ranks.front().gpus.size();
    findings.push_back(unused_gpus(used, granted,
                                   fmt::format("{}{}, or {}", flags_for(env).tasks_per_node, tasks,
                                               *scheduler_request(used, env))));
  }
  return findings;
}

/// Gives GPUs to tasks, no GPU to two: a bipartite matching, by augmenting paths. A task that has
/// one choice gets it even if another was there first.
class Matching {
 public:
  using Filter = std::function<bool(const TaskOffer&, const OfferedGpu&)>;

  explicit Matching(const std::vector<TaskOffer>& tasks) : tasks_(tasks) {}

  /// Brings each task as close to its number of GPUs as those that pass `allowed` can.
  void fill(const std::vector<size_t>& wanted, const Filter& allowed) {
    for (size_t task = 0; task < tasks_.size(); ++task) {
      for (size_t held = gpus_of(task).size(); held < wanted[task]; ++held) {
        std::set<std::string> tried;
        if (!add_one(task, allowed, tried)) break;
      }
    }
  }

  [[nodiscard]] std::vector<Device> gpus_of(size_t task) const {
    std::vector<Device> gpus;
    for (const OfferedGpu& gpu : tasks_[task].gpus) {
      if (owner(gpu.device) == task) gpus.push_back(gpu.device);
    }
    return gpus;
  }

  [[nodiscard]] std::optional<size_t> owner(const Device& gpu) const {
    const auto found = owners_.find(gpu.uuid);
    return found == owners_.end() ? std::nullopt : std::optional(found->second);
  }

  [[nodiscard]] size_t size() const { return owners_.size(); }

 private:
  bool add_one(size_t task, const Filter& allowed, std::set<std::string>& tried) {
    for (const bool displace : {false, true}) {
      for (const OfferedGpu& gpu : tasks_[task].gpus) {
        const auto holder = owner(gpu.device);
        if (!allowed(tasks_[task], gpu) || holder == task || holder.has_value() != displace)
          continue;
        if (!tried.insert(gpu.device.uuid).second) continue;
        if (holder && !add_one(*holder, allowed, tried)) continue;
        owners_[gpu.device.uuid] = task;
        return true;
      }
    }
    return false;
  }

  const std::vector<TaskOffer>& tasks_;
  std::map<std::string, size_t> owners_;
};

/// How many GPUs each task gets. Tasks that the scheduler bound to GPUs of their own keep them all.
std::vector<size_t> count_wanted(const std::vector<TaskOffer>& offers, const PlanRequest& request) {
  std::set<std::string> seen;
  bool bound = offers.size() > 1 && request.gpus_per_rank == 1;
  for (const TaskOffer& offer : offers) {
    for (const OfferedGpu& gpu : offer.gpus) bound &= seen.insert(gpu.device.uuid).second;
  }
  std::vector<size_t> wanted;
  for (const TaskOffer& offer : offers) {
    const bool all = bound || request.gpus_per_rank == all_gpus;
    wanted.push_back(all ? offer.gpus.size() : static_cast<size_t>(request.gpus_per_rank));
    if (offer.gpus.size() >= std::max<size_t>(wanted.back(), 1)) continue;
    throw Refusal(Finding{
        .id = "too-few-gpus",
        .summary = fmt::format("rank {} needs {}, but its task can use {}", offer.rank,
                               count_of(wanted.back(), "GPU"), offer.gpus.size()),
        .fix = fmt::format("--gpus-per-rank {}, or give each task more", offer.gpus.size())});
  }
  return wanted;
}

/// Throws if the task that went short could have had a GPU, but for its being busy.
void reject_if_busy(const TaskOffer& task, const Matching& matching, const std::string& host) {
  Finding finding{
      .id = "gpus-busy",
      .summary = fmt::format("no free GPU is left for rank {} on {}", task.rank, host),
      .fix = "start fewer tasks there, or add --wait or --allow-busy to gpulaunch's options",
      .ranks = std::vector{task.rank}};
  for (const OfferedGpu& gpu : task.gpus) {
    if (matching.owner(gpu.device)) continue;
    for (const std::string& holder : gpu.holders) {
      finding.evidence.push_back(fmt::format("{}: {}", name_device(gpu.device), holder));
    }
  }
  if (!finding.evidence.empty()) throw Refusal(std::move(finding));
}

/// Hands out the idle GPUs that are `fit`.
void fill_nearest_first(Matching& matching, const std::vector<size_t>& wanted,
                        const std::function<bool(const OfferedGpu&)>& fit) {
  for (const bool only_near : {true, false}) {
    matching.fill(wanted, [&](const TaskOffer& task, const OfferedGpu& gpu) {
      return gpu.holders.empty() && fit(gpu) && (!only_near || is_near(task, gpu));
    });
  }
}

Matching match_gpus(const std::vector<TaskOffer>& offers, const std::vector<size_t>& wanted,
                    const PlanRequest& request) {
  if (!request.gpu_ids) {  // Those are in rank order, near or not.
    Matching sound(offers);
    fill_nearest_first(sound, wanted, [](const OfferedGpu& gpu) { return !gpu.faulty; });
    if (sound.size() == std::accumulate(wanted.begin(), wanted.end(), size_t{0})) return sound;
  }
  Matching matching(offers);
  if (!request.gpu_ids) fill_nearest_first(matching, wanted, [](const auto&) { return true; });
  matching.fill(wanted, [&](const auto&, const OfferedGpu& gpu) {
    return gpu.holders.empty() || request.allow_busy;
  });
  return matching;
}

void assign_gpus(Plan& plan, const std::vector<TaskOffer>& offers, const PlanRequest& request,
                 const Environment& env) {
  const std::vector<size_t> wanted = count_wanted(offers, request);
  const Matching matching = match_gpus(offers, wanted, request);

  std::map<std::string, int> sharers;
  for (size_t task = 0; task < offers.size(); ++task) {
    std::vector<Device>& gpus = plan.ranks[task].gpus;
    gpus = matching.gpus_of(task);
    while (gpus.size() < wanted[task]) {
      const Device* least_shared = nullptr;
      for (const OfferedGpu& gpu : offers[task].gpus) {
        if (!matching.owner(gpu.device) || std::ranges::count(gpus, gpu.device) > 0) {
          continue;
        }
        if (least_shared == nullptr || sharers[gpu.device.uuid] < sharers[least_shared->uuid]) {
          least_shared = &gpu.device;
        }
      }
      const std::string& host = plan.ranks[task].host;
      if (least_shared == nullptr || !request.oversubscribe) {
        reject_if_busy(offers[task], matching, host);
        if (least_shared == nullptr) break;
        const int other = offers[*matching.owner(*least_shared)].rank;
        throw Refusal(tasks_share_gpu({other, offers[task].rank}, *least_shared, host, offers,
                                      wanted[task], request.several_nodes, env));
      }
      ++sharers[least_shared->uuid];
      gpus.push_back(*least_shared);
    }
  }
}

/// Tasks that are pinned apart keep their CPUs. Those that have one set between them divide it.
void assign_cpus(Plan& plan, const std::vector<TaskOffer>& offers, const Machine& machine,
                 Binding binding) {
  const auto count_alike = [&](const TaskOffer& task) {
    return static_cast<size_t>(std::ranges::count(offers, task.cpus, &TaskOffer::cpus));
  };
  if (count_alike(offers.front()) == offers.size()) {
    const size_t each = std::max<size_t>(plan.ranks.front().gpus.size(), 1);
    arrange_cpus(plan, machine, offers.front().cpus, binding, offers.front().gpus.size() / each);
    return;
  }
  for (size_t task = 0; task < offers.size(); ++task) {
    const size_t cores = cores_within(machine.cores, offers[task].cpus).size();
    plan.ranks[task].cpus = offers[task].cpus;
    plan.ranks[task].threads = std::max(1, static_cast<int>(cores / count_alike(offers[task])));
  }
}

/// Tasks mostly fail alike, and one cause gives one finding.
Findings distinct_findings(const std::vector<TaskOffer>& offers) {
  Findings findings;
  std::set<std::pair<FindingId, bool>> ids;
  for (const TaskOffer& offer : offers) {
    for (const Finding& finding : offer.findings) {
      if (ids.emplace(finding.id, finding.severity == Severity::error).second)
        findings.push_back(finding);
    }
  }
  return findings;
}

}  // namespace

Plan place_tasks(const std::vector<TaskOffer>& offers, const Machine& machine,
                 const PlanRequest& request, const Environment& env) {
  Plan plan = blank_plan(machine, request, offers.size());
  plan.findings = distinct_findings(offers);
  if (has_error(plan.findings)) plan.ranks.clear();
  if (plan.ranks.empty()) return plan;

  std::vector<std::vector<Device>> in_reach(offers.size());
  for (size_t task = 0; task < offers.size(); ++task) {
    plan.ranks[task].rank = offers[task].rank;
    for (const OfferedGpu& gpu : offers[task].gpus) in_reach[task].push_back(gpu.device);
  }
  if (std::ranges::any_of(in_reach, [](const auto& gpus) { return !gpus.empty(); })) {
    try {
      assign_gpus(plan, offers, request, env);
    } catch (const Refusal& refusal) {
      append(plan.findings, refusal.findings());
      const auto is_gone = [](const Gpu& gpu) { return gpu.lost.has_value(); };
      const size_t with_lost = count_offered(offers) + std::ranges::count_if(machine.gpus, is_gone);
      if (plan.findings.back().id == "duplicate-gpu" && count_offered(offers) < offers.size() &&
          with_lost >= offers.size())
        plan.findings.back().caused_by = FindingId("gpu-lost");
      plan.ranks.clear();
      return plan;
    }
    arrange_gpus(plan, machine, request, in_reach);
    append(plan.findings, judge_task_layout(plan, offers, machine, env));
  }
  assign_cpus(plan, offers, machine, request.bind);
  return plan;
}

}  // namespace gpulaunch
