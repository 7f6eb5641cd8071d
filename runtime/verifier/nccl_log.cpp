#include "runtime/verifier/nccl_log.hpp"

#include <algorithm>

#include "runtime/base/text.hpp"

namespace gpulaunch::verifier {
namespace {

constexpr size_t longest_line = 1024;
constexpr size_t most_warnings = 3;

}  // namespace

void NcclLog::read(std::string_view bytes) {
  for (const char byte : bytes) {
    if (byte == '\n') {
      read_line(partial_);
      partial_.clear();
    } else if (partial_.size() < longest_line) {
      partial_ += byte;
    }
  }
}

void NcclLog::read_line(std::string_view line) {
  constexpr std::string_view warn = "NCCL WARN ";
  if (const size_t at = line.find(warn); at != std::string_view::npos) {
    const std::string text(trim(line.substr(at + warn.size())));
    if (warnings_.size() < most_warnings &&
        std::count(warnings_.begin(), warnings_.end(), text) == 0) {
      warnings_.push_back(text);
    }
    return;
  }

  // "Channel 00/0 : 0[0] -> 1[0] [send] via NET/Socket/0", or "... via P2P/CUMEM/read"
  constexpr std::string_view via = " via ";
  const size_t at = line.find(via);
  if (at == std::string_view::npos || !contains(line, " -> ")) return;
  const std::vector<std::string_view> parts = split(trim(line.substr(at + via.size())), '/');
  if (parts[0] == "direct shared memory") {  // Before NCCL 2.12.
    transports_.emplace("SHM");
  } else if (parts[0] == "NET" && parts.size() > 1) {
    transports_.insert("NET/" + std::string(parts[1]));
  } else {
    transports_.emplace(parts[0]);
  }
}

std::vector<std::string> NcclLog::take_transports() {
  std::vector<std::string> taken(transports_.begin(), transports_.end());
  transports_.clear();
  return taken;
}

}  // namespace gpulaunch::verifier
