#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "launcher/cluster/cluster.hpp"
#include "launcher/verify/bandwidth.hpp"
#include "launcher/verify/localise.hpp"
#include "launcher/verify/pair_search.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

// One size for all, since speeds at different sizes cannot be compared.
constexpr uint64_t pair_bytes = 16 << 20;
constexpr size_t most_pair_lines = 4;

/// The nodes, or with one node its GPUs.
std::vector<RankGroup> parts_of(const RankTable& table) {
  std::vector<RankGroup> parts = nodes_of(table);
  if (parts.size() > 1) return parts;
  parts.clear();
  std::set<std::string> seen;
  for (const RankInfo& info : table) {
    const Device& gpu = info.gpus.at(0);
    if (seen.insert(gpu.uuid).second) parts.push_back({name_device(gpu), {info.rank}});
  }
  return parts;
}

bool has_crash(const Reports& reports) {
  return std::ranges::count(reports, verifier::State::crashed, &verifier::Report::state) > 0;
}

struct PairTests {
  const FaultSearch& search;
  Symptom symptom;
  const std::vector<RankGroup>& parts;
  PairSearch pairs;
  std::map<PartPair, std::string> outcomes;
  std::optional<Finding> first_failure;  // Of a pair that did not merely run slowly.

  /// False if the time is up.
  bool run_round(const std::vector<PartPair>& round) {
    Trial trial = search.trial;
    trial.purpose = "testing pairs";
    trial.groups.clear();
    if (symptom != Symptom::failure) {
      trial.sweep = {
          .sizes = {pair_bytes}, .types = {"float"}, .iterations = 5, .in_place_too = false};
    }
    for (const auto& [one, other] : round) {
      std::ranges::merge(parts[one].ranks, parts[other].ranks,
                         std::back_inserter(trial.groups.emplace_back()));
    }
    const std::optional<Reports> reports = search.run(trial);
    if (!reports) return false;
    std::vector<PartPair> cut_short;
    for (int group = 0; const PartPair& pair : round) {
      const std::vector<int>& ranks = trial.groups[group];
      const Reports own = reports_of(*reports, ranks);
      // A crash ends all of a node's ranks. One of another pair may first see its peer go.
      const bool was_disturbed =
          has_crash(*reports) && !has_crash(own) && find_failure(search.runner.table, own);
      const auto result = was_disturbed ? std::nullopt : judge(pair, group, ranks, own);
      result ? pairs.record(pair, *result) : cut_short.push_back(pair);
      ++group;
    }
    return cut_short.empty() || cut_short.size() == round.size() || run_round(cut_short);
  }

  std::optional<PairResult> judge(PartPair pair, int group, const std::vector<int>& ranks,
                                  const Reports& reports) {
    const RankTable& table = search.runner.table;
    PairBandwidth tried{parts[pair.first].ranks.front(), parts[pair.second].ranks.front()};
    if (const std::optional<TrialFailure> failure = find_failure(table, reports)) {
      if (failure->kind == FailureKind::cut_short) return std::nullopt;
      outcomes[pair] = failure->kind == FailureKind::wrong_data  ? "wrong data"
                       : failure->finding.id == "verify-timeout" ? "hangs"
                                                                 : "fails";
      search.result.pairs.push_back(tried);
      if (!first_failure) first_failure = failure->finding;
      return PairResult{.failed = true};
    }
    outcomes[pair] = "passes";
    const std::vector<verifier::Sample> samples = combine_samples(reports, group);
    if (samples.empty()) return PairResult{};

    const double gbps = tried.bus_gbps.emplace(bus_bandwidth(samples.back(), ranks.size()));
    search.result.pairs.push_back(tried);
    if (symptom == Symptom::failure) return PairResult{};
    outcomes[pair] = format_bandwidth(gbps, search.runner.simulated);
    // Pairs on different kinds of link rightly differ, so each is set against its own kind.
    const auto expected =
        expect_bandwidth(table, ranks, name_transports(table, reports, group), pair_bytes);
    return PairResult{.speed = expected ? gbps / expected->bus_gbps : gbps};
  }

