#pragma once

#include "launcher/cli/command.hpp"

namespace gpulaunch {

/// `gpulaunch --help`.
std::string general_help();
/// `gpulaunch COMMAND --help`.
std::string command_help(const Command& command, const Options& options);

}  // namespace gpulaunch
