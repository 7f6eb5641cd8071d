#pragma once

// The abstract namespace of unix sockets, used as a table of names that die with their owners.

#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/descriptor.hpp"

namespace gpulaunch {

/// Holds `name`, cut to the 107 bytes that fit. Empty if it is taken. Throws Failure.
Descriptor bind_name(std::string_view name);

/// Asks whether names are bound, without taking any, even for a moment.
class NameFinder {
 public:
  NameFinder();
  [[nodiscard]] bool is_bound(std::string_view name) const;

 private:
  Descriptor socket_;
};

/// Every bound name that starts with `prefix`. Some sandboxes list none.
std::vector<std::string> list_bound_names(std::string_view prefix);

}  // namespace gpulaunch
