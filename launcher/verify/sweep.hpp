#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gpulaunch {

/// Reads 8, 512K, 64m, 1.5G, 1GiB and "64 MB". All units are powers of 1024, as in nccl-tests.
/// Nothing for less than a byte or more than 1 TiB.
std::optional<uint64_t> parse_size(std::string_view text);

/// From `least`, times `factor` each time, up to `most`.
std::vector<uint64_t> sweep_sizes(uint64_t least, uint64_t most, int factor);

/// nccl-tests' names, from a list such as "float,bf16" or "all". Nothing if one is unknown.
std::optional<std::vector<std::string>> parse_types(std::string_view text);

}  // namespace gpulaunch
