#include "launcher/cluster/outer_launcher.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "launcher/cluster/host_list.hpp"
#include "launcher/model/finding.hpp"
#include "runtime/base/error.hpp"
#include "runtime/base/files.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

constexpr int most_tasks = 1 << 20;

// Lists of variables are separated by spaces.
struct Convention {
  Launcher launcher;
  std::string_view name;
  std::string_view rank;
  std::string_view local_rank;
  std::string_view sizes;  // The first that is set counts.
  std::string_view local_size;
  std::string_view job_ids;  // Together they name the job.
};

// The innermost launcher first: under mpirun in a Slurm job, Slurm's variables describe its
// daemons.
constexpr std::array conventions{
    Convention{Launcher::open_mpi, "Open MPI", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK",
               "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE",
               "PMIX_NAMESPACE OMPI_MCA_ess_base_jobid OMPI_MCA_orte_precondition_transports"},
    Convention{Launcher::mvapich, "MVAPICH", "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_LOCAL_RANK",
               "MV2_COMM_WORLD_SIZE PMI_SIZE", "MV2_COMM_WORLD_LOCAL_SIZE",
               "MPIRUN_ID MPISPAWN_MPIRUN_ID MPISPAWN_MPIRUN_HOST"},
    Convention{Launcher::hydra, "Hydra", "PMI_RANK", "MPI_LOCALRANKID", "PMI_SIZE",
               "MPI_LOCALNRANKS", "I_MPI_HYDRA_UUID"},
    Convention{Launcher::pals, "PALS", "PALS_RANKID", "PALS_LOCAL_RANKID",
               "PALS_WORLD_SIZE PMI_SIZE", "PALS_LOCAL_SIZE", "PALS_APID"},
    Convention{Launcher::jsrun, "jsrun", "JSM_NAMESPACE_RANK", "JSM_NAMESPACE_LOCAL_RANK",
               "JSM_NAMESPACE_SIZE", "JSM_NAMESPACE_LOCAL_SIZE", "LSB_JOBID PMIX_NAMESPACE"},
    Convention{Launcher::flux, "Flux", "FLUX_TASK_RANK", "FLUX_TASK_LOCAL_ID", "FLUX_JOB_SIZE", "",
               "FLUX_JOB_ID FLUX_KVS_NAMESPACE"},
    Convention{Launcher::srun, "srun", "SLURM_PROCID", "SLURM_LOCALID",
               "SLURM_STEP_NUM_TASKS SLURM_NTASKS", "",
               "SLURM_CLUSTER_NAME SLURM_JOB_ID SLURM_STEP_ID SLURM_RESTART_COUNT"},
};

std::optional<int> number_in(const Environment& env, std::string_view names) {
  for (const std::string_view name : split_words(names)) {
    if (const auto value = lookup(env, name)) return parse_integer<int>(*value);
  }
  return std::nullopt;
}

// An srun that is typed in the shell of `srun --pty` hands that shell's variables on to its own
// tasks. Those read from no terminal.
bool is_in_interactive_shell(const Environment& env) {
  if (!env.contains("SLURM_PTY_PORT")) return false;
  const auto task = number_in(env, "SLURM_TASK_PID");
  if (!task) return true;
  if (*task == ::getpid()) return false;
  const std::string process = fmt::format("/proc/{}", *task);
  if (!path_exists(process)) return ::isatty(STDIN_FILENO) != 0;  // In a container.
  return real_path(process + "/fd/0").value_or("").starts_with("/dev/pts/");
}

// The batch, extern and interactive steps have numbers that are negative or near 2^32.
bool is_srun_step(const Environment& env) {
  return number_in(env, "SLURM_STEP_ID SLURM_STEPID").value_or(-1) >= 0 &&
         !is_in_interactive_shell(env);
}

bool applies(const Convention& convention, const Environment& env) {
  if (!env.contains(convention.rank)) return false;
  if (convention.launcher == Launcher::srun) return is_srun_step(env);
  // srun --mpi=pmi2, Flux and PALS set PMI_RANK too.
  return convention.launcher != Launcher::hydra || env.contains(convention.local_rank);
}

