#include <array>

#include "launcher/observe/probe/child/host.hpp"
#include "launcher/observe/probe/child/nvml_device.hpp"

namespace gpulaunch {
namespace {

using nvml::Result;

Reading<uint64_t> read_ecc_errors(NvmlDevice& device, nvml::EccError kind) {
  uint64_t count = 0;
  return device.reading<uint64_t>(
      device.call(device.api.ecc_errors, kind, nvml::EccCounter::since_load, &count), count);
}

Reading<Recovery> read_recovery(NvmlDevice& device) {
  nvml::FieldValue field{.field = nvml::Field::recovery_action};
  Result result = device.call(device.api.field_values, 1, &field);
  if (result == Result::success) result = device.note(field.result);
  if (result == Result::success && field.value.u32 >= enum_names(Recovery{}).size()) {
    return Unavailable{"action " + std::to_string(field.value.u32) + " is newer than gpulaunch"};
  }
  return device.reading<Recovery>(result, field.value.u32);
}

Reading<std::vector<Slowdown>> read_slowdowns(NvmlDevice& device) {
  uint64_t bits = 0;
  const Result result = device.call(device.api.clock_reasons, &bits);
  std::vector<Slowdown> slowdowns;
  for (size_t i = 0; i < nvml::slowdown_bits.size(); ++i) {
    if ((bits & nvml::slowdown_bits[i]) != 0) slowdowns.push_back(static_cast<Slowdown>(i));
  }
  return device.reading<std::vector<Slowdown>>(result, slowdowns);
}

Reading<int> read_watts(NvmlDevice& device, const nvml::Call<nvml::Device, unsigned*>& query) {
  unsigned milliwatts = 0;
  const Result result = device.call(query, &milliwatts);
  return device.reading<int>(result, milliwatts / 1000);
}

/// A virtual machine's ports are emulated, and state widths that the host need not have.
Reading<int> read_real_slot_width(NvmlDevice& device, const std::string& pci) {
  const auto mode = device.ask<nvml::Virtualization>(device.api.virtualization);
  if (known(mode) == nullptr) return std::get<Unavailable>(mode);
  if (*known(mode) != nvml::Virtualization::none) return Unavailable{"this is a virtual machine"};
  return read_slot_width(pci);
}

/// Asks in the newest form that the driver has.
Result ask_fabric(NvmlDevice& device, nvml::FabricInfoV& info) {
  Result result = device.call(device.api.fabric_info, &info);
  if (result == Result::argument_version_mismatch) {
    info = {.version = nvml::fabric_info_v2};
    result = device.call(device.api.fabric_info, &info);
  }
  if (result != Result::function_not_found) return result;
  nvml::FabricInfo first{};
  result = device.call(device.api.fabric_info_v1, &first);
  info = {.status = first.status, .state = first.state};
  return result;
}

std::vector<FabricFault> faults_in(const nvml::FabricInfoV& info) {
  std::vector<FabricFault> faults;
  unsigned mask = info.health_mask;
  for (const FabricFault fault : {FabricFault::degraded_bandwidth, FabricFault::route_recovery,
                                  FabricFault::route_unhealthy, FabricFault::timeout_recovery}) {
    if ((mask & 0x3) == 1) faults.push_back(fault);
    mask >>= 2;
  }
  if ((mask & 0xf) >= 2) faults.push_back(FabricFault::misconfigured);
  if (info.summary == nvml::FabricSummary::unhealthy) faults.push_back(FabricFault::unhealthy);
  if (info.summary == nvml::FabricSummary::limited_capacity) {
    faults.push_back(FabricFault::limited_capacity);
  }
  return faults;
}

void read_fabric(NvmlDevice& device, GpuHealth& health) {
  nvml::FabricInfoV info;
  const Result result = ask_fabric(device, info);
  if (info.state > nvml::FabricState::completed) {
    health.fabric = Unavailable{"its state is newer than gpulaunch"};
    return;
  }
  const bool completed = info.state == nvml::FabricState::completed;
  const bool failed = completed && device.note(info.status) != Result::success;
  health.fabric =
      device.reading<Fabric>(result, failed ? Fabric::failed : static_cast<Fabric>(info.state));
  health.fabric_faults = device.reading<std::vector<FabricFault>>(
      result, completed ? faults_in(info) : std::vector<FabricFault>{});
}

}  // namespace

void read_health(NvmlDevice& device, Gpu& gpu, bool everything) {
  const nvml::Api& api = device.api;
  GpuHealth& health = gpu.health;
  std::array<unsigned, 4> rows{};
  const Result remap = device.call(api.remapped_rows, rows.data(), &rows[1], &rows[2], &rows[3]);
  health.rows_corrected = device.reading<int>(remap, rows[0]);
  health.rows_uncorrected = device.reading<int>(remap, rows[1]);
  health.remap_pending = device.reading<bool>(remap, rows[2]);
  health.remap_failed = device.reading<bool>(remap, rows[3]);
  health.retirement_pending = device.ask<bool>(api.retired_pages_pending);
  health.ecc_uncorrected = read_ecc_errors(device, nvml::EccError::uncorrected);
  health.ecc_corrected = read_ecc_errors(device, nvml::EccError::corrected);
  health.recovery = read_recovery(device);
  health.slowdowns = read_slowdowns(device);
  health.pcie_width = device.ask<int>(api.pcie_width);
  health.pcie_max_width = device.ask<int>(api.max_pcie_width);
  if (everything) read_fabric(device, health);

  // These explain a slowdown or a narrow link, so a launch needs them only if it meets one.
  const auto* slowdowns = known(health.slowdowns);
  const bool slowed = slowdowns != nullptr && !slowdowns->empty();
  if (!everything && !slowed && health.pcie_width == health.pcie_max_width) return;
  unsigned temperature = 0;
  health.temperature_c = device.reading<int>(
      device.call(api.temperature, nvml::Sensor::gpu, &temperature), temperature);
  nvml::Utilization utilization{};
  health.utilization_percent =
      device.reading<int>(device.call(api.utilization, &utilization), utilization.gpu_percent);
  health.pcie_slot_width = read_real_slot_width(device, gpu.pci);
  health.pcie_generation = device.ask<int>(api.pcie_generation);
  health.pcie_max_generation = device.ask<int>(api.max_pcie_generation);
  health.power_limit_w = read_watts(device, api.power_limit_mw);
  health.default_power_limit_w = read_watts(device, api.default_power_limit_mw);
  int current = 0;
  int pending = 0;
  gpu.ecc = device.reading<bool>(device.call(api.ecc_mode, &current, &pending), current);
}

}  // namespace gpulaunch
