#include "launcher/cluster/hand_over.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "launcher/cluster/host_list.hpp"
#include "launcher/cluster/role.hpp"
#include "launcher/model/finding.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

/// The tasks that an outer launcher is to start.
struct TaskLayout {
  int nodes = 1;
  int tasks = 1;
  bool task_is_rank = false;  // Else there is one on each node, and it starts that node's ranks.
  bool leaves_this_node = false;
  std::vector<HostSlots> hosts;  // With the tasks of each. Empty where the scheduler knows them.

  [[nodiscard]] int most_on_a_node() const { return (tasks + nodes - 1) / nodes; }
};

/// Those of the listed or granted hosts that --exclude names, as the list spells them.
std::vector<std::string> hosts_excluded(const HandOverInput& input) {
  std::vector<std::string> hosts = hosts_at_hand(input);
  std::erase_if(hosts, [&](const std::string& host) { return !is_excluded(input.request, host); });
  return hosts;
}

int count_available(const HandOverInput& input) {
  int nodes = input.allocation ? input.allocation->nodes : 1;
  if (!input.hosts.empty()) nodes = static_cast<int>(input.hosts.size());
  return nodes - static_cast<int>(hosts_excluded(input).size());
}

void reject_missing_nodes(const HandOverInput& input, int wanted) {
  const auto available = static_cast<size_t>(count_available(input));
  if (wanted > 0 && std::cmp_less_equal(wanted, available)) return;
  if (const auto excluded = hosts_excluded(input); !excluded.empty()) {
    reject_usage(fmt::format("without {}, the job has {}", name_hosts(excluded),
                             count_of(available, "node")),
                 "ask for more nodes, or exclude fewer");
  }
  const std::string asked = fmt::format("{} nodes were asked for, but ", wanted);
  if (!input.hosts.empty()) {
    reject_usage(asked + "the list has " + count_of(available, "host"),
                 "name more hosts, or start fewer ranks");
  }
  if (input.allocation && !input.request.rendezvous) {
    reject_usage(asked + "the scheduler granted " + std::to_string(available),
                 fmt::format("ask it for {} nodes, or start fewer ranks", wanted));
  }
  reject_usage(
      asked + "nothing says which they are",
      "add --hosts a,b; or start gpulaunch on each, with --nnodes, --node-rank and --rendezvous");
}

int count_nodes(const HandOverInput& input) {
  const ClusterRequest& request = input.request;
  int nodes =
      request.nodes.value_or(std::min(count_available(input), input.ranks.value_or(INT32_MAX)));
  if (input.ranks && request.ranks_per_node) {
    nodes = request.nodes.value_or(std::max(*input.ranks / *request.ranks_per_node, 1));
    if (int64_t{nodes} * *request.ranks_per_node != *input.ranks) {
      reject_usage(
          fmt::format("-n {} is not {} with --nproc-per-node {}", *input.ranks,
                      count_of(static_cast<size_t>(nodes), "node"), *request.ranks_per_node),
          "give one of the two");
    }
  }
  if (input.ranks && *input.ranks < nodes) {
    reject_usage(fmt::format("-n {} leaves some of {} nodes without a rank", *input.ranks, nodes),
                 "-n counts the whole job; for each node: " +
                     Fix::this_command({"--nproc-per-node", std::to_string(*input.ranks)}, {"-n"}));
  }
  reject_missing_nodes(input, nodes);
  return nodes;
}

/// Fills the hosts' slots in order, as mpirun does.
void fill_slots(TaskLayout& layout, std::optional<int> ranks) {
  int slots = 0;
  for (const HostSlots& host : layout.hosts) slots += host.slots.value_or(1);
  if (ranks > slots) {
    reject_usage(
        fmt::format("-n {} is more than the hosts' {}", ranks.value_or(0),
                    count_of(static_cast<size_t>(slots), "slot")),
        "leave the slots out, or fill them: " + Fix::this_command({"-n", std::to_string(slots)}));
  }
  int left = layout.tasks = ranks.value_or(slots);
  for (HostSlots& host : layout.hosts) {
    host.slots = std::min(host.slots.value_or(1), left);
    left -= *host.slots;
  }
  std::erase_if(layout.hosts, [](const HostSlots& host) { return host.slots == 0; });
  layout.nodes = static_cast<int>(layout.hosts.size());
}

