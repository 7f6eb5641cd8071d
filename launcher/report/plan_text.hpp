#pragma once

#include <string>

#include "launcher/model/plan.hpp"

namespace gpulaunch {

/// The mapping: a headline, then a line for each rank. Without the findings.
std::string format_plan(const Plan& plan);
/// What each rank's environment gains: first what all have in common, then the rest by rank.
std::string format_environments(const Plan& plan);

}  // namespace gpulaunch
