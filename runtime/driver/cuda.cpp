#include "runtime/driver/cuda.hpp"

#include <fmt/core.h>

#include "runtime/base/text.hpp"

namespace gpulaunch::cuda {

std::string error_text(const Api& api, Result result) {
  const char* text = nullptr;
  if (api.error_string(result, &text) == Result::success && text != nullptr) return text;
  // The toolkit's stub fails every call, the one above too.
  if (result == Result::stub_library) return "CUDA driver is a stub library";
  return fmt::format("CUDA error {}", static_cast<int>(result));
}

Result device_uuid(const Api& api, Device device, Uuid& uuid) {
  return api.uuid_v2 ? api.uuid_v2(&uuid, device) : api.uuid_v1(&uuid, device);
}

std::string format_uuid(const Uuid& uuid) {
  std::string text;
  for (size_t i = 0; i < uuid.size(); ++i) {
    if (i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    text += fmt::format("{:02x}", uuid[i]);
  }
  return text;
}

std::optional<Uuid> parse_uuid(std::string_view text) {
  if (text.starts_with("GPU-") || text.starts_with("MIG-")) text.remove_prefix(4);
  std::string digits(text);
  std::erase(digits, '-');
  Uuid uuid{};
  if (digits.size() != 2 * uuid.size()) return std::nullopt;
  for (size_t i = 0; i < uuid.size(); ++i) {
    const auto byte = parse_integer<uint8_t>(digits.substr(2 * i, 2), 16);
    if (!byte) return std::nullopt;
    uuid[i] = *byte;
  }
  return uuid;
}

}  // namespace gpulaunch::cuda
