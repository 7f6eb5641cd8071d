#pragma once

#include <optional>

#include "launcher/cluster/outer_launcher.hpp"
#include "launcher/cluster/rendezvous.hpp"
#include "runtime/base/environment.hpp"

namespace gpulaunch {

inline constexpr const char* token_variable = "GPULAUNCH_TOKEN";
/// Set by a gpulaunch that hands over, to say what it asked for: a task for each of the "ranks", or
/// for each of the "nodes".
inline constexpr const char* hand_over_variable = "GPULAUNCH_HAND_OVER";
/// Where the coordinator of an elastic job listens, if that is the gpulaunch that has handed over.
inline constexpr const char* coordinator_variable = "GPULAUNCH_COORDINATOR";
/// Stands before the name of each variable that the hand-over has hidden from srun.
inline constexpr std::string_view held_back_prefix = "GPULAUNCH_HELD_BACK_";

/// This gpulaunch's part in a job.
struct Role {
  std::optional<OuterTask> task;  // If another launcher started it, and numbers it.
  bool by_hand = false;           // --node-rank numbers it.
  bool has_own_log = false;       // Nobody who reads its output sees the leader's.
  std::string handed_over;        // The value of hand_over_variable.
  Rendezvous rendezvous;
  Findings findings;

  [[nodiscard]] bool is_alone() const { return !task && !by_hand; }
};

/// Throws Refusal if the options contradict each other, or the agents would have no rendezvous.
Role choose_role(const ClusterRequest& request, const Environment& env);

}  // namespace gpulaunch
