#include "launcher/model/job_record.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "runtime/base/text.hpp"
#include "runtime/json/codec.hpp"

namespace gpulaunch {
namespace {

constexpr size_t max_attempts = 8;
constexpr int max_ranks_with_output = 4;
constexpr size_t max_findings = 200;

}  // namespace

bool BadParts::has(const Device& gpu) const {
  return std::ranges::count(gpus, gpu, &FailedGpu::device) > 0;
}

BadParts BadParts::add(const BadParts& more) {
  BadParts added;
  for (const std::string& host : more.hosts) {
    if (std::ranges::count(hosts, host) == 0) added.hosts.push_back(hosts.emplace_back(host));
  }
  for (const FailedGpu& gpu : more.gpus) {
    if (!has(gpu.device)) added.gpus.push_back(gpus.emplace_back(gpu));
  }
  return added;
}

std::string BadParts::text() const {
  std::vector<std::string> names = hosts;
  std::map<std::string, std::vector<std::string>> by_host;
  for (const auto& [device, host] : gpus)
    by_host[host].push_back(fmt::format("{} ({})", name_device(device), short_uuid(device.uuid)));
  for (const auto& [host, cards] : by_host) names.push_back(join(cards, ", ") + " of " + host);
  return join(names, " and ");
}

void AttemptRecord::set_cause(FindingId id) {
  cause = id;
  // No rank shows an error of its own, so what failed lies between them.
  cause_class = id == "peer-lost" ? FindingClass::machine : class_of(id);
}

void add_mapping(JobRecord& record, const Machine& machine, const Plan& plan,
                 const Findings& findings) {
  record.simulated = record.simulated || machine.simulated;
  record.machine = machine;
  record.plan = plan;
  add_findings(record, findings);
}

void add_verification(JobRecord& record, const Verification& verification) {
  record.verification = verification;
  record.curve = verification.curve;
  record.pairs = verification.pairs;
  add_findings(record, verification.findings);
}

void add_attempt(JobRecord& record, AttemptRecord attempt) {
  int with_output = 0;
  for (RankExit& exit : attempt.outcome.exits) {
    const bool failed = exit.status() != 0 && !exit.told_to_stop;
    if (exit.rank == attempt.cause_rank || (failed && ++with_output <= max_ranks_with_output))
      continue;
    exit.last_stdout = exit.last_stderr = std::string();
  }
  if (record.attempts.size() == max_attempts) record.attempts.erase(record.attempts.begin() + 1);
  record.attempts.push_back(std::move(attempt));
}

void add_time_lost(JobRecord& record, Duration lost) {
  const auto last = std::find_if(record.attempts.rbegin(), record.attempts.rend(),
                                 [](const AttemptRecord& attempt) { return attempt.started; });
  if (last != record.attempts.rend()) last->lost_s = to_seconds(lost);
  record.lost_s += to_seconds(lost);
}

void add_findings(JobRecord& record, const Findings& findings) {
  Findings& kept = record.findings;
  for (const Finding& finding : findings) {
    std::erase_if(kept, [&](const Finding& old) {
      return old.id == finding.id && old.summary == finding.summary;
    });
    if (kept.size() == max_findings) kept.erase(kept.begin() + max_findings / 2);
    kept.push_back(finding);
  }
}

std::string verdict_of(const JobRecord& record) {
  if (!record.status) return "unfinished";
  if (*record.status != 0) return "fail";
  const bool calm = std::ranges::all_of(
      record.findings, [](const Finding& finding) { return finding.severity == Severity::note; });
  return calm ? "pass" : "warn";
}

void describe(Fields& field, FailedGpu& gpu) {
  field("host", gpu.host);
  describe(field, gpu.device);
}

void describe(Fields& field, BadParts& parts) {
  field("hosts", parts.hosts);
  field("gpus", parts.gpus);
}

void describe(Fields& field, RankExit& exit) {
  int64_t after = exit.after.count();
  field("rank", exit.rank);
  field("pid", exit.pid);
  field("code", exit.code);
  field("signal", exit.signal);
  field("after", after);
  field("told_to_stop", exit.told_to_stop);
  field("unkillable", exit.unkillable);
  field("last_stdout", exit.last_stdout);
  field("last_stderr", exit.last_stderr);
  if (field.source() != nullptr) exit.after = Duration(after);
}

void describe(Fields& field, AttemptRecord& attempt) {
  Outcome& outcome = attempt.outcome;
  int64_t elapsed = outcome.elapsed.count();
  field("number", attempt.number);
  field("ending", outcome.ending);
  field("status", outcome.status);
  field("signal", outcome.signal);
  field("exits", outcome.exits);
  field("elapsed", elapsed);
  field("cause_rank", attempt.cause_rank);
  field("cause", attempt.cause);
  field("class", attempt.cause_class);
  field("started", attempt.started);
  field("progressed", attempt.progressed);
  field("left_out", attempt.left_out);
  field("lost_s", attempt.lost_s);
  if (field.source() != nullptr) outcome.elapsed = Duration(elapsed);
}

void describe(Fields& field, UseSample& sample) {
  field("at_s", sample.at_s);
  field("busy_percent", sample.busy_percent);
  field("tensor_percent", sample.tensor_percent);
  field("memory_mib", sample.memory_mib);
  field("power_w", sample.power_w);
}

void describe(Fields& field, GpuUse& use) {
  field("uuid", use.gpu.uuid);
  field("index", use.gpu.index);
  field("pci", use.gpu.pci);
  field("name", use.gpu.name);
  field("ranks", use.ranks);
  field("total_memory_mib", use.total_memory_mib);
  field("overall", use.overall);
  field("peak_tensor_percent", use.peak_tensor_percent);
  field("samples", use.samples);
}

}  // namespace gpulaunch
