#pragma once

#include <functional>

#include "launcher/verify/roster.hpp"
#include "launcher/verify/trial.hpp"
#include "launcher/verify/verify.hpp"

namespace gpulaunch {

struct Verifying {
  const Roster& roster;
  const VerifyRequest& request;
  bool simulated = false;
  std::function<bool(const NcclSwitch&)> is_set;
  RunTrial run;
};

/// A trial of all the ranks together, with the request's deadlines.
Trial first_trial(const Roster& roster, const VerifyRequest& request);

/// The whole verification, as decisions alone: `run` does the work. Skips are not yet applied.
Verification conduct_verification(const Verifying& verifying);

}  // namespace gpulaunch
