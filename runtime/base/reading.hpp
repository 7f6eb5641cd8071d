#pragma once

#include <string>
#include <variant>

namespace gpulaunch {

struct Unavailable {
  std::string reason;
  bool operator==(const Unavailable&) const = default;
};

/// The answer to a query that may fail. Unknown is never a pass and never a zero.
template <class T>
using Reading = std::variant<Unavailable, T>;

/// The value, or null if it is unknown.
template <class T>
const T* known(const Reading<T>& reading) {
  return std::get_if<T>(&reading);
}

}  // namespace gpulaunch
