#include "launcher/verify/bench.hpp"

#include <fmt/core.h>

#include "launcher/verify/bandwidth.hpp"
#include "launcher/verify/conduct.hpp"
#include "launcher/verify/crew.hpp"
#include "launcher/verify/judge.hpp"
#include "runtime/base/text.hpp"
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

bool is_of_the_pair(const Trouble& trouble) {
  // A size that does not fit in memory would fail every pair alike.
  if (trouble.finding.summary.starts_with("cuMemAlloc")) return false;
  return trouble.step >= verifier::Step::comm_init && trouble.kind != TroubleKind::cut_short;
}

/// Adds the figures of a trial. Gives how many of its groups, from the first, have any.
size_t collect(Bench& bench, const Trial& trial, const Reports& reports) {
  if (bench.nccl_version.empty() && reports.at(0).identity)
    bench.nccl_version = reports[0].identity->nccl_version;
  if (bench.nccl_path.empty()) bench.nccl_path = reports.at(0).nccl_path;
  int group = 0;
  for (const std::vector<int>& members : trial.groups) {
    const Reports theirs = reports_of(reports, members);
    BenchSeries series{members, name_transports(bench.roster, theirs, group),
                       combine_samples(theirs, group)};
    if (series.samples.empty()) break;
    bench.series.push_back(std::move(series));
    ++group;
  }
  return static_cast<size_t>(group);
}

std::optional<Finding> find_low_bandwidth(const Bench& bench) {
  constexpr uint64_t least_telling_bytes = 1 << 20;  // Below it, the time is latency.
  constexpr size_t most_lines = 8;
  Finding finding{.id = "bandwidth-low",
                  .severity = Severity::warning,
                  .fix = "`gpulaunch check` looks for the slow part"};
  size_t slow = 0;
  for (const BenchSeries& series : bench.series) {
    const verifier::Sample& sample = series.samples.back();
    const double gbps = bus_bandwidth(sample, series.ranks.size());
    const auto expected =
        expect_bandwidth(bench.roster, series.ranks, series.transports, sample.bytes);
    if (sample.bytes < least_telling_bytes || !expected || gbps >= expected->low_gbps) continue;
    if (++slow > most_lines) continue;
    finding.evidence.push_back(fmt::format(
        "{}: {}{} at {}, where {} should give about {}", name_members(bench.roster, series.ranks),
        format_bandwidth(gbps), bench.simulated ? " (SIMULATED)" : "", format_size(sample.bytes),
        expected->link, format_bandwidth(expected->bus_gbps)));
  }
  if (slow == 0) return std::nullopt;
  finding.summary = "the all-reduce is far slower than its links allow";
  if (bench.request.pairs) finding.summary += ", in " + count_of(slow, "pair");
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

  // A pair that fails ends its trial, and another takes the rest. One bad GPU is in ranks - 1
  // pairs.
  while (!trial.groups.empty() && bench.failed_pairs.size() < ranks) {
    const Reports reports = run(trial);
    const size_t measured = collect(bench, trial, reports);
    const auto trouble = find_trouble(bench.roster, reports);
    if (!trouble) break;
    if (bench.findings.empty()) bench.findings.push_back(explain(*trouble, reports));
    if (!bench.request.pairs || measured == trial.groups.size() || !is_of_the_pair(*trouble)) break;
    bench.failed_pairs.push_back(trial.groups[measured]);
    trial.groups.erase(trial.groups.begin(),
                       trial.groups.begin() + static_cast<ptrdiff_t>(measured) + 1);
  }
  if (!bench.failed_pairs.empty()) {
    std::vector<std::string> names;
    for (const std::vector<int>& pair : bench.failed_pairs)
      names.push_back(fmt::format("{}+{}", pair[0], pair[1]));
    bench.findings.front().evidence.push_back("the pairs of ranks that failed: " +
                                              join(names, " "));
  }
  if (auto slow = find_low_bandwidth(bench)) bench.findings.push_back(std::move(*slow));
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