int count_ranks(const HandOverInput& input, int nodes) {
  if (input.ranks) return *input.ranks;
  return nodes *
         (input.request.ranks_per_node ? *input.request.ranks_per_node : input.count_local_ranks());
}

bool takes_own_step(const HandOverInput& input) {
  return input.allocation && input.allocation->scheduler == Scheduler::slurm &&
         input.hosts.empty() && !input.mpi;
}

/// Nothing if no outer launcher is needed. Throws Refusal.
std::optional<TaskLayout> lay_out_tasks(const HandOverInput& input) {
  TaskLayout layout{.nodes = count_nodes(input), .hosts = input.hosts};
  const bool excludes = !hosts_excluded(input).empty();
  // srun has an option for it, and mpirun needs the list of the others.
  if (excludes && layout.hosts.empty() && !takes_own_step(input)) {
    for (const std::string& host : hosts_at_hand(input)) layout.hosts.push_back({host});
  }
  std::erase_if(layout.hosts,
                [&](const HostSlots& host) { return is_excluded(input.request, host.name); });
  layout.leaves_this_node = layout.nodes > 1 || !input.hosts.empty() || excludes ||
                            (input.allocation && !input.allocation->includes_this_node);
  if (!layout.hosts.empty()) layout.hosts.resize(static_cast<size_t>(layout.nodes));

  const auto has_slots = [](const HostSlots& host) { return host.slots.has_value(); };
  if (!input.request.ranks_per_node && std::ranges::any_of(layout.hosts, has_slots)) {
    layout.task_is_rank = true;
    fill_slots(layout, input.ranks);
    return layout;
  }
  layout.task_is_rank = input.mpi.has_value();
  layout.tasks = layout.task_is_rank ? count_ranks(input, layout.nodes) : layout.nodes;
  for (int node = 0; HostSlots & host : layout.hosts) {
    host.slots = layout.tasks / layout.nodes + (node++ < layout.tasks % layout.nodes ? 1 : 0);
  }
  if (!layout.leaves_this_node && layout.tasks == 1) return std::nullopt;
  return layout;
}

using Words = std::vector<std::string>;

void add(Words& words, const Words& more) { words.insert(words.end(), more.begin(), more.end()); }

Words names_to_pass(const HandOverInput& input, const Environment& env) {
  Words names;
  for (const auto& [name, value] : env) {
    const auto is_asked = [&wanted = name](const std::string& entry) {
      return split(entry, '=').front() == wanted;
    };
    if (name == "PATH" || name == "LD_LIBRARY_PATH" || name.starts_with("NCCL_") ||
        name.starts_with("GPULAUNCH_") ||
        (name.starts_with("CUDA_") && name != "CUDA_VISIBLE_DEVICES") ||
        std::ranges::any_of(input.request.exports, is_asked)) {
      names.push_back(name);
    }
  }
  return names;
}

std::string spell_hosts(const TaskLayout& layout) {
  Words entries;
  for (const HostSlots& host : layout.hosts)
    entries.push_back(fmt::format("{}:{}", host.name, host.slots.value_or(1)));
  return join(entries, ",");
}

// gpulaunch binds each rank near its GPU, and counts GPUs where mpirun would count cores.
Words open_mpi_options(const HandOverInput& input, const TaskLayout& layout, Environment& env) {
  Words words{"-n", std::to_string(layout.tasks), "--bind-to", "none", "--oversubscribe"};
  if (input.is_root) words.emplace_back("--allow-run-as-root");
  // Open MPI 4 will not start without a remote shell, even where it needs none.
  if (!layout.leaves_this_node && !input.find("ssh") && !env.contains("OMPI_MCA_plm_rsh_agent"))
    add(words, {"--mca", "plm_rsh_agent", "/bin/false"});
  if (!layout.hosts.empty()) {
    add(words, {"--host", spell_hosts(layout), "--map-by", "slot"});
  } else if (input.allocation) {
    add(words, {"--map-by", fmt::format("ppr:{}:node", layout.most_on_a_node())});
  }
  if (!layout.leaves_this_node) return words;
  Words names = names_to_pass(input, env);
  // Open MPI 4 refuses -x beside its other way to pass variables.
  if (const auto listed = env.find("OMPI_MCA_mca_base_env_list"); listed != env.end()) {
    if (!listed->second.empty()) names.insert(names.begin(), listed->second);
    listed->second = join(names, lookup(env, listed->first + "_delimiter").value_or(";"));
  } else {
    for (const std::string& name : names) add(words, {"-x", name});
  }
  return words;
}

