#include "launcher/commands/check.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "launcher/commands/preflight.hpp"
#include "launcher/report/json_document.hpp"
#include "launcher/report/plan_text.hpp"
#include "launcher/system/finding_text.hpp"
#include "launcher/system/notices.hpp"
#include "launcher/system/print.hpp"
#include "launcher/system/table.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

size_t count(const Findings& findings, Severity severity) {
  return static_cast<size_t>(std::ranges::count(findings, severity, &Finding::severity));
}

/// A line for all that passed, and one for each reason why some could not be made.
std::string format_statuses(const std::vector<CheckResult>& results) {
  std::vector<std::string> passed;
  std::map<std::string, std::vector<std::string>> unknown_by_reason;
  for (const CheckResult& result : results) {
    if (result.status() == "pass") passed.push_back(result.name);
    if (result.status() == "unknown")
      unknown_by_reason[result.unknown.value_or("see the note")].push_back(result.name);
  }
  std::string text = passed.empty() ? "" : fmt::format("passed: {}\n", join(passed, ", "));
  for (const auto& [reason, names] : unknown_by_reason) {
    text += fmt::format("unknown: {} ({})\n", join(names, ", "), printable(reason));
  }
  return text;
}

std::string_view simulation_mark(const Preflight& preflight) {
  return preflight.placed.seen.machine.simulated ? " (SIMULATED)" : "";
}

/// "pass", "warn" or "fail". With `strict`, a warning fails.
std::string_view verdict_of(const Preflight& preflight, bool strict) {
  const Findings findings = findings_of(preflight.results);
  if (has_error(findings)) return "fail";
  if (count(findings, Severity::warning) == 0) return "pass";
  return strict ? "fail" : "warn";
}

/// Of a large job, only the first GPUs and the odd ones.
std::string format_deep_table(const Preflight& preflight, bool verbose) {
  constexpr size_t usual_rows = 2 + 16;
  std::vector<TableRow> rows;
  size_t left_out = 0;
  for (const std::vector<DeepCell>& cells :
       compare_gpus(preflight.deep, findings_of(preflight.results))) {
    if (rows.size() >= usual_rows && !verbose && std::ranges::none_of(cells, &DeepCell::is_odd)) {
      ++left_out;
      continue;
    }
    TableRow& row = rows.emplace_back();
    for (const DeepCell& cell : cells) row.push_back(cell.text + (cell.is_odd ? " !" : ""));
  }
  if (rows.size() <= 2) return "";
  return fmt::format("deep check{}:\n", simulation_mark(preflight)) + format_table(rows, "  ") +
         (left_out > 0 ? fmt::format("  and {} like their twins; -v shows all\n", left_out) : "");
}

std::string format_preflight(const Preflight& preflight, bool strict, bool verbose, bool colour) {
  std::string text = format_plan(preflight.placed.whole_plan);
  text += format_deep_table(preflight, verbose);
  if (const auto& verification = preflight.verification) {
    Verification proved = *verification;
    proved.not_verified.clear();  // The line of unknown checks, or a finding, says that.
    const std::string line = verification_line(proved);
    if (!line.empty()) text += line + '\n';
    if (!verification->agreement.empty()) text += printable(verification->agreement) + '\n';
    if (verbose) {
      for (const std::string& row : startup_table(verification->startup)) text += "  " + row + '\n';
    }
  }
  const Findings findings = findings_of(preflight.results);
  text += format_statuses(preflight.results) + format_findings(findings, colour);
  text += fmt::format("verdict: {}", verdict_of(preflight, strict));
  if (has_error(findings)) text += ", " + count_of(count(findings, Severity::error), "error");
  if (const size_t warnings = count(findings, Severity::warning); warnings > 0) {
    text += ", " + count_of(warnings, "warning");
  }
  return fmt::format("{}{}\n", text, simulation_mark(preflight));
}

