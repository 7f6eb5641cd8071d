#pragma once

#include <string_view>
#include <vector>

#include "launcher/model/survey.hpp"

namespace gpulaunch {

/// Has py-spy, eu-stack or gdb, whichever is there and may attach, read the main thread's stack.
/// The last two stop the process while they do.
void take_native_stack(ProcessState& process, TimePoint deadline);

/// Reads what eu-stack or gdb printed. `maps` is the process's, and tells each address's file.
Stack parse_native_stack(std::string_view output, std::string_view maps);

}  // namespace gpulaunch
