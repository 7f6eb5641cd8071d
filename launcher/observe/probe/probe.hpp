#pragma once

#include <chrono>
#include <functional>
#include <string>

#include "runtime/base/duration.hpp"
#include "runtime/base/environment.hpp"
#include "runtime/machine/machine.hpp"

namespace gpulaunch {

enum class ProbeDepth {
  cores,  // Only which of the allowed CPUs share a core. It usually needs no child.
  cpus,   // Their sockets and NUMA nodes too. No driver is loaded.
  quick,  // What a launch needs, in tens of milliseconds. CUDA is asked only where that must be.
  full,   // CUDA's view, and every fact of health, host and network.
};

struct ProbeRequest {
  ProbeDepth depth = ProbeDepth::quick;
  /// For all of it. A driver that takes a minute to start is slow, not dead.
  Duration deadline = std::chrono::seconds(180);
  /// Called once a second during a long wait, with the call in progress and the time so far.
  std::function<void(const std::string&, Duration)> on_waiting;
  /// Unless it is empty, processes that give the same and ask at the same time may share one
  /// answer.
  std::string group;
};

/// Observes the machine as a program started with `env` would. The driver is loaded only in
/// children: what fails, crashes or hangs there is part of the result.
Machine probe_machine(const Environment& env, const ProbeRequest& request = {});

/// `env`, with the variables that put a process on a built-in machine or on a machine file.
/// Throws Refusal if there is no such machine, or its file is broken.
Environment simulation_environment(const std::string& name_or_file, Environment env);

/// Where `env` names a simulated machine, replaces what was read from this computer's kernel with
/// what its file says. The GPUs have come through the simulator's libraries already.
void replay_host(Machine& machine, const Environment& env);

}  // namespace gpulaunch
