#include "launcher/model/request.hpp"

#include <array>

namespace gpulaunch {

std::span<const std::string_view> enum_names(Visibility /*visibility*/) {
  static constexpr std::array<std::string_view, 4> names{"auto", "own", "all", "rotate"};
  return names;
}

std::span<const std::string_view> enum_names(MaskFormat /*format*/) {
  static constexpr std::array<std::string_view, 2> names{"uuid", "index"};
  return names;
}

std::span<const std::string_view> enum_names(Binding /*binding*/) {
  static constexpr std::array<std::string_view, 3> names{"numa", "cores", "none"};
  return names;
}

}  // namespace gpulaunch
