#include "runtime/machine/machine.hpp"

#include <set>

namespace gpulaunch {

std::vector<int> numa_nodes(const Machine& machine) {
  std::set<int> nodes;
  for (const Core& core : machine.cores) nodes.insert(core.numa_node);
  return {nodes.begin(), nodes.end()};
}

}  // namespace gpulaunch