/// One line, fit for scontrol's Reason=.
std::string node_reason(const Preflight& preflight, bool strict) {
  Findings findings = findings_of(preflight.results);
  std::ranges::stable_sort(findings, {}, &Finding::severity);
  const size_t faults = findings.size() - count(findings, Severity::note);
  std::string line(verdict_of(preflight, strict));
  if (faults > 0)
    line += fmt::format(": {}: {}", findings.front().id.name(), findings.front().summary);
  if (faults > 1) line += fmt::format(" (and {} more)", faults - 1);
  for (const CheckResult& result : preflight.results) {
    if (faults == 0 && result.unknown)
      line += fmt::format("; {} unknown: {}", result.name, *result.unknown);
  }
  return fmt::format("{}{}\n", printable(line), simulation_mark(preflight));
}

Json preflight_document(const Preflight& preflight, const CheckCommand& command) {
  Findings findings = findings_of(preflight.results);
  append(findings, command.job.findings);
  Json document = json_document(preflight.placed.seen.machine.simulated, findings);
  Json::Array checks;
  for (const CheckResult& result : preflight.results) {
    Json& entry = checks.emplace_back()
                      .set("name", encode(result.name))
                      .set("status", encode(result.status()));
    if (result.unknown) entry.set("reason", encode(*result.unknown));
  }
  document.set("verdict", encode(verdict_of(preflight, command.strict)))
      .set("checks", Json(std::move(checks)))
      .set("ranks", encode(preflight.placed.whole_plan.ranks));
  if (!preflight.deep.empty()) document.set("deep", encode(preflight.deep));
  if (preflight.verification) document.set("verification", encode(*preflight.verification));
  return document;
}

std::string format_check_list() {
  constexpr size_t indent = 15;
  constexpr size_t width = 100;
  std::string text;
  for (const Check& check : preflight_checks()) {
    text += fmt::format("{:{}}{}{}", check.name, indent, check.title,
                        check.judges_node ? " (also with --node)" : "");
    size_t column = width;
    for (const FindingId found : check.ids) {
      const std::string_view id = found.name();
      if (column + 1 + id.size() > width) {
        text += '\n' + std::string(indent + 1, ' ');
        column = indent + 1;
      }
      text += fmt::format(" {}", id);
      column += 1 + id.size();
    }
    text += '\n';
  }
  return text;
}

Json check_list_document() {
  Json::Array checks;
  for (const Check& check : preflight_checks()) {
    checks.emplace_back()
        .set("name", encode(check.name))
        .set("title", encode(check.title))
        .set("node", encode(check.judges_node))
        .set("ids", encode(check.ids));
  }
  return json_document(false, {}).set("checks", Json(std::move(checks)));
}

int check(const CheckCommand& command, const Agent& agent, JobRecord& record) {
  Preflight preflight;
  try {
    preflight = run_preflight(command, agent);
  } catch (const Refusal& refusal) {
    // A wait for GPUs that runs out means that nothing could be checked: check has no status 124.
    if (refusal.status() != exit_status::timeout) throw;
    throw Refusal(refusal.findings());
  }
  if (preflight.verification) add_verification(record, *preflight.verification);
  record.deep = preflight.deep;
  // The results hold the verification's findings too, as --node has sifted them.
  record.findings = command.job.findings;
  const Placement& placed = preflight.placed;
  add_mapping(record, placed.seen.machine, placed.whole_plan, findings_of(preflight.results));
  const int status =
      verdict_of(preflight, command.strict) == "fail" ? exit_status::check_failed : 0;
  if (!agent.cluster.is_leader()) return status;
  clear_waiting();
  if (command.json) return print(preflight_document(preflight, command).pretty(), status);
  const auto text = [&](int fd) {
    return format_preflight(preflight, command.strict, command.verbose, wants_colour(fd));
  };
  if (!command.node) return print(text(STDOUT_FILENO), status);
  if (command.verbose) tell(text(STDERR_FILENO));
  return print(node_reason(preflight, command.strict), status);
}

}  // namespace

int run_checks(const CheckCommand& command) {
  if (command.list)
    return print(command.json ? check_list_document().pretty() : format_check_list());
  return run_agent(command.job, [&](const Agent& agent, Recorder& recorder) {
    return check(command, agent, recorder.record);
  });
}

}  // namespace gpulaunch
