#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/duration.hpp"

namespace gpulaunch {

struct Endpoint {
  std::string host;  // A name or an address, without brackets.
  int port = 0;
};

struct HostSlots {
  std::string name;
  std::optional<int> slots;
  bool operator==(const HostSlots&) const = default;
};

/// What a command line says about the job's nodes.
struct ClusterRequest {
  bool standalone = false;  // Whatever started it, this gpulaunch is a whole job.
  std::optional<int> ranks_per_node;
  std::optional<int> nodes;        // With the spares; of a range, its MAX.
  std::optional<int> least_nodes;  // The MIN of a range.
  int spare_nodes = 0;
  std::vector<std::string> excluded_hosts;
  std::optional<int> node_rank;
  bool any_node_rank = false;  // node_rank is a wish: if it is taken, a free one is given.
  std::optional<Endpoint> rendezvous;
  std::string job_name;      // Nodes that give another are not let in at the rendezvous.
  bool without_mpi = false;  // The ranks need no mpirun, whatever the program imports.
  std::optional<std::string> hosts;
  std::optional<std::string> hostfile;
  std::vector<std::string> exports;               // -x: NAME, or NAME=VALUE.
  std::optional<Duration> join_timeout;           // For every agent to arrive.
  std::optional<Duration> link_timeout;           // For a node that has fallen silent.
  Duration last_call = std::chrono::seconds(30);  // For more nodes, once enough have come.

  /// Whether the job can go on without one of its nodes.
  [[nodiscard]] bool is_elastic() const { return least_nodes || spare_nodes > 0; }
};

inline constexpr int default_rendezvous_port = 29400;
inline constexpr Duration default_join_timeout = std::chrono::minutes(5);
inline constexpr Duration default_link_timeout = std::chrono::seconds(20);

/// Reads "4" or "2:4" as `nodes` and `least_nodes`. Throws Failure with what it must be.
void read_node_range(std::string_view text, ClusterRequest& request);

/// Reads "a:29400", "a", "[::1]:29400" and "tcp://a:29400". Throws Failure with what it must be.
Endpoint parse_endpoint(std::string_view text);
std::string format_endpoint(const Endpoint& endpoint);

}  // namespace gpulaunch
