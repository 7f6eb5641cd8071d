#pragma once

// What started this process, as its environment tells. PMI and PMIx are never asked: a wrapper that
// uses them breaks the MPI program that it goes on to start.

#include <optional>
#include <string>
#include <vector>

#include "runtime/base/environment.hpp"

namespace gpulaunch {

enum class Launcher { open_mpi, mvapich, hydra, pals, jsrun, flux, srun };

/// One of the tasks that another launcher has started.
struct OuterTask {
  Launcher launcher{};
  std::string name;           // "Open MPI"
  std::string rank_variable;  // "OMPI_COMM_WORLD_RANK"
  int rank = 0;
  int size = 1;
  int local_rank = 0;
  std::optional<int> local_size;   // Tasks on this node.
  std::string job_id;              // Empty if the environment has none.
  std::vector<std::string> hosts;  // The nodes of the job, if the launcher tells.
};

/// Nothing in an sbatch script, a shell of salloc or srun --pty, or a rank of gpulaunch. Throws
/// Refusal if the launcher's variables contradict each other.
std::optional<OuterTask> find_outer_task(const Environment& env);

/// This task's number, if it is one of exactly so many. Variables that make no sense are passed
/// over.
std::optional<int> find_task_among(int tasks, const Environment& env);

enum class Scheduler { slurm, pbs, lsf };

/// The nodes of the batch job that this process is in.
struct Allocation {
  Scheduler scheduler{};
  int nodes = 1;
  bool includes_this_node = true;  // Not so in the shell that salloc opens on a login node.
  /// For each node, in a job of --gpus-per-task: there Slurm gives a step only its tasks' GPUs.
  std::vector<int> gpus_of_tasks;
  int gpus_in_all = 0;  // Where the job was asked for by that number.
  std::vector<std::string> hosts;
};

/// Reads PBS's node file, if the environment names one.
std::optional<Allocation> find_allocation(const Environment& env, const std::string& hostname);

}  // namespace gpulaunch
