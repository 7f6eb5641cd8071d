#pragma once

#include "launcher/diagnose/cause/diagnose.hpp"
#include "launcher/job/launch.hpp"
#include "launcher/run/watch/job_watch.hpp"

namespace gpulaunch {

/// What came of one start of the user's program.
struct AttemptResult {
  Outcome outcome;
  Diagnosis diagnosis;
  WatchRecord watch;
  Findings warnings;  // Printed while the ranks ran.
  bool progressed = false;
};

/// What this agent sees of its own ranks. It has that also if another node's loss ends the attempt.
struct AttemptEvents {
  std::function<void(const Plan&)> on_start;
  std::function<void(const Outcome&)> on_gone;  // As in JobSpec.
  std::optional<TimePoint> started;
  std::optional<TimePoint> failed;
  int signal = 0;
};

/// Collective: starts the placed ranks as `path`, and supervises them to their end. With
/// `ends_on_gpu_fault` it does not wait for them to notice that a GPU has failed.
AttemptResult run_attempt(const Agent& agent, const Placement& placed, const Launch& launch,
                          const std::string& path, std::optional<TimePoint> deadline,
                          bool ends_on_gpu_fault, AttemptEvents& events);

/// Collective: tells how it ended and records the findings, with a second look at a node where a
/// rank failed. Only the leader's answer is whole. `asks_driver` is as for find_failed_gpus.
AttemptRecord report_attempt(const Agent& agent, const Placement& placed, const Launch& launch,
                             const AttemptResult& result, bool asks_driver, JobRecord& record);

}  // namespace gpulaunch
