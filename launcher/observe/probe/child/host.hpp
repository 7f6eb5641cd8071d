#pragma once

// What the probe reads without the driver. Containers and WSL lack many of these files.

#include <string>
#include <vector>

#include "runtime/base/environment.hpp"
#include "runtime/machine/machine.hpp"

namespace gpulaunch {

/// The facts that cost no more than reading a few files. Paths are taken below `root`.
Host read_host(const Environment& env, const std::string& root = "");

/// Adds those that wait for something else: network cards, name resolution, and nsys.
void read_slow_host_facts(Host& host, const Environment& env);
/// Of each RDMA port. Every one of these files is a question to the card's firmware.
void read_port_details(Host& host, const std::string& root);

/// The kernel, its memory settings, and the nvidia module with its device nodes.
void read_kernel_facts(Host& host, const std::string& root);
/// Loaded modules, PCI devices and the IOMMU: hundreds of files on a large node.
void read_hardware_facts(Host& host, const std::string& root);

/// Every core, through hwloc, which also reads the file named in HWLOC_XMLFILE. Empty if it fails.
std::vector<Core> read_cores();

/// The NUMA node of a PCI device in the file that HWLOC_XMLFILE names, so that it is numbered as
/// the cores are. Unknown with no such file.
Reading<int> numa_node_in_export(const std::string& pci);

/// The NUMA node of a PCI device, from sysfs. Asking NVML takes 10 ms for each GPU.
Reading<int> read_numa_node(const std::string& pci, const std::string& root = "");

/// The most lanes that every port on the way to a PCI device can carry. A card can have a switch of
/// its own, so the nearest port need not be the slot's.
Reading<int> read_slot_width(const std::string& pci, const std::string& root = "");

}  // namespace gpulaunch
