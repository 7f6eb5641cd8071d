#include "runtime/verifier/sizing.hpp"

#include <algorithm>
#include <bit>

namespace gpulaunch::verifier {

std::optional<uint64_t> next_size(const SizingState& state) {
  // Taken whatever it costs: a few bytes alone would try one channel and one protocol.
  constexpr uint64_t first_bytes = 1 << 20;
  if (state.last_bytes == latency_bytes) return std::min(first_bytes, state.limit_bytes);

  // Time is taken to grow with size, which errs on the safe side. Doubling tells too little to
  // be worth its time.
  const uint64_t least = std::min(state.least_bytes, state.limit_bytes);
  for (const int growth : {16, 8, 4}) {
    const uint64_t bytes = std::min(state.last_bytes * growth, state.limit_bytes);
    if (bytes <= state.last_bytes) break;
    const auto factor = static_cast<int>(bytes / state.last_bytes);
    if (state.spent + state.last_took * factor <= state.budget) return bytes;
  }
  return state.last_bytes < least ? std::optional(least) : std::nullopt;
}

uint64_t size_limit(uint64_t free_bytes, int sharers) {
  // Two buffers, in at most half of this rank's share.
  const uint64_t each = free_bytes / 4 / static_cast<uint64_t>(sharers);
  return std::clamp<uint64_t>(std::bit_floor(each), 1024, largest_bytes);
}

}  // namespace gpulaunch::verifier
