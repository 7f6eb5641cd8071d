#include "launcher/verify/trial_failure.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "launcher/verify/bandwidth.hpp"
#include "runtime/base/duration.hpp"
#include "runtime/base/text.hpp"
#include "runtime/verifier/identity.hpp"

namespace gpulaunch {
namespace {

using verifier::Report;
using verifier::State;
using verifier::Step;

std::string describe_mismatch(const RankInfo& info, const verifier::Identity& identity) {
  std::vector<std::string> planned;
  std::vector<std::string> seen;
  for (const Device& gpu : info.gpus) planned.push_back(fmt::format("{} at {}", gpu.uuid, gpu.pci));
  for (const verifier::PlannedGpu& gpu : identity.gpus) {
    seen.push_back(fmt::format("{} at {}", gpu.uuid.empty() ? "the GPU" : gpu.uuid, gpu.pci));
  }
  return fmt::format("rank {} on {} was given {}, and has {}", info.rank, info.host,
                     join(planned, ", "), join(seen, ", "));
}

/// A rank without the GPU that the plan gave it, or a GPU that several ranks have.
std::optional<TrialFailure> find_identity_failure(const RankTable& table, const Reports& reports) {
  std::vector<verifier::Identity> identities;
  std::vector<int> misplaced;
  std::vector<std::string> mismatches;
  for (const Report& report : reports) {
    if (!report.identity) continue;
    identities.push_back(*report.identity);
    if (report.identity->as_planned) continue;
    misplaced.push_back(report.rank);
    if (mismatches.size() < most_evidence_lines) {
      mismatches.push_back(describe_mismatch(table.at(report.rank), *report.identity));
    }
  }
  const std::vector<verifier::SharedGpu> shared = verifier::find_duplicates(identities);
  if (shared.empty() && misplaced.empty()) return std::nullopt;

  const std::string misplaced_fix =
      "see `gpulaunch gpus` for CUDA's numbering, and look in LD_PRELOAD and LD_LIBRARY_PATH for "
      "a library that picks GPUs; under MPS, restart the daemon without CUDA_VISIBLE_DEVICES";
  if (shared.empty()) {
    return TrialFailure{FailureKind::identity,
                        {.id = "verify-wrong-gpu",
                         .summary = fmt::format("CUDA gives {} another GPU than the plan does",
                                                name_ranks(misplaced)),
                         .evidence = mismatches,
                         .fix = misplaced_fix},
                        misplaced};
  }

  Finding finding{.id = "verify-duplicate-gpu",
                  .summary = fmt::format("{} have the same GPU, so NCCL was not started",
                                         name_ranks(shared.front().ranks)),
                  .fix = misplaced_fix};
  if (misplaced.empty()) {
    finding.fix =
        "start one rank for each GPU, or share them: " + Fix::this_command({"--oversubscribe"});
  }
  for (const verifier::SharedGpu& gpu :
       std::span(shared).first(std::min(shared.size(), most_evidence_lines))) {
    finding.evidence.push_back(fmt::format("{} on {}: {}", name_ranks(gpu.ranks),
                                           list_some(hosts_of(table, gpu.ranks)), gpu.name));
  }
  finding.evidence.insert(finding.evidence.end(), mismatches.begin(), mismatches.end());
  return TrialFailure{FailureKind::identity, finding, shared.front().ranks};
}

template <class Predicate>
std::vector<int> ranks_where(const Reports& reports, Predicate predicate) {
  std::vector<int> ranks;
  for (const Report& report : reports) {
    if (predicate(report)) ranks.push_back(report.rank);
  }
  return ranks;
}

void add_warnings(Finding& finding, const Report& report) {
  for (const std::string& warning : report.nccl_warnings) {
    if (report.fault && contains(report.fault->message, warning)) continue;
    finding.evidence.push_back(fmt::format("NCCL on rank {}: {}", report.rank, warning));
    finding.library_error += (finding.library_error.empty() ? "" : "\n") + warning;
  }
}

std::optional<TrialFailure> find_wrong_data(const RankTable& table, const Reports& reports) {
  TrialFailure failure{FailureKind::wrong_data, {.id = "verify-wrong-data"}, {}, Step::all_reduce};
  auto collective = verifier::Collective::all_reduce;
  for (const Report& report : reports) {
    const verifier::Sample* first = nullptr;
    for (const verifier::GroupResult& result : report.results) {
      for (const verifier::Sample& sample : result.samples) {
        if (sample.wrong > 0 && first == nullptr) first = &sample;
      }
    }
    if (first == nullptr) continue;
    collective = first->collective;
    failure.ranks.push_back(report.rank);
    if (failure.ranks.size() > most_evidence_lines) continue;
    failure.finding.evidence.push_back(
        fmt::format("rank {}: {} in {} of {}, the first at position {}", report.rank,
                    count_of(first->wrong, "wrong element"), format_size(first->bytes), first->type,
                    first->first_wrong));
  }
  if (failure.ranks.empty()) return std::nullopt;
  failure.finding.summary =
      fmt::format("the {} gave {} on {}", name_of(collective),
                  collective == verifier::Collective::all_reduce ? "a wrong sum" : "wrong data",
                  describe_ranks(table, failure.ranks));
  failure.finding.fix = "do not train on these GPUs together";
  return failure;
}

/// A crash comes first, and NCCL's word that a peer has gone last.
int suspicion(const Report& report) {
  if (report.state == State::crashed) return 4;
  if (report.state != State::failed || !report.fault) return 0;
  if (!report.fault->call.starts_with("nccl")) return 3;
  return report.fault->code == static_cast<int>(nccl::Result::remote_error) ? 1 : 2;
}

TrialFailure describe_fault(const RankTable& table, const Reports& reports, const Report& cause) {
  const verifier::Fault fault = cause.fault.value_or(verifier::Fault{});
  TrialFailure failure{.step = cause.step, .call = fault.call};
  failure.ranks = ranks_where(reports, [&](const Report& report) {
    return report.state == cause.state && report.fault && report.fault->call == fault.call &&
           report.fault->code == fault.code;
  });
  const std::string who = describe_ranks(table, failure.ranks);
  const bool in_nccl = cause.step >= Step::unique_id || cause.step == Step::load_nccl;
  // An NCCL built for other GPUs or a newer driver may find out only at its first kernel.
  const bool no_kernel = cause.step == Step::connect && fault.call == "ncclAllReduce" &&
                         fault.code == static_cast<int>(nccl::Result::cuda_error);
  failure.kind = !in_nccl                                  ? FailureKind::own_gpu
                 : cause.step < Step::connect || no_kernel ? FailureKind::nccl_start
                                                           : FailureKind::collective;

  Finding& finding = failure.finding;
  if (cause.state == State::crashed) {
    finding.id = "verify-crashed";
    finding.summary = fmt::format("the verifier died in {} on {}", step_name(cause.step), who);
  } else {
    finding.id = fault.call.starts_with("nccl") ? FindingId("verify-nccl-failed")
                                                : FindingId("verify-cuda-failed");
    finding.summary = fmt::format("{} failed on {}", fault.call, who);
    finding.library_error = fault.message;
  }
  finding.evidence.push_back(
      fault.code == 0 ? fault.message : fmt::format("error {}: {}", fault.code, fault.message));
  add_warnings(finding, cause);
  finding.fix = fault.call.starts_with("nccl")
                    ? "see what NCCL says above, and the NCCL_ variables that are set"
                    : "`gpulaunch check` looks at the driver and the GPUs for the cause";
  return failure;
}

/// Those who are furthest behind hold the rest up, whichever of them met its deadline first.
TrialFailure describe_hang(const RankTable& table, const Reports& reports, Duration limit) {
  std::map<Step, std::vector<int>> busy;
  for (const Report& report : reports) {
    if (report.state != State::done && !report.waiting) busy[report.step].push_back(report.rank);
  }
  const auto& [step, ranks] = *busy.begin();
  Finding finding{.id = "verify-timeout",
                  .summary = fmt::format("{} did not end within {} on {}", step_name(step),
                                         format_duration(limit), describe_ranks(table, ranks))};
  for (const auto& [later, others] : busy) {
    if (later == step) continue;
    finding.evidence.push_back(
        fmt::format("{} had reached {}", name_ranks(others), step_name(later)));
  }
  const auto waiting = ranks_where(reports, [](const Report& report) { return report.waiting; });
  if (!waiting.empty()) finding.evidence.push_back(name_ranks(waiting) + " waited for that");
  add_warnings(finding, reports_of(reports, ranks).front());
  finding.fix = "if it is only slow, raise --verify-timeout";
  return {step >= Step::comm_init ? FailureKind::collective : FailureKind::own_gpu, finding, ranks,
          step};
}

std::optional<TrialFailure> find_missing_nccl(const RankTable& table, const Reports& reports) {
  const std::vector<int> ranks =
      ranks_where(reports, [](const Report& report) { return !report.nccl_load_error.empty(); });
  if (ranks.empty()) return std::nullopt;
  const std::string error = reports_of(reports, ranks).front().nccl_load_error;
  const bool is_absent =
      contains(error, fmt::format("{}: cannot open shared object", nccl::soname));
  return TrialFailure{
      is_absent && ranks.size() == reports.size() ? FailureKind::no_nccl : FailureKind::nccl_start,
      {.id = "verify-nccl-failed",
       .summary = "NCCL cannot be loaded on " + describe_ranks(table, ranks),
       .evidence = {error},
       .fix = fmt::format("put the folder of a working {} on LD_LIBRARY_PATH", nccl::soname),
       .library_error = error},
      ranks,
      Step::load_nccl};
}

std::optional<TrialFailure> find_cause(const RankTable& table, const Reports& reports) {
  if (auto failure = find_identity_failure(table, reports)) return failure;
  if (auto failure = find_wrong_data(table, reports)) return failure;

  const auto overdue = std::ranges::find(reports, State::timed_out, &Report::state);
  // After a timeout the ranks are halted, and NCCL's errors on the last of them only echo that.
  if (overdue != reports.end())
    return describe_hang(table, reports, from_seconds(overdue->deadline_s));
  const auto cause = std::ranges::max_element(reports, {}, suspicion);
  if (cause != reports.end() && suspicion(*cause) > 0) {
    return describe_fault(table, reports, *cause);
  }
  if (auto failure = find_missing_nccl(table, reports)) return failure;

  const std::vector<int> unfinished =
      ranks_where(reports, [](const Report& report) { return report.state != State::done; });
  if (unfinished.empty()) return std::nullopt;
  return TrialFailure{
      FailureKind::cut_short,
      {.id = "verify-crashed",
       .summary = "the verifier was stopped early on " + describe_ranks(table, unfinished),
       .fix = "try again"},
      unfinished};
}

}  // namespace

std::optional<TrialFailure> find_failure(const RankTable& table, const Reports& reports) {
  std::optional<TrialFailure> failure = find_cause(table, reports);
  if (!failure) return std::nullopt;
  Finding& finding = failure->finding;
  finding.skippable = true;
  set_subject(finding, table, failure->ranks);
  if (finding.id != "verify-wrong-gpu") return failure;
  // Any of a rank's GPUs may be the wrong one.
  for (const int rank : failure->ranks) {
    for (const Device& gpu : std::span(table.at(rank).gpus).subspan(1)) {
      if (std::ranges::count(*finding.gpus, gpu.uuid) == 0) finding.gpus->push_back(gpu.uuid);
    }
  }
  return failure;
}

}  // namespace gpulaunch
