#include "launcher/probe/child/cpus.hpp"

#include <hwloc.h>

#include <memory>

#include "runtime/base/files.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

using Topology = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;

Topology load_topology() {
  hwloc_topology_t raw = nullptr;
  if (hwloc_topology_init(&raw) != 0) return {nullptr, hwloc_topology_destroy};
  Topology topology(raw, hwloc_topology_destroy);
  hwloc_topology_set_all_types_filter(raw, HWLOC_TYPE_FILTER_KEEP_NONE);
  hwloc_topology_set_type_filter(raw, HWLOC_OBJ_CORE, HWLOC_TYPE_FILTER_KEEP_ALL);
  hwloc_topology_set_type_filter(raw, HWLOC_OBJ_PACKAGE, HWLOC_TYPE_FILTER_KEEP_ALL);
  hwloc_topology_set_flags(raw, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
  // This component moves the thread onto each CPU in turn, which takes long on a busy node.
  hwloc_topology_set_components(raw, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
  if (hwloc_topology_load(raw) != 0) topology.reset();
  return topology;
}

Core describe_core(hwloc_topology_t topology, hwloc_obj_t object) {
  Core core;
  for (int cpu = -1; (cpu = hwloc_bitmap_next(object->cpuset, cpu)) >= 0;) core.cpus.push_back(cpu);
  // The lowest-numbered local node is the DRAM; HBM and CXL memory come after it.
  core.numa_node = std::max(hwloc_bitmap_first(object->nodeset), 0);
  if (const auto* package = hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_PACKAGE, object)) {
    core.socket = static_cast<int>(package->logical_index);
  }
  return core;
}

}  // namespace

std::vector<Core> read_cores() {
  std::vector<Core> cores;
  const Topology topology = load_topology();
  if (!topology) return cores;
  const int depth = hwloc_get_type_or_below_depth(topology.get(), HWLOC_OBJ_CORE);
  for (hwloc_obj_t core = nullptr;
       (core = hwloc_get_next_obj_by_depth(topology.get(), depth, core)) != nullptr;) {
    cores.push_back(describe_core(topology.get(), core));
  }
  return cores;
}

Reading<int> read_numa_node(const std::string& pci) {
  const std::string text = read_file("/sys/bus/pci/devices/" + pci + "/numa_node").value_or("");
  const int node = parse_integer<int>(trim(text)).value_or(-1);
  if (node < 0) return Unavailable{"the firmware names no node"};
  return node;
}

}  // namespace gpulaunch
