#pragma once

#include "launcher/job/job_request.hpp"
#include "launcher/verify/bench.hpp"

namespace gpulaunch {

/// Places and leases as `run` does, then runs the sweep where the program would be. The findings
/// include those of the placement. Throws Refusal if there are no GPUs to measure.
Bench bench_job(const JobRequest& request, const BenchRequest& sweep);

}  // namespace gpulaunch
