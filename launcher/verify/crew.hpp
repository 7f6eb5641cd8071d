#pragma once

#include <functional>

#include "launcher/verify/local_trial.hpp"
#include "launcher/verify/roster.hpp"
#include "launcher/verify/trial.hpp"

namespace gpulaunch {

/// Decides which trials to run, and gives what it made of them.
using Lead = std::function<std::string(const Roster&, const RunTrial&)>;

/// Collective. The first agent calls `lead` with the whole job's ranks, all run the trials that it
/// asks for, and all get its answer.
std::string run_trials(const Machine& machine, const VerifierLaunch& launch, const Lead& lead);

}  // namespace gpulaunch
