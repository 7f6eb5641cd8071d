#pragma once

#include <set>

#include "launcher/job/elastic/steps.hpp"

namespace gpulaunch {

/// Collects the nodes that depart, and decides which of them are to blame. That takes a moment: a
/// connection also closes when the outer launcher ends a whole step.
class Losses {
 public:
  /// The hosts that are to blame go into `bad`. `warn` tells of a spare that was lost.
  Losses(EventLoop& loop, const NodePool& pool, const Steps* steps, BadParts& bad,
         std::function<void(const Finding&)> warn);

  /// `ends_attempt` is false for a spare.
  void add(const Departure& node, bool ends_attempt);
  /// Whether the attempt in hand cannot go on.
  [[nodiscard]] bool any() const { return !members_.empty(); }

  struct Batch {
    std::vector<Departure> nodes;  // Without the spares.
    bool step_was_ended = false;   // As a whole.
  };
  /// Blames those that have departed since the last call.
  Batch take();

  /// Whether mpirun is ending all its tasks, since one has died.
  [[nodiscard]] bool is_step_ending() const { return is_step_ending_; }
  /// The nodes whose tasks have gone with their step, through no fault of theirs. A new step
  /// begins.
  std::set<int> take_survivors();

 private:
  void blame_spares();

  EventLoop& loop_;
  const NodePool& pool_;
  const Steps* steps_;
  BadParts& bad_;
  std::function<void(const Finding&)> warn_;
  std::vector<Departure> members_;
  std::vector<Departure> spares_;
  std::set<int> survivors_;
  bool is_step_ending_ = false;
  EventLoop::Handle pause_;
};

/// The processes of a node are killed one after another, and so are the tasks of a step.
inline constexpr Duration time_to_kill_all = std::chrono::milliseconds(500);

}  // namespace gpulaunch
