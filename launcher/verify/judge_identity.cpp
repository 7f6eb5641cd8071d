#include <fmt/core.h>

#include <algorithm>

#include "launcher/verify/judge.hpp"
#include "runtime/base/text.hpp"
#include "runtime/verifier/identity.hpp"

namespace gpulaunch {
namespace {

constexpr size_t most_identity_lines = 8;

std::string describe_mismatch(const Member& member, const verifier::Identity& identity) {
  std::vector<std::string> planned;
  std::vector<std::string> seen;
  for (const Device& gpu : member.gpus)
    planned.push_back(fmt::format("{} at {}", gpu.uuid, gpu.pci));
  for (const verifier::PlannedGpu& gpu : identity.gpus) {
    seen.push_back(fmt::format("{} at {}", gpu.uuid.empty() ? "the GPU" : gpu.uuid, gpu.pci));
  }
  return fmt::format("rank {} on {} was given {}, and has {}", member.rank, member.host,
                     join(planned, ", "), join(seen, ", "));
}

}  // namespace

std::optional<Trouble> find_identity_trouble(const Roster& roster, const Reports& reports) {
  std::vector<verifier::Identity> identities;
  std::vector<int> strays;
  std::vector<std::string> mismatches;
  for (const verifier::Report& report : reports) {
    if (!report.identity) continue;
    identities.push_back(*report.identity);
    if (report.identity->as_planned) continue;
    strays.push_back(report.rank);
    if (mismatches.size() < most_identity_lines) {
      mismatches.push_back(describe_mismatch(roster.at(report.rank), *report.identity));
    }
  }
  const std::vector<verifier::SharedGpu> shared = verifier::find_duplicates(identities);
  if (shared.empty() && strays.empty()) return std::nullopt;

  const std::string stray_fix =
      "see `gpulaunch gpus` for CUDA's numbering, and look in LD_PRELOAD and LD_LIBRARY_PATH for "
      "a library that picks GPUs; under MPS, restart the daemon without CUDA_VISIBLE_DEVICES";
  if (shared.empty()) {
    return Trouble{
        TroubleKind::identity,
        {.id = "verify-wrong-gpu",
         .summary = fmt::format("CUDA gives {} another GPU than the plan does", name_ranks(strays)),
         .evidence = mismatches,
         .fix = stray_fix},
        strays};
  }

  Finding finding{
      .id = "verify-duplicate-gpu",
      .summary = fmt::format("{} have the same GPU, so NCCL was not started",
                             name_ranks(shared.front().ranks)),
      .fix = strays.empty() ? "start one rank for each GPU, or add --oversubscribe" : stray_fix};
  for (const verifier::SharedGpu& gpu :
       std::span(shared).first(std::min(shared.size(), most_identity_lines))) {
    finding.evidence.push_back(fmt::format("{} on {}: {}", name_ranks(gpu.ranks),
                                           list_some(hosts_of(roster, gpu.ranks)), gpu.name));
  }
  finding.evidence.insert(finding.evidence.end(), mismatches.begin(), mismatches.end());
  return Trouble{TroubleKind::identity, finding, shared.front().ranks};
}

}  // namespace gpulaunch
