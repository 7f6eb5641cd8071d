#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

namespace gpulaunch {

using Clock = std::chrono::steady_clock;
using TimePoint = Clock::time_point;
using Duration = Clock::duration;

/// Reads 90, 1.5, 250ms, 90s, 5m, 1h30m, 2d, 30:00 (minutes), 01:30:00 and 1-12:00:00.
std::optional<Duration> parse_duration(std::string_view text);
/// "250 ms", "4.5 s", "3 min 20 s", "2 h 5 min".
std::string format_duration(Duration duration);

inline double to_seconds(Duration duration) {
  return std::chrono::duration<double>(duration).count();
}

inline Duration from_seconds(double seconds) {
  return std::chrono::round<Duration>(std::chrono::duration<double>(seconds));
}

}  // namespace gpulaunch
