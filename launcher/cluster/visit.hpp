#pragma once

#include "launcher/cluster/meeting.hpp"

namespace gpulaunch {

/// A guest's part of a meeting: calls until the first agent welcomes it. `handlers` get all that
/// follows the welcome. Throws Refusal.
Link visit_first(EventLoop& loop, const Meeting& meeting, const Channel::Handlers& handlers);

}  // namespace gpulaunch
