#pragma once

#include <optional>
#include <vector>

#include "launcher/commands/check.hpp"
#include "launcher/decide/checks/checks.hpp"
#include "launcher/job/placement.hpp"
#include "launcher/model/deep_figures.hpp"

namespace gpulaunch {

struct Preflight {
  Placement placed;
  std::vector<CheckResult> results;  // With --skip-check applied.
  std::optional<Verification> verification;
  DeepResults deep;
};

/// Makes every check, then the all-reduce on the job's own mapping. Collective.
Preflight run_preflight(const CheckCommand& command, const Agent& caller);

}  // namespace gpulaunch
