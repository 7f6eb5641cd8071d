#pragma once

#include "launcher/job/job_request.hpp"

namespace gpulaunch {

struct CheckCommand {
  JobRequest job;  // Its timeout is for all the checks together.
  bool strict = false;
  bool node = false;
  bool profiling = false;
  bool deep = false;
  std::optional<int> expected_gpus;
  std::optional<std::string> expected_node;  // A good node's snapshot.
  bool expects_idle = false;
  bool json = false;
  bool list = false;
  bool verbose = false;
};

/// Makes every check, then the all-reduce on the job's own mapping, and prints the result; or lists
/// the checks. Returns the exit status, or throws Refusal.
int run_checks(const CheckCommand& command);

}  // namespace gpulaunch
