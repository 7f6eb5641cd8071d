#pragma once

#include <string>
#include <vector>

#include "runtime/machine/machine.hpp"

namespace gpulaunch {

/// Every core, through hwloc, which also reads the file named in HWLOC_XMLFILE. Empty if it fails.
std::vector<Core> read_cores();

/// The NUMA node of a PCI device, from sysfs. Asking NVML takes 10 ms for each GPU.
Reading<int> read_numa_node(const std::string& pci);

}  // namespace gpulaunch
