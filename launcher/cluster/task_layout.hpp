#pragma once

#include <optional>
#include <vector>

#include "launcher/cluster/hand_over.hpp"

namespace gpulaunch {

/// The tasks that an outer launcher is to start.
struct TaskLayout {
  int nodes = 1;
  int tasks = 1;
  bool task_is_rank = false;  // Else there is one on each node, and it starts that node's ranks.
  bool leaves_this_node = false;
  std::vector<HostSlots> hosts;  // With the tasks of each. Empty where the scheduler knows them.

  [[nodiscard]] int most_on_a_node() const { return (tasks + nodes - 1) / nodes; }
};

/// Nothing if no outer launcher is needed. Throws Refusal.
std::optional<TaskLayout> lay_out_tasks(const HandOverInput& input);

}  // namespace gpulaunch
