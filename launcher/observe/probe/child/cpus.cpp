#include <hwloc.h>

#include <algorithm>
#include <memory>

#include "launcher/observe/probe/child/host.hpp"
#include "runtime/base/environment.hpp"

namespace gpulaunch {
namespace {

using Topology = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;

Topology load_topology() {
  hwloc_topology_t raw = nullptr;
  if (hwloc_topology_init(&raw) != 0) return {nullptr, hwloc_topology_destroy};
  Topology topology(raw, hwloc_topology_destroy);
  // A NUMA node whose parent is dropped moves up, and seems to serve a whole socket. On a live
  // machine hwloc gives it a Group, and reading the caches only costs time. In a described one it
  // may hang on anything.
  const Environment env = current_environment();
  if (env.contains("HWLOC_XMLFILE") || env.contains("HWLOC_SYNTHETIC")) {
    hwloc_topology_set_io_types_filter(raw, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
  } else {
    hwloc_topology_set_all_types_filter(raw, HWLOC_TYPE_FILTER_KEEP_NONE);
    hwloc_topology_set_type_filter(raw, HWLOC_OBJ_GROUP, HWLOC_TYPE_FILTER_KEEP_STRUCTURE);
  }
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

Reading<int> numa_node_in_export(const std::string& pci) {
  static const Topology topology =
      own_variable("HWLOC_XMLFILE") ? load_topology() : Topology(nullptr, hwloc_topology_destroy);
  hwloc_obj_t device =
      topology ? hwloc_get_pcidev_by_busidstring(topology.get(), pci.c_str()) : nullptr;
  if (device == nullptr) return Unavailable{"no exported topology has it"};
  const hwloc_obj* home = hwloc_get_non_io_ancestor_obj(topology.get(), device);
  const int first = hwloc_bitmap_first(home->nodeset);
  const hwloc_obj* node =
      hwloc_get_numanode_obj_by_os_index(topology.get(), static_cast<unsigned>(first));
  if (node == nullptr || hwloc_bitmap_isincluded(home->cpuset, node->cpuset) == 0) {
    return Unavailable{"it is equally near to several nodes"};
  }
  return first;
}

}  // namespace gpulaunch
