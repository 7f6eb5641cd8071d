#pragma once

#include "runtime/verifier/task.hpp"

namespace gpulaunch::verifier {

/// Does one rank's task, reports through the store and ends the process. Throws only if there is
/// no store to report to.
[[noreturn]] void run_rank(const Task& task);

}  // namespace gpulaunch::verifier