/// "4(x2),3" is 4, 4, 3.
std::vector<int> slurm_tasks_per_node(const Environment& env, std::string_view variable) {
  std::vector<int> counts;
  const std::string text = lookup(env, variable).value_or("");
  for (const std::string_view entry : split(text, ',')) {
    const size_t mark = entry.find("(x");
    const auto count = parse_integer<uint16_t>(entry.substr(0, mark));
    const auto repeats =
        mark == std::string_view::npos
            ? uint16_t{1}
            : parse_integer<uint16_t>(entry.substr(mark + 2, entry.size() - mark - 3));
    if (!count || !repeats) return {};
    counts.insert(counts.end(), *repeats, *count);
  }
  return counts;
}

/// The sum of a list such as "2" or "a100:2,v100:1", over the entries with one of these beginnings.
int sum_counts(const Environment& env, std::string_view variable,
               std::initializer_list<std::string_view> beginnings = {""}) {
  int sum = 0;
  const std::string list = lookup(env, variable).value_or("");
  for (const std::string_view entry : split(list, ',')) {
    if (std::ranges::none_of(beginnings, [&](auto start) { return entry.starts_with(start); }))
      continue;
    const int count = parse_integer<int>(entry.substr(entry.find_last_of(":=") + 1)).value_or(0);
    sum = std::min(sum + std::clamp(count, 0, most_tasks), most_tasks);
  }
  return sum;
}

std::vector<int> slurm_gpus_of_tasks(const Environment& env) {
  int each = sum_counts(env, "SLURM_GPUS_PER_TASK");
  // From 23.11 Slurm sets only this one. The spellings are those of 23.02, 23.11 and 24.05.
  if (each == 0)
    each = sum_counts(env, "SLURM_TRES_PER_TASK", {"gres:gpu:", "gres/gpu:", "gres/gpu="});
  if (each == 0 || each > UINT8_MAX) return {};
  std::vector<int> gpus = slurm_tasks_per_node(env, "SLURM_TASKS_PER_NODE");
  for (int& count : gpus) count *= each;
  return gpus;
}

int slurm_gpus_in_all(const Environment& env) {
  if (const int gpus = sum_counts(env, "SLURM_GPUS"); gpus > 0) return gpus;
  // -n with --ntasks-per-gpu asks for GPUs too, and a step inherits none of those.
  const int tasks_each = sum_counts(env, "SLURM_NTASKS_PER_GPU");
  if (tasks_each == 0 || env.contains("SLURM_GPUS_PER_NODE")) return 0;
  return sum_counts(env, "SLURM_NTASKS") / tasks_each;
}

std::vector<std::string> host_names(const std::string& list, bool is_file = false) {
  std::vector<std::string> names;
  try {
    for (const HostSlots& host : is_file ? parse_hostfile(list) : parse_hosts(list)) {
      names.push_back(host.name);
    }
  } catch (const Failure&) {
    return {};
  }
  return names;
}

void add_layout(OuterTask& task, const Environment& env) {
  if (task.launcher == Launcher::flux && number_in(env, "FLUX_JOB_NNODES") == 1) {
    task.local_size = task.size;
  }
  if (task.launcher != Launcher::srun) return;
  const std::vector<int> counts = slurm_tasks_per_node(env, "SLURM_STEP_TASKS_PER_NODE");
  const int node = number_in(env, "SLURM_NODEID").value_or(-1);
  const auto nodes = number_in(env, "SLURM_STEP_NUM_NODES SLURM_NNODES");
  if (node >= 0 && node < std::ssize(counts)) {
    task.local_size = counts[static_cast<size_t>(node)];
  } else if (nodes == 1) {
    task.local_size = task.size;
  }
  task.hosts = host_names(lookup(env, "SLURM_STEP_NODELIST").value_or(""));
}

