#pragma once

#include <string>

#include "launcher/model/finding.hpp"
#include "launcher/verify/roster.hpp"
#include "launcher/verify/trial.hpp"

namespace gpulaunch {

struct NodeComparison {
  std::string agreement;  // "4 nodes agree: driver 580.178.04, NCCL 2.28.3, 8 GPUs". May be empty.
  Findings outliers;
};

/// Sets the nodes' drivers, NCCLs, GPUs and start-up times side by side. Empty for one node.
NodeComparison compare_nodes(const Roster& roster, const Reports& reports);

}  // namespace gpulaunch
