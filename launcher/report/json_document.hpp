#pragma once

#include "launcher/model/finding.hpp"
#include "launcher/model/plan.hpp"
#include "runtime/json/json.hpp"

namespace gpulaunch {

/// What every JSON document has: "format", "simulated" and "findings". A command sets the rest.
Json json_document(bool simulated, const Findings& findings);

/// What `plan --json` prints.
Json plan_document(const Plan& plan);

}  // namespace gpulaunch
