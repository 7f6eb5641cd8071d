#include "launcher/model/finding.hpp"

#include <algorithm>
#include <array>

#include "launcher/model/catalog.hpp"
#include "runtime/json/codec.hpp"

namespace gpulaunch {

std::span<const std::string_view> enum_names(Severity /*severity*/) {
  static constexpr std::array<std::string_view, 3> names{"error", "warning", "note"};
  return names;
}

void describe(Fields& field, Finding& finding) {
  field("id", finding.id);
  field("severity", finding.severity);
  field("summary", finding.summary);
  field("evidence", finding.evidence);
  field("fix", finding.fix);
  field("skippable", finding.skippable);
  field("skip_with", finding.skip_with);
  field("gpus", finding.gpus);
  field("hosts", finding.hosts);
  field("ranks", finding.ranks);
  // These stand only where they say something.
  field("caused_by", finding.caused_by);
  if (finding.skipped || field.source() != nullptr) field("skipped", finding.skipped);
  if (!finding.library_error.empty() || field.source() != nullptr)
    field("library_error", finding.library_error);
  FindingClass cause = class_of(finding.id);
  if (field.source() == nullptr) field("class", cause);
}

bool has_error(const Findings& findings) {
  return std::ranges::any_of(
      findings, [](const Finding& finding) { return finding.severity == Severity::error; });
}

bool has_finding(const Findings& findings, FindingId id) {
  return std::ranges::count(findings, id, &Finding::id) > 0;
}

void append(Findings& findings, const Findings& more) {
  findings.insert(findings.end(), more.begin(), more.end());
}

Findings apply_skips(Findings findings, const std::vector<std::string>& skipped_ids) {
  Findings kept;
  for (Finding& finding : findings) {
    const bool named = std::ranges::count(skipped_ids, finding.id.name()) > 0;
    if (named && finding.severity != Severity::error && !finding.skipped) continue;
    if (named && finding.skippable) {
      finding = {finding.id, Severity::note, "skipped as asked: " + finding.summary};
      finding.skipped = true;
    } else if (const std::string line = "--skip-check cannot override this";
               named && finding.severity == Severity::error &&
               std::ranges::count(finding.evidence, line) == 0) {
      finding.evidence.push_back(line);
    }
    kept.push_back(std::move(finding));
  }
  return kept;
}

Fix advice_without_gpus() {
  return "to rehearse without GPUs add --simulate pcie-4" + Fix::cpu_job_advice();
}

Refusal::Refusal(Findings findings, int status) : findings_(std::move(findings)), status_(status) {}

Refusal::Refusal(Finding finding, int status) : Refusal(Findings{std::move(finding)}, status) {}

const char* Refusal::what() const noexcept {
  return findings_.empty() ? "refused" : findings_.front().summary.c_str();
}

void reject_usage(std::string summary, Fix fix) {
  throw Refusal(Finding{.id = "usage", .summary = std::move(summary), .fix = std::move(fix)},
                exit_status::usage);
}

}  // namespace gpulaunch
