#pragma once

// SHA-256 and HMAC, as in FIPS 180-4 and RFC 2104. The launcher links no crypto library, since it
// must start on machines that have little.

#include <string>
#include <string_view>

namespace gpulaunch {

/// In hex.
std::string sha256(std::string_view message);
/// In hex.
std::string hmac_sha256(std::string_view key, std::string_view message);
/// Takes the same time wherever the two differ.
bool is_same_secret(std::string_view a, std::string_view b);

}  // namespace gpulaunch
