#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "launcher/model/finding.hpp"
#include "launcher/watch/observation.hpp"
#include "runtime/base/duration.hpp"

namespace gpulaunch {

/// Times how long NCCL's ranks have stayed apart in their counts with no progress.
class StallWatch {
 public:
  void observe(const RasStatus& status, TimePoint now);

  /// As of the last answer. Nothing if the ranks were level, or had just moved.
  [[nodiscard]] std::optional<Duration> stalled_for() const;
  [[nodiscard]] const std::optional<RasStatus>& status() const { return status_; }

 private:
  std::optional<RasStatus> status_;
  TimePoint since_;
  TimePoint answered_;
};

/// The members that the rest wait for. One that is behind in a communicator only because it waits
/// in another is left out, unless that is true of all: then they have deadlocked.
std::vector<RasMember> awaited_members(const RasStatus& status);

/// What the agent knows of a process on its own machine.
struct LocalProcess {
  int rank = 0;
  std::string state;  // "sleeping", "running", ...
};
using FindProcess = std::function<std::optional<LocalProcess>(int pid)>;

/// A warning.
Finding stall_finding(const RasStatus& status, Duration stalled, const FindProcess& find_process);

}  // namespace gpulaunch
