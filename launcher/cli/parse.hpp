#pragma once

#include <optional>

#include "launcher/cli/command.hpp"
#include "runtime/base/environment.hpp"

namespace gpulaunch {

/// Applies site defaults, then the command line. Nothing means that --help was asked for.
/// Throws a Refusal for bad usage.
std::optional<Invocation> parse_command_line(const Command& command, const Options& options,
                                             const std::vector<std::string>& words,
                                             const Environment& env);

}  // namespace gpulaunch
