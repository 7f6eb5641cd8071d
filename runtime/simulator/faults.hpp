#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/machine/machine_file.hpp"

namespace gpulaunch::simulator {

/// What a call concerns.
struct Subject {
  std::vector<int> gpus;     // By nvidia-smi's number. One, but all that are visible for cuInit.
  std::vector<int> members;  // The GPUs of the communicator's ranks, if there is one.
  std::string_view kernel;
};

/// What is left for the call itself to do about its faults.
struct Verdict {
  int error = 0;
  std::string message;
  bool wrong_data = false;
  std::optional<double> bandwidth_gbs;
};

/// Every stand-in call starts here. It is logged to GPULAUNCH_SIMULATOR_TRACE, and then delays,
/// hangs or crashes if a fault says so.
Verdict intercept(std::string_view call, const Subject& subject = {});

/// Why the library (with a null `symbol`) or its symbol is not there, or null if it is.
const char* absence(std::string_view soname, const char* symbol);

}  // namespace gpulaunch::simulator
