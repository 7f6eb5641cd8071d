#pragma once

#include <optional>
#include <vector>

#include "launcher/model/verification.hpp"
#include "launcher/verify/roster.hpp"
#include "launcher/verify/trial.hpp"

namespace gpulaunch {

std::vector<RankStartup> startup_of(const Roster& roster, const Reports& reports);

/// A warning if a step took longer than it does on any healthy machine.
std::optional<Finding> find_slow_start(const Roster& roster, const Reports& reports);

/// The time that a rank took by itself: up to its first kernel, and so with no wait for a peer.
double own_startup_s(const verifier::Report& report);

}  // namespace gpulaunch