  /// A line for each of the first few pairs with a suspect, and one for a pair without.
  void add_evidence(Finding& finding, const std::set<int>& suspects) const {
    std::string other;
    for (size_t lines = 0; const auto& [pair, outcome] : outcomes) {
      const std::string line =
          fmt::format("{} with {}: {}", parts[pair.first].name, parts[pair.second].name, outcome);
      if (!suspects.contains(pair.first) && !suspects.contains(pair.second)) {
        other = line;
      } else if (lines++ < most_pair_lines) {
        finding.evidence.push_back(line);
      }
    }
    if (!other.empty()) finding.evidence.push_back(other);
  }
};

/// Names what is bad in the summary, and gives the parts to leave out.
std::set<int> name_suspects(const PairVerdict& verdict, const std::vector<RankGroup>& parts,
                            Finding& finding) {
  std::vector<std::string> names;
  std::set<int> left_out(verdict.parts.begin(), verdict.parts.end());
  for (const int part : verdict.parts) names.push_back(parts[part].name);
  for (const auto& [one, other] : verdict.links) {
    names.push_back(fmt::format("the link between {} and {}", parts[one].name, parts[other].name));
    if (!left_out.contains(one)) left_out.insert(other);
  }
  for (const auto& [one, other] : verdict.unsure) {
    names.push_back(fmt::format("{} or {}", parts[one].name, parts[other].name));
    left_out.insert({one, other});
  }
  finding.summary += "; tests of pairs point to " + list_some(names);
  return left_out;
}

}  // namespace

bool test_pairs(const FaultSearch& search, Symptom symptom, Finding& finding) {
  const RankTable& table = search.runner.table;
  const std::vector<RankGroup> parts = parts_of(table);
  if (parts.size() < 3) return false;
  const int count = static_cast<int>(parts.size());
  const bool of_nodes = search.result.hosts > 1;

  // All pairs of a node's GPUs can be tried. Those of a cluster's nodes cannot.
  const int clean_rounds = symptom == Symptom::none ? 1 : of_nodes ? 3 : count;
  PairTests tests{search, symptom, parts, PairSearch(count, clean_rounds)};
  for (auto round = tests.pairs.next_round(); !round.empty() && tests.run_round(round);) {
    round = tests.pairs.next_round();
  }
  // A pair that fails is an error, and outweighs the slowness that was being looked into.
  if (tests.first_failure && symptom != Symptom::failure) finding = *tests.first_failure;

  const PairVerdict verdict = tests.pairs.verdict();
  if (verdict.tested == 0) return false;
  if (verdict.bad == 0 || verdict.bad == verdict.tested) {
    finding.evidence.push_back(
        fmt::format("{} tested: {}", count_of(verdict.tested, of_nodes ? "node pair" : "GPU pair"),
                    verdict.bad > 0               ? "all fail, so no single one is at fault"
                    : symptom == Symptom::failure ? "each passes alone"
                                                  : "none stands out"));
    return false;
  }
  const std::set<int> left_out = name_suspects(verdict, parts, finding);
  tests.add_evidence(finding, left_out);
  std::vector<int> suspects;
  std::vector<std::string> other_gpus;  // Not numbers, which count within an inherited mask.
  for (int part = 0; part < count; ++part) {
    const std::vector<int>& ranks = parts[part].ranks;
    if (left_out.contains(part)) {
      suspects.insert(suspects.end(), ranks.begin(), ranks.end());
    } else {
      other_gpus.push_back(short_uuid(table.at(ranks.front()).gpus.at(0).uuid));
    }
  }
  set_subject(finding, table, suspects);
  if (of_nodes) {
    finding.fix = exclude_command(table, hosts_of(table, suspects));
    search.result.exclude_hosts = slurm_names(table, hosts_of(table, suspects));
  } else if (!other_gpus.empty()) {
    // Several agents on one node are another launcher's tasks, which -n does not count.
    const Cluster* agents = search.runner.request.cluster;
    const size_t left = other_gpus.size();
    finding.fix = fmt::format("use the other GPUs: {} --gpu-ids {}",
                              agents != nullptr && agents->size() > 1
                                  ? fmt::format("start {}, with", count_of(left, "task"))
                                  : fmt::format("-n {}", left),
                              join(other_gpus, ","));
  }
  return of_nodes || !other_gpus.empty();
}

}  // namespace gpulaunch
