#pragma once

#include <string>
#include <vector>

#include "runtime/driver/nvml_types.hpp"
#include "runtime/driver/shared_library.hpp"

namespace gpulaunch::nvml {

inline constexpr const char* soname = "libnvidia-ml.so.1";

template <class... Arguments>
using Call = Symbol<Result(Arguments...), Result::function_not_found>;

/// NVML's entry points. `const nvml::Api api;` loads the library, or throws LoadFailure.
struct Api {
  SharedLibrary library{driver_library_path(soname)};

  Symbol<const char*(Result), nullptr> error_string{library, "nvmlErrorString"};
  Call<> init{library, "nvmlInit_v2"};
  Call<char*, unsigned> driver_version{library, "nvmlSystemGetDriverVersion"};
  Call<int*> cuda_version{library, "nvmlSystemGetCudaDriverVersion"};
  Call<int*> cuda_version_v2{library, "nvmlSystemGetCudaDriverVersion_v2"};

  Call<unsigned*> device_count{library, "nvmlDeviceGetCount_v2"};
  Call<unsigned, Device*> device_by_index{library, "nvmlDeviceGetHandleByIndex_v2"};
  Call<const char*, Device*> device_by_uuid{library, "nvmlDeviceGetHandleByUUID"};
  Call<Device, char*, unsigned> name{library, "nvmlDeviceGetName"};
  Call<Device, char*, unsigned> uuid{library, "nvmlDeviceGetUUID"};
  Call<Device, char*, unsigned> vbios{library, "nvmlDeviceGetVbiosVersion"};
  Call<Device, unsigned*> minor_number{library, "nvmlDeviceGetMinorNumber"};
  Call<Device, PciInfo*> pci_info{library, "nvmlDeviceGetPciInfo_v3"};
  Call<Device, PciInfo*> pci_info_v2{library, "nvmlDeviceGetPciInfo_v2"};
  Call<Device, int*, int*> compute_capability{library, "nvmlDeviceGetCudaComputeCapability"};
  Call<Device, Memory*> memory{library, "nvmlDeviceGetMemoryInfo"};
  /// It succeeds only where the GPU's own memory is a NUMA node.
  Call<Device, unsigned*> memory_numa_node{library, "nvmlDeviceGetNumaNodeId"};
  Call<Device, Virtualization*> virtualization{library, "nvmlDeviceGetVirtualizationMode"};
  Call<Device, ComputeMode*> compute_mode{library, "nvmlDeviceGetComputeMode"};
  Call<Device, int*> persistence_mode{library, "nvmlDeviceGetPersistenceMode"};

  /// The current mode, then the pending one.
  Call<Device, unsigned*, unsigned*> mig_mode{library, "nvmlDeviceGetMigMode"};
  Call<Device, unsigned*> max_mig_devices{library, "nvmlDeviceGetMaxMigDeviceCount"};
  Call<Device, unsigned, Device*> mig_device{library, "nvmlDeviceGetMigDeviceHandleByIndex"};

  Call<Device, Device, Topology*> common_ancestor{library, "nvmlDeviceGetTopologyCommonAncestor"};
  Call<Device, Device, P2pCapability, P2pStatus*> p2p_status{library, "nvmlDeviceGetP2PStatus"};
  Call<Device, unsigned, int*> nvlink_state{library, "nvmlDeviceGetNvLinkState"};
  Call<Device, unsigned, NvLinkPeer*> nvlink_peer_type{library,
                                                       "nvmlDeviceGetNvLinkRemoteDeviceType"};
  Call<Device, unsigned, PciInfo*> nvlink_peer_pci{library, "nvmlDeviceGetNvLinkRemotePciInfo_v2"};
  Call<Device, FabricInfoV*> fabric_info{library, "nvmlDeviceGetGpuFabricInfoV"};
  Call<Device, FabricInfo*> fabric_info_v1{library, "nvmlDeviceGetGpuFabricInfo"};
  Call<Device, unsigned*> pcie_generation{library, "nvmlDeviceGetCurrPcieLinkGeneration"};
  Call<Device, unsigned*> max_pcie_generation{library, "nvmlDeviceGetMaxPcieLinkGeneration"};
  Call<Device, unsigned*> pcie_width{library, "nvmlDeviceGetCurrPcieLinkWidth"};
  Call<Device, unsigned*> max_pcie_width{library, "nvmlDeviceGetMaxPcieLinkWidth"};

