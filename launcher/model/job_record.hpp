#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launcher/model/gpu_use.hpp"
#include "launcher/model/outcome.hpp"
#include "launcher/model/plan.hpp"
#include "launcher/model/verification.hpp"
#include "runtime/machine/deep_result.hpp"

namespace gpulaunch {

/// One start of the program.
struct AttemptRecord {
  int number = 0;  // From 0.
  Outcome outcome;
  std::optional<int> cause_rank;
};

/// What --report writes, for run, check and bench. A command fills in as much as it gets to.
struct JobRecord {
  std::string command;  // "run"
  std::vector<std::string> argv;
  std::string started;  // UTC, as ISO 8601.
  Duration elapsed{};
  std::optional<int> status;  // Nothing while it is unfinished.
  bool simulated = false;
  Machine machine;
  Plan plan;
  Findings findings;  // All of them: those inside other members are not shown.
  std::optional<Verification> verification;
  std::string collective = "all-reduce";  // Of the next two.
  std::vector<CurvePoint> curve;
  std::vector<PairBandwidth> pairs;
  std::vector<DeepResult> deep;
  std::vector<AttemptRecord> attempts;
  std::vector<GpuUse> gpu_use;  // Of the last attempt.
};

/// The machine and the mapping, with their findings.
void add_mapping(JobRecord& record, const Machine& machine, const Plan& plan,
                 const Findings& findings);
void add_verification(JobRecord& record, const Verification& verification);
/// Keeps the first attempt and the latest few, and output only of the ranks that failed first, so
/// that a job which restarts for weeks has a record of bounded size.
void add_attempt(JobRecord& record, AttemptRecord attempt);
/// Bounded likewise.
void add_findings(JobRecord& record, const Findings& findings);

/// "pass", "warn", "fail" or "unfinished".
std::string verdict_of(const JobRecord& record);

}  // namespace gpulaunch
