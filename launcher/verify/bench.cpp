#include "launcher/verify/bench.hpp"

#include <fmt/core.h>

#include "launcher/verify/bandwidth.hpp"
#include "launcher/verify/trial_failure.hpp"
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

Finding as_bench_finding(const TrialFailure& failure) {
  Finding finding = failure.finding;
  finding.skippable = false;
  if (failure.call.starts_with("cuMemAlloc")) {
    finding.fix = "give a smaller -e: each rank needs two buffers of that size";
  } else if (failure.kind == FailureKind::collective || failure.kind == FailureKind::wrong_data) {
    finding.fix = "`gpulaunch check` looks for the bad part";
  }
  return finding;
}

bool is_of_the_pair(const TrialFailure& failure) {
  // A size that does not fit in memory would fail every pair alike.
  return failure.step >= verifier::Step::comm_init && failure.kind != FailureKind::cut_short &&
         !failure.call.starts_with("cuMemAlloc");
}

/// Adds the figures of a trial. Gives how many of its groups, from the first, have any.
size_t collect(Bench& bench, const Trial& trial, const Reports& reports) {
  if (bench.nccl_version.empty() && reports.at(0).identity)
    bench.nccl_version = reports[0].identity->nccl_version;
  if (bench.nccl_path.empty()) bench.nccl_path = reports.at(0).nccl_path;
  int group = 0;
  for (const std::vector<int>& ranks : trial.groups) {
    const Reports theirs = reports_of(reports, ranks);
    BenchSeries series{ranks, name_transports(bench.table, theirs, group),
                       combine_samples(theirs, group)};
    if (series.samples.empty()) break;
    bench.series.push_back(std::move(series));
    ++group;
  }
  return static_cast<size_t>(group);
}

std::optional<Finding> find_low_bandwidth(const Bench& bench) {
  // What the links should give is known for the all-reduce alone.
  if (bench.request.sweep.collective != verifier::Collective::all_reduce) return std::nullopt;
  constexpr uint64_t least_telling_bytes = 1 << 20;  // Below it, the time is latency.
  Finding finding{.id = "bandwidth-low",
                  .severity = Severity::warning,
                  .fix = "`gpulaunch check` looks for the slow part"};
  size_t slow = 0;
  std::vector<int> ranks;
  for (const BenchSeries& series : bench.series) {
    const verifier::Sample& sample = series.samples.back();
    const double gbps = bus_bandwidth(sample, series.ranks.size());
    const auto expected =
        expect_bandwidth(bench.table, series.ranks, series.transports, sample.bytes);
    if (sample.bytes < least_telling_bytes || !expected || gbps >= expected->low_gbps) continue;
    ranks.insert(ranks.end(), series.ranks.begin(), series.ranks.end());
    if (++slow > most_evidence_lines) continue;
    finding.evidence.push_back(fmt::format(
        "{}: {} at {}, where {}", describe_ranks(bench.table, series.ranks),
        format_bandwidth(gbps, bench.simulated), format_size(sample.bytes), expected->text()));
  }
  if (slow == 0) return std::nullopt;
  finding.summary = "the all-reduce is far slower than its links allow";
  if (bench.request.pairs) finding.summary += ", in " + count_of(slow, "pair");
  set_subject(finding, bench.table, ranks);
  return finding;
}

std::optional<Finding> find_too_small(const verifier::Sweep& sweep, size_t ranks) {
  const uint64_t most = sweep.sizes.back();
  const verifier::ElementType& type = verifier::element_type(sweep.types.front());
  if (verifier::part_elements(sweep.collective, ranks, type, most) > 0) return std::nullopt;
  return Finding{
      .id = "usage",
      .summary = fmt::format("{} is too little for {}, which needs 16 bytes for each rank",
                             format_size(most), name_of(sweep.collective)),
      .fix = Fix::this_command({"-e", "64M"})};
}

void measure(Bench& bench, const TrialRunner& runner) {
  const size_t ranks = bench.table.size();
  Trial trial = runner.first_trial();
  trial.ids_only = false;
  trial.sweep = bench.request.sweep;
  trial.purpose = "measuring";
  if (bench.request.pairs) {
    if (ranks < 2 || ranks > most_ranks_in_pairs) {
      bench.findings.push_back(
          {.id = "usage",
           .summary = fmt::format("--pairs needs from 2 to {} ranks, and this job has {}",
                                  most_ranks_in_pairs, ranks),
           .fix = ranks < 2 ? "leave --pairs out: " + Fix::this_command({}, {"--pairs"})
                            : "`gpulaunch check` tests pairs of nodes"});
      return;
    }
    // At once they would compete for PCIe and the network.
    trial.one_by_one = true;
    trial.groups = all_pairs(static_cast<int>(ranks));
  }

  if (auto usage = find_too_small(bench.request.sweep, trial.groups.front().size()))
    return bench.findings.push_back(std::move(*usage));

  // A pair that fails ends its trial, and another takes the rest. One bad GPU is in ranks - 1
  // pairs.
  while (!trial.groups.empty() && bench.failed_pairs.size() < ranks) {
    const Reports reports = runner.run(trial);
    const size_t measured = collect(bench, trial, reports);
    const auto failure = find_failure(bench.table, reports);
    if (!failure) break;
    if (bench.findings.empty()) bench.findings.push_back(as_bench_finding(*failure));
    if (!bench.request.pairs || measured == trial.groups.size() || !is_of_the_pair(*failure)) break;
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
  // The figures stay with the leader, which prints them. The others need only the verdict.
  result.findings =
      decode_text<Findings>(run_trials(machine, plan, request, env, [&](const auto& runner) {
        result.table = runner.table;
        measure(result, runner);
        return encode(result.findings).compact();
      }));
  return result;
}

}  // namespace gpulaunch
