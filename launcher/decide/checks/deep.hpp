#pragma once

#include "launcher/model/deep_figures.hpp"
#include "launcher/model/finding.hpp"

namespace gpulaunch {

/// What the deep check's results show, beside each other and beside a good node's, if there are
/// any. Each finding has its GPUs and their hosts.
Findings judge_deep_results(const DeepResults& results, const DeepResults& expected);

/// Past the first few of a kind, one finding stands for all the rest.
Findings with_crowds_merged(const Findings& all);

}  // namespace gpulaunch
