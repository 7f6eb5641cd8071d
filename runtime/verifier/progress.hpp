#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>

#include "gpulaunch/world.hpp"
#include "runtime/base/descriptor.hpp"
#include "runtime/verifier/nccl_log.hpp"
#include "runtime/verifier/report.hpp"

namespace gpulaunch::verifier {

/// Keeps this rank's report in the store, so that the agent knows where the rank was even if it
/// hangs or crashes. Its threads run until the process ends, so it must never be destroyed.
class Progress {
 public:
  /// Takes over stdout for NCCL's log. From now on, a halt of the task's fate ends the process.
  explicit Progress(const Task& task);

  /// Ends the step in progress, which is timed, and begins this one.
  void begin(Step step, double allowance_s = 0);
  /// Ends the step in progress. Until the next begins, this rank holds nobody up.
  void await_peers();
  /// The change is published with the next step.
  void note(const std::function<void(Report&)>& change);
  /// Closes the last of the report's results.
  void finish_group();

  /// Publishes the report and exits. A failure also halts the ranks that share this one's fate.
  [[noreturn]] void end(State state, std::optional<Fault> fault = std::nullopt);

 private:
  [[noreturn]] void halt();
  void capture_log();
  void drain_log();
  void close_step();
  void publish();

  const Task& task_;
  std::mutex mutex_;  // Guards all below.
  std::condition_variable began_waiting_;
  World world_;
  Report report_;
  std::optional<Timing> step_start_;  // The clocks' readings, not yet a difference.
  Descriptor log_pipe_;
  NcclLog log_;
};

}  // namespace gpulaunch::verifier
