#pragma once

#include "launcher/job/job_request.hpp"

namespace gpulaunch {

struct SnapshotCommand {
  JobRequest job;
  bool anonymous = false;
  bool deep = false;
  std::optional<std::string> output;
};

/// Describes this node, however broken, as a machine file. Unless the job asks for no verification,
/// it also times start-up on the GPUs that are idle. Returns the exit status.
int write_snapshot(const SnapshotCommand& command);

}  // namespace gpulaunch
