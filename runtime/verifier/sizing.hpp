#pragma once

#include <cstdint>
#include <optional>

#include "runtime/base/duration.hpp"

namespace gpulaunch::verifier {

inline constexpr uint64_t latency_bytes = 8;
inline constexpr uint64_t largest_bytes = uint64_t{256} << 20;
/// Large enough for a link to show most of its bandwidth.
inline constexpr uint64_t judged_bytes = uint64_t{64} << 20;
inline constexpr Duration preflight_budget = std::chrono::milliseconds(300);
/// Enough to reach the largest size over NVLink, or over PCIe with P2P.
inline constexpr Duration launch_budget = std::chrono::milliseconds(80);

struct SizingState {
  uint64_t last_bytes = 0;
  Duration last_took{};  // With the filling and checking, but nothing that happens only once.
  Duration spent{};
  uint64_t limit_bytes = largest_bytes;
  uint64_t least_bytes = 0;  // Reached whatever the budget says.
  Duration budget = preflight_budget;
};

/// The next size to measure, or nothing if a larger one would not fit the memory or the budget.
std::optional<uint64_t> next_size(const SizingState& state);
/// The largest buffer for a rank with this much free memory, which `sharers` ranks draw on.
uint64_t size_limit(uint64_t free_bytes, int sharers);

}  // namespace gpulaunch::verifier
