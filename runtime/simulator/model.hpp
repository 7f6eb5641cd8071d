#pragma once

#include <string>

#include "runtime/machine/machine_file.hpp"

namespace gpulaunch::simulator {

/// The machine that GPULAUNCH_SIMULATE names, with the failures that a snapshot recorded added to
/// its faults. A file that has been replaced is read again, so a test can change a running
/// machine; what was returned before stays valid. With no readable machine, there is no driver.
const MachineFile& model();

/// The variable's value, or "" if it is not set.
std::string variable(const char* name);

/// 13000 of "13.0", as CUDA and NVML report it. 0 if it is unknown.
int cuda_version_code(const Reading<std::string>& version);

/// Copies into a caller's buffer, cutting the text short if it must.
void copy_text(const std::string& text, char* buffer, size_t size);

}  // namespace gpulaunch::simulator