[[noreturn]] void reject_variables(const Convention& convention, const Environment& env) {
  Finding finding{
      .id = "outer-launcher-unclear",
      .summary =
          fmt::format("{}'s variables do not say which task of how many this is", convention.name),
      .fix = fmt::format("if they are left over from another job: unset {}; else set {} to the "
                         "number of tasks",
                         convention.rank, split_words(convention.sizes).front())};
  for (const std::string_view name : {convention.rank, split_words(convention.sizes).front()}) {
    const auto value = lookup(env, name);
    finding.evidence.push_back(fmt::format("{}{}", name, value ? '=' + *value : " is not set"));
  }
  throw Refusal(finding);
}

OuterTask read_task(const Convention& convention, const Environment& env) {
  OuterTask task{.launcher = convention.launcher,
                 .name = std::string(convention.name),
                 .rank_variable = std::string(convention.rank),
                 .rank = number_in(env, convention.rank).value_or(-1),
                 .size = number_in(env, convention.sizes).value_or(0),
                 .local_rank = number_in(env, convention.local_rank).value_or(0),
                 .local_size = number_in(env, convention.local_size)};
  if (task.rank < 0 || task.rank >= task.size || task.size > most_tasks) {
    reject_variables(convention, env);
  }
  for (const std::string_view name : split_words(convention.job_ids)) {
    if (const auto value = lookup(env, name)) task.job_id += *value + ' ';
  }
  add_layout(task, env);
  return task;
}

// In a heterogeneous job salloc sets only NAME_HET_GROUP_N, and sbatch few plain names. A step goes
// to the first component.
Environment with_first_component(const Environment& env) {
  constexpr std::string_view suffix = "_HET_GROUP_0";
  Environment plain = env;
  for (const auto& [name, value] : env) {
    if (name.ends_with(suffix))
      plain.try_emplace(name.substr(0, name.size() - suffix.size()), value);
  }
  return plain;
}

Allocation allocation_of(Scheduler scheduler, const std::vector<std::string>& hosts) {
  return {
      .scheduler = scheduler, .nodes = std::max(static_cast<int>(hosts.size()), 1), .hosts = hosts};
}

}  // namespace

std::optional<OuterTask> find_outer_task(const Environment& env) {
  if (env.contains("GPULAUNCH_RANK")) return std::nullopt;
  for (const Convention& convention : conventions) {
    if (applies(convention, env)) return read_task(convention, env);
  }
  return std::nullopt;
}

std::optional<int> find_task_among(int tasks, const Environment& env) {
  try {
    const auto task = find_outer_task(env);
    return task && task->size == tasks ? std::optional(task->rank) : std::nullopt;
  } catch (const Refusal&) {
    return std::nullopt;
  }
}

std::optional<Allocation> find_allocation(const Environment& env, const std::string& hostname) {
  if (env.contains("GPULAUNCH_RANK")) return std::nullopt;
  if (env.contains("SLURM_JOB_ID")) {
    const Environment job = with_first_component(env);
    const auto names = host_names(lookup(job, "SLURM_JOB_NODELIST").value_or(""));
    const bool listed = std::ranges::any_of(names, [&](const std::string& name) {
      return short_host_name(name) == short_host_name(hostname);
    });
    const int job_nodes = number_in(job, "SLURM_JOB_NUM_NODES SLURM_NNODES").value_or(1);
    return Allocation{Scheduler::slurm,
                      std::max(job_nodes, 1),
                      listed || names.empty() || env.contains("SLURMD_NODENAME"),
                      slurm_gpus_of_tasks(job),
                      slurm_gpus_in_all(job),
                      names};
  }
  if (const auto path = lookup(env, "PBS_NODEFILE")) {
    return allocation_of(Scheduler::pbs, host_names(read_file(*path).value_or(""), true));
  }
  if (const auto pairs = lookup(env, "LSB_MCPU_HOSTS")) {  // "a 4 b 4"
    const auto words = split_words(*pairs);
    std::vector<std::string> hosts;
    for (size_t i = 0; i + 1 < words.size(); i += 2) hosts.emplace_back(words[i]);
    return allocation_of(Scheduler::lsf, hosts);
  }
  return std::nullopt;
}

}  // namespace gpulaunch
