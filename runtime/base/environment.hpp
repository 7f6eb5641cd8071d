#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace gpulaunch {

/// Environment variables as a value, so that what reads them stays a pure function.
using Environment = std::map<std::string, std::string, std::less<>>;

Environment current_environment();
/// One variable of this process, without a copy of them all.
std::optional<std::string> own_variable(const char* name);
std::optional<std::string> lookup(const Environment& environment, std::string_view name);
/// `base`, with every variable of `changes` set.
Environment overlay(Environment base, const Environment& changes);

}  // namespace gpulaunch
