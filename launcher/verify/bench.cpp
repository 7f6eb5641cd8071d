#include "launcher/verify/bench.hpp"

#include <fmt/core.h>

#include "launcher/verify/bandwidth.hpp"
#include "launcher/verify/conduct.hpp"
#include "launcher/verify/crew.hpp"
#include "launcher/verify/judge.hpp"
#include "runtime/json/codec.hpp"

namespace gpulaunch {
namespace {

// That is 2016 pairs, at about a second each.
constexpr size_t most_ranks_in_pairs = 64;

std::vector<std::vector<int>> all_pairs(int ranks) {
  std::vector<std::vector<int>> pairs;
  for (int one = 0; one < ranks; ++one) {
    for (int other = one + 1; other < ranks; ++other) pairs.push_back({one, other});
  }
  return pairs;
}

Finding explain(const Trouble& trouble, const Reports& reports) {
  Finding finding = trouble.finding;
  finding.skippable = false;
  const std::optional<verifier::Fault> fault = reports_of(reports, trouble.ranks).at(0).fault;
  if (fault && fault->call.starts_with("cuMemAlloc")) {
    finding.fix = "give a smaller -e: each rank needs two buffers of that size";
  } else if (trouble.kind == TroubleKind::collective || trouble.kind == TroubleKind::wrong_data) {
    finding.fix = "`gpulaunch check` looks for the bad part";
  }
  return finding;
}

void measure(Bench& bench, const VerifyRequest& request, const RunTrial& run) {
  const size_t ranks = bench.roster.size();
  Trial trial = first_trial(bench.roster, request);
  trial.ids_only = false;
  trial.sweep = bench.request.sweep;
  trial.purpose = "measuring";
  if (bench.request.pairs) {
    if (ranks < 2 || ranks > most_ranks_in_pairs) {
      bench.findings.push_back(
          {.id = "usage",
           .summary = fmt::format("--pairs needs from 2 to {} ranks, and this job has {}",
                                  most_ranks_in_pairs, ranks),
           .fix = ranks < 2 ? "leave --pairs out" : "`gpulaunch check` tests pairs of nodes"});
      return;
    }
    // At once they would compete for PCIe and the network.
    trial.one_by_one = true;
    trial.groups = all_pairs(static_cast<int>(ranks));
  }

  const Reports reports = run(trial);
  if (reports.at(0).identity) bench.nccl_version = reports[0].identity->nccl_version;
  bench.nccl_path = reports[0].nccl_path;
  for (int group = 0; const std::vector<int>& members : trial.groups) {
    const Reports theirs = reports_of(reports, members);
    BenchSeries series{members, name_transports(bench.roster, theirs, group),
                       combine_samples(theirs, group)};
    if (!series.samples.empty()) bench.series.push_back(std::move(series));
    ++group;
  }
  if (const auto trouble = find_trouble(bench.roster, reports)) {
    bench.findings.push_back(explain(*trouble, reports));
  }
}

}  // namespace

Bench run_bench(const Machine& machine, const Plan& plan, const BenchRequest& bench,
                const VerifyRequest& request, const Environment& env) {
  Bench result{.simulated = plan.simulated, .request = bench};
  // The figures stay with the first agent, which prints them. The others need only the verdict.
  const std::string findings =
      run_trials(machine, {plan, env, request.nccl.copy.path, request.cluster},
                 [&](const Roster& roster, const RunTrial& run) {
                   result.roster = roster;
                   measure(result, request, run);
                   return encode(result.findings).compact();
                 });
  result.findings = decode_text<Findings>(findings);
  return result;
}

}  // namespace gpulaunch
