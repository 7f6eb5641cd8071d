#pragma once

#include <array>
#include <ctime>
#include <string>

namespace gpulaunch {

/// `form` is strftime's. Empty for a time that has no date.
inline std::string format_local_time(std::time_t time, const char* form) {
  std::tm parts{};
  std::array<char, 64> text{};
  if (::localtime_r(&time, &parts) == nullptr) return "";
  return {text.data(), std::strftime(text.data(), text.size(), form, &parts)};
}

}  // namespace gpulaunch
