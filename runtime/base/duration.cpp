#include "runtime/base/duration.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>

#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

constexpr std::string_view number_characters = "0123456789.";

std::optional<double> parse_decimal(std::string_view text) {
  if (text.empty() || text.find_first_not_of(number_characters) != std::string_view::npos) {
    return std::nullopt;
  }
  const std::string terminated(text);
  char* end = nullptr;
  const double value = std::strtod(terminated.c_str(), &end);
  return *end == '\0' ? std::optional(value) : std::nullopt;
}

std::optional<double> clock_seconds(std::string_view text) {
  const auto day_and_time = split(text, '-');
  const auto fields = split(day_and_time.back(), ':');
  const bool has_days = day_and_time.size() == 2;
  if (day_and_time.size() > 2 || fields.size() > 3 || (has_days && fields.size() != 3)) {
    return std::nullopt;
  }
  const auto days = has_days ? parse_decimal(day_and_time.front()) : 0.0;
  double seconds = 0;
  for (const std::string_view field : fields) {
    const auto value = parse_decimal(field);
    if (!value || !days) return std::nullopt;
    seconds = seconds * 60 + *value;
  }
  return seconds + days.value_or(0) * 86400;
}

std::optional<double> unit_seconds(std::string_view text) {
  struct Unit {
    std::string_view name;
    double seconds;
  };
  static constexpr std::array<Unit, 6> units{
      {{"ms", 0.001}, {"s", 1}, {"m", 60}, {"min", 60}, {"h", 3600}, {"d", 86400}}};
  if (const auto bare = parse_decimal(text)) return bare;
  double seconds = 0;
  do {
    const auto number = text.substr(0, text.find_first_not_of(number_characters));
    text.remove_prefix(number.size());
    const auto name = text.substr(0, text.find_first_of(number_characters));
    text.remove_prefix(name.size());
    const auto value = parse_decimal(number);
    const auto* unit = std::find_if(units.begin(), units.end(),
                                    [&](const Unit& each) { return each.name == trim(name); });
    if (!value || unit == units.end()) return std::nullopt;
    seconds += *value * unit->seconds;
  } while (!text.empty());
  return seconds;
}

}  // namespace

std::optional<Duration> parse_duration(std::string_view text) {
  constexpr double longest_seconds = 1e9;  // Keeps now() + duration inside 64 bits.
  text = trim(text);
  const auto seconds = contains(text, ":") ? clock_seconds(text) : unit_seconds(text);
  if (!seconds || *seconds > longest_seconds) return std::nullopt;
  return from_seconds(*seconds);
}

std::string format_duration(Duration duration) {
  const double seconds = to_seconds(duration);
  if (seconds < 0.9995) return fmt::format("{:.0f} ms", seconds * 1000);
  if (seconds < 59.95) return fmt::format("{:g} s", std::round(seconds * 10) / 10);
  const long whole = std::lround(seconds);
  if (whole < 3600) {
    return whole % 60 == 0 ? fmt::format("{} min", whole / 60)
                           : fmt::format("{} min {} s", whole / 60, whole % 60);
  }
  return fmt::format("{} h {} min", whole / 3600, whole % 3600 / 60);
}

}  // namespace gpulaunch
