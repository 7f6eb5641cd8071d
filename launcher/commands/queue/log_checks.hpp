#pragma once

#include "launcher/commands/queue/sweep.hpp"

namespace gpulaunch {

/// Throws Refusal if two jobs would write one file, or the first job's log would replace a file
/// that is no log, or one that a misplaced --pick was meant to keep.
void check_logs(const Sweep& sweep);

}  // namespace gpulaunch
