#include "launcher/verify/sweep.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "runtime/base/text.hpp"
#include "runtime/verifier/task.hpp"

namespace gpulaunch {

std::optional<uint64_t> parse_size(std::string_view text) {
  const std::string lower = to_lower(trim(text));
  const std::string digits = lower.substr(0, lower.find_first_not_of("0123456789."));
  char* end = nullptr;
  double bytes = std::strtod(digits.c_str(), &end);
  if (*end != '\0') return std::nullopt;

  std::string_view unit = trim(std::string_view(lower).substr(digits.size()));
  const size_t power =
      unit.empty() ? std::string_view::npos : std::string_view("kmgt").find(unit[0]);
  if (power != std::string_view::npos) {
    bytes *= static_cast<double>(uint64_t{1024} << (10 * power));
    unit.remove_prefix(unit.substr(1).starts_with('i') ? 2 : 1);
  }
  if ((!unit.empty() && unit != "b") || bytes < 1 || bytes > 0x1p40) return std::nullopt;
  return static_cast<uint64_t>(bytes);
}

std::vector<uint64_t> sweep_sizes(uint64_t least, uint64_t most, int factor) {
  std::vector<uint64_t> sizes;
  for (uint64_t bytes = least; bytes <= most; bytes *= static_cast<uint64_t>(factor)) {
    sizes.push_back(bytes);
  }
  return sizes;
}

std::optional<std::vector<std::string>> parse_types(std::string_view text) {
  constexpr auto aliases = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"float16", "half"},
      {"fp16", "half"},
      {"float32", "float"},
      {"fp32", "float"},
      {"float64", "double"},
      {"fp64", "double"},
      {"bf16", "bfloat16"},
      {"int", "int32"},
  });
  std::vector<std::string> types;
  for (const std::string_view piece : split(text, ',')) {
    std::string name = to_lower(trim(piece));
    for (const auto& [alias, meant] : aliases) {
      if (name == alias) name = meant;
    }
    bool is_known = false;
    for (const verifier::ElementType& type : verifier::element_types()) {
      if (name != type.name && name != "all") continue;
      is_known = true;
      if (std::count(types.begin(), types.end(), type.name) == 0) types.emplace_back(type.name);
    }
    if (!is_known) return std::nullopt;
  }
  return types;
}

}  // namespace gpulaunch
