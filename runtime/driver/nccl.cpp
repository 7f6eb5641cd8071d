#include "runtime/driver/nccl.hpp"

#include <fmt/core.h>

#include "runtime/base/text.hpp"

namespace gpulaunch::nccl {

std::string error_text(const Api& api, Result result) {
  const char* words = api.error_string(result);
  std::string text =
      words != nullptr ? words : fmt::format("NCCL error {}", static_cast<int>(result));
  const char* warning = api.last_error(nullptr);
  if (warning != nullptr && !trim(warning).empty()) text.append(": ").append(trim(warning));
  return text;
}

std::string format_version(int code) {
  const int major_unit = code < 10000 ? 1000 : 10000;  // The minor number got a digit in 2.9.
  return fmt::format("{}.{}.{}", code / major_unit, code % major_unit / 100, code % 100);
}

}  // namespace gpulaunch::nccl
