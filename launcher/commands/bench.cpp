#include "launcher/commands/bench.hpp"

#include "launcher/decide/checks/checks.hpp"
#include "launcher/job/launch.hpp"
#include "launcher/report/json_document.hpp"
#include "launcher/system/notices.hpp"
#include "launcher/system/print.hpp"
#include "launcher/verify/bandwidth.hpp"

namespace gpulaunch {
namespace {

void add_figures(JobRecord& record, const Bench& bench) {
  record.collective = name_of(bench.request.sweep.collective);
  for (const std::vector<int>& pair : bench.failed_pairs)
    record.pairs.push_back({pair[0], pair[1]});
  for (const BenchSeries& series : bench.series) {
    if (bench.request.pairs) {
      const verifier::Sample& sample = series.samples.back();
      record.pairs.push_back({series.ranks.at(0), series.ranks.at(1)});
      if (sample.wrong == 0) record.pairs.back().bus_gbps = bus_bandwidth(sample, 2);
      continue;
    }
    for (const verifier::Sample& sample : series.samples) {
      if (sample.in_place || sample.type != series.samples.front().type) continue;
      record.curve.push_back(
          {sample.bytes, sample.call_s * 1e6, bus_bandwidth(sample, series.ranks.size())});
    }
  }
}

int print_bench(const BenchCommand& command, const Agent& agent, JobRecord& record) {
  const Observed seen = observe(command.job);
  Leases leases(seen.env);
  const Placement placed = place_job(agent, seen, leases, Reservation::lease);
  const Launch launch = prepare_launch(agent, placed, record);
  Bench bench = run_bench(placed.seen.machine, placed.plan, command.bench,
                          verify_request(agent, seen), seen.env);
  add_figures(record, bench);
  append(bench.findings, launch.findings);
  fold_effects({&bench.findings});
  record.findings = command.job.findings;
  add_findings(record, bench.findings);

  int status = has_error(bench.findings) ? exit_status::check_failed : 0;
  if (status != 0 && bench.findings.front().id == "usage") status = exit_status::usage;
  if (!agent.cluster.is_leader()) return status;
  if (command.json) {
    append(bench.findings, command.job.findings);
    return print(with_bench(json_document(bench.simulated, bench.findings), bench).pretty(),
                 status);
  }
  print(format_bench(bench));
  tell(bench.findings);
  return status;
}

}  // namespace

int run_benchmark(const BenchCommand& command) {
  return run_agent(command.job, [&](const Agent& agent, Recorder& recorder) {
    return print_bench(command, agent, recorder.record);
  });
}

}  // namespace gpulaunch
