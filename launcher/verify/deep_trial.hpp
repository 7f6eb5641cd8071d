#pragma once

#include "launcher/model/deep_figures.hpp"
#include "launcher/verify/verify.hpp"
#include "runtime/verifier/task.hpp"

namespace gpulaunch {

/// Collective: runs one part of the deep check as the ranks of `plan`, each on its own. On the
/// leader, `results` has an entry for each of their GPUs, into which the figures go, and what is
/// returned tells of the ranks that failed or hung.
Findings run_deep_trial(const Machine& machine, const Plan& plan, const VerifyRequest& request,
                        const Environment& env, verifier::DeepTest test, DeepResults& results);

}  // namespace gpulaunch