Words hydra_options(const HandOverInput& input, const TaskLayout& layout, const Environment& env) {
  Words words{"-n", std::to_string(layout.tasks)};
  if (!layout.hosts.empty()) {
    add(words, {"-hosts", spell_hosts(layout)});
  } else if (input.allocation) {
    add(words, {"-ppn", std::to_string(layout.most_on_a_node())});
  }
  // By default it would pass everything on, this node's mask too.
  if (layout.leaves_this_node) add(words, {"-genvlist", join(names_to_pass(input, env), ",")});
  return words;
}

// The step has one task on each node, ours or mpirun's daemon. That must get all the GPUs that the
// job has there, whatever tasks the job was asked for with. Either srun reads these variables.
void ask_for_whole_nodes(const Allocation& allocation, const TaskLayout& layout, bool own_step,
                         Environment& env) {
  for (const char* name : {"SLURM_TRES_PER_TASK", "SLURM_GPUS_PER_TASK", "SLURM_NTASKS_PER_GPU",
                           "SLURM_GPU_BIND", "SLURM_TRES_BIND"}) {
    env.erase(name);
  }
  const bool takes_all_nodes = own_step && layout.nodes == allocation.nodes;
  const int total = allocation.gpus_in_all;
  if (total > 0 && takes_all_nodes) {
    env.try_emplace("SLURM_GPUS", std::to_string(total));
  } else if (total > 0) {
    // The step would ask for them all, and they are not on fewer nodes.
    env.erase("SLURM_GPUS");
    env.try_emplace("SLURM_GPUS_PER_NODE", std::to_string(std::max(total / allocation.nodes, 1)));
  }
  const std::vector<int>& gpus = allocation.gpus_of_tasks;
  if (gpus.empty()) return;
  const auto [fewest, most] = std::ranges::minmax(gpus);
  if (fewest != most && takes_all_nodes) {
    env["SLURM_GPUS"] = std::to_string(std::accumulate(gpus.begin(), gpus.end(), 0));
  } else {
    env["SLURM_GPUS_PER_NODE"] = std::to_string(fewest);
  }
}

// Drops what would make either srun place, confine or refuse a step of one task on each node.
void forget_task_shape(Environment& env) {
  // A count of CPUs implies --exact. A list of nodes has one entry for each of the job's tasks.
  for (const char* name :
       {"SLURM_CPUS_PER_TASK", "SRUN_CPUS_PER_TASK", "SLURM_CPUS_PER_GPU", "SLURM_EXACT",
        "SLURM_HOSTFILE", "SLURM_ARBITRARY_NODELIST", "SLURM_DISTRIBUTION"}) {
    env.erase(name);
  }
  // A job that another job submitted has that one's too. With none, a step has its job's memory.
  constexpr std::array memory{"SLURM_MEM_PER_CPU", "SLURM_MEM_PER_GPU", "SLURM_MEM_PER_NODE"};
  if (std::ranges::count_if(memory, [&](const char* name) { return env.contains(name); }) > 1) {
    for (const char* name : memory) env.erase(name);
  }
}

// Programs read these too, as for their number of data loaders, so they travel under other names.
void hold_back_dropped(const Environment& before, Environment& env) {
  for (const auto& [name, value] : before) {
    if (!env.contains(name)) env[std::string(held_back_prefix) + name] = value;
  }
}

// The agents end a failed job themselves, and srun must not cut the summary off.
Words srun_options(const HandOverInput& input, const TaskLayout& layout, Environment& env) {
  Words words{fmt::format("--nodes={}", layout.nodes),
              fmt::format("--ntasks={}", layout.nodes),
              "--ntasks-per-node=1",
              "--whole",
              "--cpu-bind=none",
              "--kill-on-bad-exit=0",
              input.request.is_elastic() ? "--wait=0" : "--wait=60",
              "--export=ALL"};
  if (env.contains("SLURM_STEP_ID") || input.follows_step) words.emplace_back("--overlap");
  if (input.request.is_elastic()) words.emplace_back("--no-kill");
  if (const auto excluded = hosts_excluded(input); !excluded.empty())
    words.push_back("--exclude=" + join(excluded, ","));
  env.erase("CUDA_VISIBLE_DEVICES");
  return words;
}

