#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "launcher/logs/scanner.hpp"
#include "launcher/model/finding.hpp"

namespace gpulaunch {

struct ScannedLog {
  std::string name;
  RankLogs ranks;
  uint64_t lines = 0;
};

/// Why the job that wrote these logs failed: the cause, with the other ranks as consequences.
Findings explain_logs(const std::vector<ScannedLog>& logs);

}  // namespace gpulaunch
