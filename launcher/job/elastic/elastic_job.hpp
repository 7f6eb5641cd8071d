#pragma once

#include <optional>

#include "launcher/job/job_request.hpp"

namespace gpulaunch {

/// Runs a job with spare nodes or a range of them, and returns its status. Nothing if it has only
/// this node, and `request` is then that of a plain job. Throws Refusal.
std::optional<int> run_elastic_job(JobRequest& request);

}  // namespace gpulaunch
