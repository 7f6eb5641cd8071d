#pragma once

// Beyond one node, and for a program that calls MPI_Init, srun or mpirun starts the processes. Each
// is gpulaunch again, with the same command line.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "launcher/cluster/cluster_request.hpp"
#include "launcher/cluster/outer_launcher.hpp"
#include "launcher/model/program.hpp"

namespace gpulaunch {

struct HandOverInput {
  const ClusterRequest& request;
  const Environment& env;
  std::optional<int> ranks;      // -n
  std::vector<HostSlots> hosts;  // Of --hosts or --hostfile.
  std::optional<Allocation> allocation;
  std::optional<MpiUse> mpi;
  std::string own_path;
  std::vector<std::string> command_line;  // All that followed "gpulaunch".
  bool is_root = false;
  bool follows_step = false;  // One with a dead node lasts until Slurm notices.
  /// How many ranks this node would run. It loads the driver, so it is called only if need be.
  std::function<int()> count_local_ranks;
  /// The path of a program on PATH, and that path with its links resolved.
  std::function<std::optional<std::pair<std::string, std::string>>(const std::string&)> find;
};

struct HandOver {
  std::vector<std::string> argv;  // The first is a path.
  Environment env;
};

/// The names in --hosts, or else in the allocation.
std::vector<std::string> hosts_at_hand(const HandOverInput& input);
bool is_excluded(const ClusterRequest& request, const std::string& host);

/// For a gpulaunch that is no task of a job. Nothing if it is to run the ranks itself. Throws
/// Refusal.
std::optional<HandOver> plan_hand_over(const HandOverInput& input);

}  // namespace gpulaunch
