#include "runtime/json/codec.hpp"

#include <fmt/core.h>

#include "runtime/base/error.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {

void reject_json(const Json& json, const std::string& place, std::string_view wanted) {
  std::string seen;
  if (json.as<Json::Array>() != nullptr) {
    seen = "a list";
  } else if (json.as<Json::Object>() != nullptr) {
    seen = "an object";
  } else {
    seen = json.compact().substr(0, 60);
  }
  throw Failure(fmt::format("{} is {}, but must be {}",
                            place.empty() ? "the document" : printable(place), seen, wanted));
}

size_t decode_name(const Json& json, const std::string& place,
                   std::span<const std::string_view> names) {
  const auto* text = json.as<std::string>();
  for (size_t i = 0; text != nullptr && i < names.size(); ++i) {
    if (names[i] == *text) return i;
  }
  reject_json(json, place, "one of " + join({names.begin(), names.end()}, ", "));
}

void Fields::ranges(std::string_view key, std::vector<int>& numbers) {
  std::string text = format_ranges(numbers);
  (*this)(key, text);
  if (source_ == nullptr) return;
  auto read = text.empty() ? std::vector<int>{} : parse_ranges(text);
  if (!read) reject_json(encode(text), place_of(key), "ranges such as 0-3,8");
  numbers = *std::move(read);
}

std::string Fields::place_of(std::string_view key) const {
  std::string place;
  place.reserve(place_.size() + 1 + key.size());
  if (!place_.empty()) place.append(place_).push_back('.');
  place.append(key);
  return place;
}

}  // namespace gpulaunch
