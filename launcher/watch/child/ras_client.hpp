#pragma once

#include <functional>

#include "launcher/watch/observation.hpp"

namespace gpulaunch {

/// Asks NCCL for its status at every interval, and reports each answer, until `report` returns
/// false. Nobody listens until a rank has started NCCL, so a refusal is not a failure.
void poll_ras(const WatchOrder& order, const std::function<bool(const Observation&)>& report);

}  // namespace gpulaunch
