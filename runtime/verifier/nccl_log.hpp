#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace gpulaunch::verifier {

/// Reads NCCL's debug log, which is the only place that tells which transport it took.
class NcclLog {
 public:
  /// Any piece of the log: lines may be split across calls.
  void read(std::string_view bytes);

  /// "P2P", "SHM", "NET/IB", "NET/Socket": those seen since the last call.
  std::vector<std::string> take_transports();
  /// The first few, which hold the cause. Later ones only pass it up.
  [[nodiscard]] const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  void read_line(std::string_view line);

  std::string partial_;
  std::set<std::string> transports_;
  std::vector<std::string> warnings_;
};

}  // namespace gpulaunch::verifier
