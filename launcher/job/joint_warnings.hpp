#pragma once

#include <functional>
#include <map>

#include "launcher/cluster/agreement.hpp"
#include "launcher/cluster/cluster.hpp"

namespace gpulaunch {

/// The warnings that several agents' watchers raise while the ranks run. The first agent collects
/// them for a moment, so that what many have seen is told once.
class JointWarnings {
 public:
  using Say = std::function<void(const Finding&)>;

  /// `interval` is the watchers'. A guest with `has_own_log` also says its own warnings.
  JointWarnings(Cluster& cluster, Duration interval, bool has_own_log, Say say);

  void raise(const Finding& finding);
  /// False if the message is not a warning.
  bool receive(int agent, const wire::Message& message);
  /// Says what is still held back, and returns all that has been said.
  Findings finish();

 private:
  void collect(int agent, const Finding& finding);
  void say_collected();

  Cluster& cluster_;
  Duration interval_;
  bool has_own_log_;
  Say say_;
  std::map<int, Findings> collected_;  // By agent.
  Findings said_;
  bool knows_stall_ = false;
  EventLoop::Handle pause_;
  std::optional<Finding> own_stall_;
  EventLoop::Handle own_stall_pause_;
};

}  // namespace gpulaunch