struct Mpirun {
  std::string path;
  bool is_hydra = false;
};

Mpirun mpirun_of_program(const HandOverInput& input, const MpiUse& mpi, int tasks) {
  if (mpi.family != MpiFamily::unknown && !mpi.launcher.empty())
    return {mpi.launcher, mpi.family == MpiFamily::mpich};
  throw Refusal(Finding{
      .id = "mpi-needs-launcher",
      .summary = fmt::format("{}, so without its own mpirun it would be {} worlds of one",
                             mpi.evidence, tasks),
      .evidence = {mpi.library.empty() ? "which MPI it uses could not be told"
                                       : "no mpirun was found for " + mpi.library},
      .fix = fmt::format("mpirun -n {} gpulaunch {}", tasks, shell_command(input.command_line)),
      .skippable = true});
}

Mpirun any_mpirun(const HandOverInput& input) {
  std::optional<Mpirun> hydra;
  for (const char* name : {"mpirun", "mpirun.openmpi", "mpiexec"}) {
    const auto found = input.find(name);
    if (!found) continue;
    const bool is_hydra = contains(found->second, "hydra") || contains(found->second, "/intel/");
    if (!is_hydra) return {found->first};
    if (!hydra) hydra = {found->first, true};
  }
  if (hydra) return *hydra;
  throw Refusal(Finding{
      .id = "outer-launcher-missing",
      .summary = "mpirun starts the other nodes, and there is none on PATH",
      .fix =
          "install Open MPI (`conda install -c conda-forge openmpi`, or `module load openmpi`); or "
          "start each node by hand, with --nnodes, --node-rank and --rendezvous"});
}

std::string find_srun(const HandOverInput& input) {
  if (const auto found = input.find("srun")) return found->first;
  throw Refusal(Finding{
      .id = "outer-launcher-missing",
      .summary = "srun starts the nodes of this Slurm job, and there is none on PATH",
      .fix = "in a container, start it from outside: srun apptainer exec IMAGE gpulaunch ...; or "
             "add --standalone to use this node alone"});
}

}  // namespace

std::vector<std::string> hosts_at_hand(const HandOverInput& input) {
  if (input.hosts.empty() && input.allocation) return input.allocation->hosts;
  Words names;
  for (const HostSlots& host : input.hosts) names.push_back(host.name);
  return names;
}

bool is_excluded(const ClusterRequest& request, const std::string& host) {
  return std::ranges::any_of(request.excluded_hosts, [&](const std::string& name) {
    return name == host || name == short_host_name(host) || short_host_name(name) == host;
  });
}

std::optional<HandOver> plan_hand_over(const HandOverInput& input) {
  const std::optional<TaskLayout> layout = lay_out_tasks(input);
  if (!layout) return std::nullopt;
  HandOver hand_over{.env = input.env};
  Environment& env = hand_over.env;
  Words& argv = hand_over.argv;
  env[hand_over_variable] = layout->task_is_rank ? "ranks" : "nodes";
  // The new tasks are no ranks of a job that this gpulaunch may itself be a rank of.
  env.erase("GPULAUNCH_RANK");
  env.erase("SLURM_PTY_PORT");

  const bool in_slurm = input.allocation && input.allocation->scheduler == Scheduler::slurm;
  const bool own_step = takes_own_step(input);
  // Either would take the rest for a second program, and run it.
  if (std::ranges::count(input.command_line, ":") > 0) {
    reject_usage(fmt::format("{} cannot pass on an argument that is a lone ':'",
                             own_step ? "srun" : "mpirun"),
                 "put the command in a script, and run that");
  }
  if (in_slurm) {
    const Environment whole = env;
    ask_for_whole_nodes(*input.allocation, *layout, own_step, env);
    if (layout->leaves_this_node) forget_task_shape(env);
    hold_back_dropped(whole, env);
  }
  if (own_step) {
    argv = {find_srun(input)};
    add(argv, srun_options(input, *layout, env));
  } else {
    const Mpirun mpirun =
        input.mpi ? mpirun_of_program(input, *input.mpi, layout->tasks) : any_mpirun(input);
    argv = {mpirun.path};
    add(argv, mpirun.is_hydra ? hydra_options(input, *layout, env)
                              : open_mpi_options(input, *layout, env));
  }
  argv.push_back(input.own_path);
  add(argv, input.command_line);
  return hand_over;
}

}  // namespace gpulaunch
