#include "launcher/system/supervisor/line_stamper.hpp"

#include <fmt/core.h>

#include <chrono>
#include <ctime>

#include "launcher/system/local_time.hpp"

namespace gpulaunch {

std::string_view LineStamper::stamp(std::string_view bytes) {
  const auto now = std::chrono::system_clock::now();
  const std::string date = format_local_time(std::chrono::system_clock::to_time_t(now), "%FT%T");
  const std::string time =
      fmt::format("{}.{:03} ", date, now.time_since_epoch() / std::chrono::milliseconds(1) % 1000);
  stamped_.clear();
  for (const char byte : bytes) {
    if (byte != '\r' && (last_ == '\n' || (last_ == '\r' && byte != '\n'))) stamped_ += time;
    stamped_ += byte;
    last_ = byte;
  }
  return stamped_;
}

}  // namespace gpulaunch
