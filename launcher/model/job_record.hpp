#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launcher/model/catalog.hpp"
#include "launcher/model/gpu_use.hpp"
#include "launcher/model/outcome.hpp"
#include "launcher/model/plan.hpp"
#include "launcher/model/verification.hpp"
#include "runtime/machine/deep_result.hpp"

namespace gpulaunch {

struct FailedGpu {
  Device device;
  std::string host;
};

/// What a job has found to be lost or faulty.
struct BadParts {
  std::vector<std::string> hosts;
  std::vector<FailedGpu> gpus;

  [[nodiscard]] bool empty() const { return hosts.empty() && gpus.empty(); }
  [[nodiscard]] bool has(const Device& gpu) const;
  /// Returns those that are new.
  BadParts add(const BadParts& more);
  /// "node2 and GPU 3 (GPU-a4f9c888) of node1"
  [[nodiscard]] std::string text() const;
};

/// One start of the program.
struct AttemptRecord {
  int number = 0;  // From 0. One that has not `started` shares its number with the next.
  Outcome outcome;
  std::optional<int> cause_rank;
  std::optional<FindingId> cause;
  FindingClass cause_class = FindingClass::unknown;
  bool started = true;      // Else its checks or its verification have failed.
  bool progressed = false;  // A rank has printed the text of --progress.
  BadParts left_out;
  std::optional<double> lost_s;  // From its failure until the next one's ranks started.

  void set_cause(FindingId id);
};

void describe(Fields& field, FailedGpu& gpu);
void describe(Fields& field, BadParts& parts);
void describe(Fields& field, RankExit& exit);
void describe(Fields& field, AttemptRecord& attempt);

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
  BadParts bad;
  double lost_s = 0;            // Of all attempts.
  std::vector<GpuUse> gpu_use;  // Of the last attempt.
};

/// The machine and the mapping, with their findings.
void add_mapping(JobRecord& record, const Machine& machine, const Plan& plan,
                 const Findings& findings);
void add_verification(JobRecord& record, const Verification& verification);
/// Keeps the first attempt and the latest few, and output only of the ranks that failed first, so
/// that a job which restarts for weeks has a record of bounded size.
void add_attempt(JobRecord& record, AttemptRecord attempt);
/// For when the ranks start again.
void add_time_lost(JobRecord& record, Duration lost);
/// Bounded likewise.
void add_findings(JobRecord& record, const Findings& findings);

/// "pass", "warn", "fail" or "unfinished".
std::string verdict_of(const JobRecord& record);

}  // namespace gpulaunch
