#pragma once

#include <map>
#include <string>
#include <vector>

#include "launcher/verify/trial.hpp"
#include "runtime/base/duration.hpp"

namespace gpulaunch {

/// This agent's verifier ranks during one trial, and their deadlines. Time is passed in.
class TrialState {
 public:
  explicit TrialState(const Trial& trial) : trial_(trial) {}

  void add_rank(int rank, const std::string& host);
  void on_report(verifier::Report report);
  /// True if the rank has left without a last report, so that its peers must be halted.
  bool on_exit(int rank, bool was_stopped);
  /// Lets time pass, and gives the ranks that have just missed their deadline.
  std::vector<int> advance(Duration time);

  /// Whether every rank that is left should have exited long ago: it is stopped, or in the kernel.
  [[nodiscard]] bool only_stuck_ranks_remain() const;
  /// What the slowest rank has been at for over a second: "cuInit on rank 2 (5 s)". Else empty.
  [[nodiscard]] std::string long_wait() const;
  [[nodiscard]] Reports reports() const;

 private:
  struct Watched {
    verifier::Report report;
    Duration silence{};
    bool exited = false;
  };
  [[nodiscard]] Duration deadline_of(const verifier::Report& report) const;

  const Trial& trial_;
  std::map<int, Watched> ranks_;
  Duration elapsed_{};
};

}  // namespace gpulaunch
