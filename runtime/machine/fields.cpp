// The names of a machine file's fields and values. Files that users have saved depend on them.

#include <array>

#include "runtime/json/codec.hpp"
#include "runtime/machine/machine.hpp"

namespace gpulaunch {

std::span<const std::string_view> enum_names(ComputeMode /*mode*/) {
  static constexpr std::array<std::string_view, 3> names{"shared", "exclusive", "prohibited"};
  return names;
}

std::span<const std::string_view> enum_names(GpuProcessKind /*kind*/) {
  static constexpr std::array<std::string_view, 3> names{"compute", "graphics", "mps_server"};
  return names;
}

std::span<const std::string_view> enum_names(LinkKind /*kind*/) {
  static constexpr std::array<std::string_view, 6> names{
      "nvlink", "pcie_switch", "pcie_switches", "host_bridge", "numa_node", "system"};
  return names;
}

std::span<const std::string_view> enum_names(Slowdown /*slowdown*/) {
  static constexpr std::array<std::string_view, 5> names{"power_cap", "hardware", "thermal",
                                                         "hardware_thermal", "power_brake"};
  return names;
}

std::span<const std::string_view> enum_names(Recovery /*recovery*/) {
  static constexpr std::array<std::string_view, 5> names{"none", "gpu_reset", "node_reboot",
                                                         "drain_p2p", "drain_and_reset"};
  return names;
}

std::span<const std::string_view> enum_names(Fabric /*fabric*/) {
  static constexpr std::array<std::string_view, 5> names{"none", "not_started", "in_progress",
                                                         "joined", "failed"};
  return names;
}

std::span<const std::string_view> enum_names(FabricFault /*fault*/) {
  static constexpr std::array<std::string_view, 7> names{
      "degraded_bandwidth", "route_recovery", "route_unhealthy", "timeout_recovery",
      "misconfigured",      "unhealthy",      "limited_capacity"};
  return names;
}

void describe(Fields& field, GpuProcess& process) {
  field("pid", process.pid);
  field("kind", process.kind);
  field("memory_mib", process.memory_mib);
  field("user", process.user);
  field("command", process.command);
}

void describe(Fields& field, MigSlice& slice) {
  field("uuid", slice.uuid);
  field("name", slice.name);
  field("memory_mib", slice.memory_mib);
  field("free_mib", slice.free_mib);
  field("processes", slice.processes);
  field("processes_error", slice.processes_error);
}

void describe(Fields& field, GpuLink& link) {
  field("peer", link.peer);
  field("kind", link.kind);
  field("nvlinks", link.nvlinks);
  field("p2p", link.p2p);
}

void describe(Fields& field, GpuHealth& health) {
  field("remap_pending", health.remap_pending);
  field("remap_failed", health.remap_failed);
  field("rows_corrected", health.rows_corrected);
  field("rows_uncorrected", health.rows_uncorrected);
  field("retirement_pending", health.retirement_pending);
  field("ecc_uncorrected", health.ecc_uncorrected);
  field("ecc_corrected", health.ecc_corrected);
  field("recovery", health.recovery);
  field("slowdowns", health.slowdowns);
  field("temperature_c", health.temperature_c);
  field("utilization_percent", health.utilization_percent);
  field("power_limit_w", health.power_limit_w);
  field("default_power_limit_w", health.default_power_limit_w);
  field("pcie_width", health.pcie_width);
  field("pcie_max_width", health.pcie_max_width);
  field("pcie_generation", health.pcie_generation);
  field("pcie_max_generation", health.pcie_max_generation);
  field("nvlinks_up", health.nvlinks_up);
  field("nvlinks_to_switches", health.nvlinks_to_switches);
  field("pcie_slot_width", health.pcie_slot_width);
  field("fabric", health.fabric);
  field("fabric_faults", health.fabric_faults);
}

void describe(Fields& field, Gpu& gpu) {
  field("index", gpu.index);
  field("uuid", gpu.uuid);
  field("name", gpu.name);
  field("pci", gpu.pci);
  field("minor", gpu.minor);
  field("compute_capability", gpu.compute_capability);
  field("memory_mib", gpu.memory_mib);
  field("free_mib", gpu.free_mib);
  field("numa_node", gpu.numa_node);
  field("memory_numa_node", gpu.memory_numa_node);
  field("compute_mode", gpu.compute_mode);
  field("lost", gpu.lost);
  field("mig_enabled", gpu.mig_enabled);
  field("mig_slices", gpu.mig_slices);
  field("links", gpu.links);
  field("processes", gpu.processes);
  field("processes_error", gpu.processes_error);
  field("persistence", gpu.persistence);
  field("ecc", gpu.ecc);
  field("vbios", gpu.vbios);
  field("health", gpu.health);
}

void describe(Fields& field, DeviceNode& node) {
  field("path", node.path);
  field("error", node.error);
}

void describe(Fields& field, SystemLibrary& library) {
  field("path", library.path);
  field("target", library.target);
  field("search_entry", library.search_entry);
}

void describe(Fields& field, NetworkInterface& interface) {
  field("name", interface.name);
  field("addresses", interface.addresses);
  field("running", interface.running);
  field("default_route", interface.default_route);
}

void describe(Fields& field, RdmaPort& port) {
  field("device", port.device);
  field("port", port.port);
  field("active", port.active);
  field("phys_state", port.phys_state);
  field("link_layer", port.link_layer);
  field("rate", port.rate);
  field("link_downed", port.link_downed);
}

void describe(Fields& field, NcclSetting& setting) {
  field("name", setting.name);
  field("value", setting.value);
  field("source", setting.source);
}

void describe(Fields& field, Host& host) {
  field("kernel", host.kernel);
  field("kernel_command_line", host.kernel_command_line);
  field("container", host.container);
  field("module_version", host.module_version);
  field("module_parameters", host.module_parameters);
  field("modules", host.modules);
  field("nvidia_pci_devices", host.nvidia_pci_devices);
  field("device_nodes", host.device_nodes);
  field("libraries", host.libraries);
  field("memory_mib", host.memory_mib);
  field("shm_mib", host.shm_mib);
  field("shm_free_mib", host.shm_free_mib);
  field("locked_memory_kib", host.locked_memory_kib);
  field("open_files", host.open_files);
  field("iommu", host.iommu);
  field("transparent_huge_pages", host.transparent_huge_pages);
  field("huge_pages", host.huge_pages);
  field("numa_balancing", host.numa_balancing);
  field("rdma_ports", host.rdma_ports);
  field("libibverbs", host.libibverbs);
  field("interfaces", host.interfaces);
  field("hostname_addresses", host.hostname_addresses);
  field("nccl_settings", host.nccl_settings);
  field("nsys", host.nsys);
  field("administrator", host.administrator);
}

void describe(Fields& field, Core& core) {
  field("cpus", core.cpus);
  field("numa_node", core.numa_node);
  field("socket", core.socket);
}

void describe(Fields& field, DriverFault& fault) {
  field("call", fault.call);
  field("code", fault.code);
  field("message", fault.message);
  field("timed_out", fault.timed_out);
  if (fault.crashed || field.source() != nullptr) field("crashed", fault.crashed);
}

void describe(Fields& field, CudaView& view) {
  field("fault", view.fault);
  field("uuids", view.uuids);
  field("version", view.version);
}

void describe(Fields& field, Machine& machine) {
  field("hostname", machine.hostname);
  field("simulated", machine.simulated);
  field("nvml_fault", machine.nvml_fault);
  field("driver", machine.driver);
  field("cuda", machine.cuda);
  field("gpus", machine.gpus);
  field("cuda_view", machine.cuda_view);
  field("cores", machine.cores);
  field("allowed_cpus", machine.allowed_cpus);
  field("health_fault", machine.health_fault);
  field("host", machine.host);
}

}  // namespace gpulaunch