  Call<Device, int*, int*> ecc_mode{library, "nvmlDeviceGetEccMode"};
  Call<Device, EccError, EccCounter, uint64_t*> ecc_errors{library, "nvmlDeviceGetTotalEccErrors"};
  /// Corrected rows, uncorrected rows, whether a remap is pending, whether one has failed.
  Call<Device, unsigned*, unsigned*, unsigned*, unsigned*> remapped_rows{
      library, "nvmlDeviceGetRemappedRows"};
  Call<Device, int*> retired_pages_pending{library, "nvmlDeviceGetRetiredPagesPendingStatus"};
  /// The older name, which every driver has, of nvmlDeviceGetCurrentClocksEventReasons.
  Call<Device, uint64_t*> clock_reasons{library, "nvmlDeviceGetCurrentClocksThrottleReasons"};
  Call<Device, ClockKind, unsigned*> clock_mhz{library, "nvmlDeviceGetClockInfo"};
  Call<Device, ClockKind, unsigned*> max_clock_mhz{library, "nvmlDeviceGetMaxClockInfo"};
  Call<Device, Sensor, unsigned*> temperature{library, "nvmlDeviceGetTemperature"};
  Call<Device, unsigned*> power_mw{library, "nvmlDeviceGetPowerUsage"};
  Call<Device, unsigned*> power_limit_mw{library, "nvmlDeviceGetEnforcedPowerLimit"};
  Call<Device, unsigned*> default_power_limit_mw{library,
                                                 "nvmlDeviceGetPowerManagementDefaultLimit"};
  Call<Device, Utilization*> utilization{library, "nvmlDeviceGetUtilizationRates"};
  Call<Device, int, FieldValue*> field_values{library, "nvmlDeviceGetFieldValues"};

  Call<Device, unsigned*, ProcessV1*> compute_processes_v1{library,
                                                           "nvmlDeviceGetComputeRunningProcesses"};
  Call<Device, unsigned*, Process*> compute_processes_v2{library,
                                                         "nvmlDeviceGetComputeRunningProcesses_v2"};
  Call<Device, unsigned*, ProcessV1*> graphics_processes_v1{
      library, "nvmlDeviceGetGraphicsRunningProcesses"};
  Call<Device, unsigned*, Process*> graphics_processes_v2{
      library, "nvmlDeviceGetGraphicsRunningProcesses_v2"};
  Call<unsigned, char*, unsigned> process_name{library, "nvmlSystemGetProcessName"};

  Call<EventSet*> create_event_set{library, "nvmlEventSetCreate"};
  Call<Device, uint64_t, EventSet> register_events{library, "nvmlDeviceRegisterEvents"};
  /// Waits for at most that many milliseconds.
  Call<EventSet, Event*, unsigned> wait_for_event{library, "nvmlEventSetWait_v2"};

  Call<Device, GpmSupport*> gpm_support{library, "nvmlGpmQueryDeviceSupport"};
  Call<GpmSample*> gpm_allocate{library, "nvmlGpmSampleAlloc"};
  Call<Device, GpmSample> gpm_sample{library, "nvmlGpmSampleGet"};
  Call<GpmMetrics*> gpm_metrics{library, "nvmlGpmMetricsGet"};
};

/// NVML's words for a result: "Not Supported".
std::string error_text(const Api& api, Result result);

/// The bits of `clock_reason` that hold a GPU back, in the order of Slowdown.
inline constexpr std::array slowdown_bits{
    clock_reason::power_cap, clock_reason::hardware_slowdown, clock_reason::software_thermal,
    clock_reason::hardware_thermal, clock_reason::power_brake};

/// The processes with a context on a device.
Result list_compute_processes(const Api& api, Device device, std::vector<Process>& processes);
Result list_graphics_processes(const Api& api, Device device, std::vector<Process>& processes);

}  // namespace gpulaunch::nvml
