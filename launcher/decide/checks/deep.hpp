#pragma once

#include <map>
#include <string>

#include "launcher/model/deep_figures.hpp"
#include "launcher/model/finding.hpp"

namespace gpulaunch {

/// By UUID, why a GPU's copies to the host could be slow though its link is sound.
using Hindrances = std::map<std::string, std::string>;

/// What the deep check's results show, beside each other and beside a good node's, if there are
/// any. Each finding has its GPUs and their hosts.
Findings judge_deep_results(const DeepResults& results, const DeepResults& expected,
                            const Hindrances& hindrances);

/// Past the first few of a kind, one finding stands for all the rest.
Findings with_crowds_merged(const Findings& all);

}  // namespace gpulaunch
