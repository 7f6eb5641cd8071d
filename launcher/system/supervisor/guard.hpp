#pragma once

#include <sys/types.h>

#include <functional>

#include "runtime/base/duration.hpp"

namespace gpulaunch {

struct AgentEnd {
  int status = 0;
  bool was_told_to_end = false;  // The guard had passed on such a signal.
  bool was_killed = false;       // By another than those, so that the job had no orderly end.
};

/// Called in the guard alone.
struct GuardHooks {
  std::function<void()> on_start;
  std::function<void(const AgentEnd&)> on_end;  // Once nothing of the job is left.
};

/// Runs `agent` in a child with a session of its own, and returns its status. This process, the
/// guard, keeps the terminal and passes signals on. Each ends the job if the other dies.
///
/// The agent is plain blocking code. While it has no Supervisor, a terminating signal simply kills
/// it, and the guard then kills whatever it had started. Its exceptions leave through this
/// function, in the child, so that `main` prints them; its return value goes the same way.
int run_guarded(const std::function<int()>& agent, const GuardHooks& hooks = {});

/// Before run_guarded, where other ranks may take the place of this node's: an agent that has been
/// stopped for so long, while the guard has not, is killed with its ranks.
void limit_agent_stop(Duration longest);

/// The gpulaunch that the user started.
pid_t guard_pid();

}  // namespace gpulaunch
