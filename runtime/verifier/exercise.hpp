#pragma once

#include <optional>

#include "runtime/driver/nccl.hpp"
#include "runtime/verifier/group_exchange.hpp"
#include "runtime/verifier/progress.hpp"
#include "runtime/verifier/workspace.hpp"

namespace gpulaunch::verifier {

struct Exercise {
  const std::optional<Sweep>& sweep;  // With none, sizes grow for as long as they are quick.
  int sharers = 1;
  uint64_t least_bytes = 0;  // They grow to this however slow they are.
  bool is_launch = false;
  bool is_last = true;  // Of this rank's groups.
};

/// Makes the group's communicator and runs collectives on it. The samples go into the report's last
/// result. Throws CallFailure.
void exercise_group(const nccl::Api& nccl, Workspace& workspace, GroupExchange& exchange,
                    Progress& progress, const Exercise& exercise);

}  // namespace gpulaunch::verifier
