#include "launcher/job/bench_job.hpp"

#include "launcher/job/screening.hpp"
#include "launcher/job/verify_job.hpp"

namespace gpulaunch {

Bench bench_job(const JobRequest& request, const BenchRequest& sweep) {
  Preparation job = observe(request);
  Leases leases(job.env);
  acquire(request, leases, job);
  screen_machine(request, job);
  if (has_error(job.findings)) throw Refusal(job.findings);

  Bench bench =
      run_bench(job.machine, job.plan, sweep, verify_request(request, job.program), job.env);
  append(bench.findings, job.findings);
  return bench;
}

}  // namespace gpulaunch
