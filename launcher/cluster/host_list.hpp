#pragma once

// Lists of hosts, as people and schedulers write them.

#include <string>
#include <string_view>
#include <vector>

#include "launcher/cluster/cluster_request.hpp"

namespace gpulaunch {

/// Reads "a,b", "a:4 b:4" and Slurm's "gpu[01-03,7]". A repeated host has a slot for each mention.
/// Throws Failure with the cause.
std::vector<HostSlots> parse_hosts(std::string_view text);

/// Reads a host file of Open MPI or DeepSpeed ("a slots=4"), MPICH ("a:4") or PBS (a line for each
/// slot). Throws Failure with the line and the cause.
std::vector<HostSlots> parse_hostfile(std::string_view text);

/// "a, b and c"; or the first few, "and 12 more".
std::string name_hosts(const std::vector<std::string>& hosts);

}  // namespace gpulaunch
