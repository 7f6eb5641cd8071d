// runtime/driver declares what it loads, so that the launcher builds with no CUDA toolkit. Here
// those declarations meet the vendors' own.

#include <gtest/gtest.h>

#include "runtime/driver/nccl.hpp"
#include "runtime/driver/nvml.hpp"

// These two keep the first versions of calls declared, under their own names.
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#define __CUDA_API_VERSION_INTERNAL
#ifdef HAVE_NVML_H
#include <nvml.h>
#endif
#ifdef HAVE_CUDA_H
#include <cuda.h>
#endif
#undef __CUDA_API_VERSION_INTERNAL
#ifdef HAVE_NCCL_H
#include <nccl.h>
#endif

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace gpulaunch {
namespace {

/// What the calling convention sees of a type.
template <class T>
std::string shape() {
  if constexpr (std::is_pointer_v<T>) {
    return shape<std::remove_cv_t<std::remove_pointer_t<T>>>() + '*';
  } else if constexpr (!requires { sizeof(T); }) {
    return "opaque";
  } else if constexpr (std::is_class_v<T>) {
    // GPM's request ends in an array whose length changes with each release.
    return sizeof(T) > 4096 ? "long struct" : "struct" + std::to_string(sizeof(T));
  } else {
    return (std::is_floating_point_v<T> ? "float" : "int") + std::to_string(sizeof(T));
  }
}

template <>
[[maybe_unused]] std::string shape<void>() {
  return "opaque";
}

template <class Result, class... Arguments>
std::string signature(Result (* /*function*/)(Arguments...)) {
  return (shape<Result>() + ... + (' ' + shape<Arguments>()));
}

template <class T>
int64_t number(T value) {
  return static_cast<int64_t>(value);
}

#define HOLD(api, member, symbol)                                                   \
  EXPECT_EQ(signature(std::add_pointer_t<decltype(api::Api::member)::Signature>{}), \
            signature(decltype(&::symbol){}))                                       \
      << #symbol;
#define PLACE(type, member) std::tuple(sizeof(type), offsetof(type, member), sizeof(type::member))

TEST(VendorHeaders, NvmlCallsTakeWhatTheVendorDeclares) {
#if NVML_API_VERSION >= 13
#include "nvml_symbols.inc"
#else
  GTEST_SKIP() << "nvml.h of CUDA 13 was not found";
#endif
}

TEST(VendorHeaders, NvmlConstantsHaveTheVendorsValues) {
#if NVML_API_VERSION >= 13
  EXPECT_EQ(number(nvml::Result::uninitialized), number(NVML_ERROR_UNINITIALIZED));
  EXPECT_EQ(number(nvml::Result::invalid_argument), number(NVML_ERROR_INVALID_ARGUMENT));
  EXPECT_EQ(number(nvml::Result::not_supported), number(NVML_ERROR_NOT_SUPPORTED));
  EXPECT_EQ(number(nvml::Result::no_permission), number(NVML_ERROR_NO_PERMISSION));
  EXPECT_EQ(number(nvml::Result::not_found), number(NVML_ERROR_NOT_FOUND));
  EXPECT_EQ(number(nvml::Result::insufficient_size), number(NVML_ERROR_INSUFFICIENT_SIZE));
  EXPECT_EQ(number(nvml::Result::driver_not_loaded), number(NVML_ERROR_DRIVER_NOT_LOADED));
  EXPECT_EQ(number(nvml::Result::timeout), number(NVML_ERROR_TIMEOUT));
  EXPECT_EQ(number(nvml::Result::function_not_found), number(NVML_ERROR_FUNCTION_NOT_FOUND));
  EXPECT_EQ(number(nvml::Result::gpu_is_lost), number(NVML_ERROR_GPU_IS_LOST));
  EXPECT_EQ(number(nvml::Result::reset_required), number(NVML_ERROR_RESET_REQUIRED));
  EXPECT_EQ(number(nvml::Result::operating_system), number(NVML_ERROR_OPERATING_SYSTEM));
  EXPECT_EQ(number(nvml::Result::version_mismatch), number(NVML_ERROR_LIB_RM_VERSION_MISMATCH));
  EXPECT_EQ(number(nvml::Result::unknown), number(NVML_ERROR_UNKNOWN));
  EXPECT_EQ(number(nvml::ComputeMode::shared), number(NVML_COMPUTEMODE_DEFAULT));
  EXPECT_EQ(number(nvml::ComputeMode::exclusive_thread), number(NVML_COMPUTEMODE_EXCLUSIVE_THREAD));
  EXPECT_EQ(number(nvml::ComputeMode::prohibited), number(NVML_COMPUTEMODE_PROHIBITED));
  EXPECT_EQ(number(nvml::ComputeMode::exclusive), number(NVML_COMPUTEMODE_EXCLUSIVE_PROCESS));
  EXPECT_EQ(number(nvml::Topology::internal), number(NVML_TOPOLOGY_INTERNAL));
  EXPECT_EQ(number(nvml::Topology::single_switch), number(NVML_TOPOLOGY_SINGLE));
  EXPECT_EQ(number(nvml::Topology::multiple_switches), number(NVML_TOPOLOGY_MULTIPLE));
  EXPECT_EQ(number(nvml::Topology::host_bridge), number(NVML_TOPOLOGY_HOSTBRIDGE));
  EXPECT_EQ(number(nvml::Topology::numa_node), number(NVML_TOPOLOGY_NODE));
  EXPECT_EQ(number(nvml::Topology::system), number(NVML_TOPOLOGY_SYSTEM));
  EXPECT_EQ(number(nvml::P2pCapability::read), number(NVML_P2P_CAPS_INDEX_READ));
  EXPECT_EQ(number(nvml::P2pCapability::write), number(NVML_P2P_CAPS_INDEX_WRITE));
  EXPECT_EQ(number(nvml::P2pCapability::nvlink), number(NVML_P2P_CAPS_INDEX_NVLINK));
  EXPECT_EQ(number(nvml::P2pStatus::ok), number(NVML_P2P_STATUS_OK));
  EXPECT_EQ(number(nvml::P2pStatus::chipset_not_supported),
            number(NVML_P2P_STATUS_CHIPSET_NOT_SUPPORTED));
  EXPECT_EQ(number(nvml::P2pStatus::not_supported), number(NVML_P2P_STATUS_NOT_SUPPORTED));
  EXPECT_EQ(number(nvml::P2pStatus::unknown), number(NVML_P2P_STATUS_UNKNOWN));
  EXPECT_EQ(number(nvml::NvLinkPeer::gpu), number(NVML_NVLINK_DEVICE_TYPE_GPU));
  EXPECT_EQ(number(nvml::NvLinkPeer::nvswitch), number(NVML_NVLINK_DEVICE_TYPE_SWITCH));
  EXPECT_EQ(number(nvml::EccError::corrected), number(NVML_MEMORY_ERROR_TYPE_CORRECTED));
  EXPECT_EQ(number(nvml::EccError::uncorrected), number(NVML_MEMORY_ERROR_TYPE_UNCORRECTED));
  EXPECT_EQ(number(nvml::EccCounter::since_load), number(NVML_VOLATILE_ECC));
  EXPECT_EQ(number(nvml::EccCounter::lifetime), number(NVML_AGGREGATE_ECC));
  EXPECT_EQ(number(nvml::Field::nvlink_count), number(NVML_FI_DEV_NVLINK_LINK_COUNT));
  EXPECT_EQ(number(nvml::Field::recovery_action), number(NVML_FI_DEV_GET_GPU_RECOVERY_ACTION));
  EXPECT_EQ(number(nvml::FabricState::not_started), number(NVML_GPU_FABRIC_STATE_NOT_STARTED));
  EXPECT_EQ(number(nvml::FabricState::in_progress), number(NVML_GPU_FABRIC_STATE_IN_PROGRESS));
  EXPECT_EQ(number(nvml::FabricState::completed), number(NVML_GPU_FABRIC_STATE_COMPLETED));
  EXPECT_EQ(number(nvml::GpmMetricId::sm), number(NVML_GPM_METRIC_SM_UTIL));
  EXPECT_EQ(number(nvml::GpmMetricId::tensor), number(NVML_GPM_METRIC_ANY_TENSOR_UTIL));
  EXPECT_EQ(number(nvml::GpmMetricId::dram), number(NVML_GPM_METRIC_DRAM_BW_UTIL));
  EXPECT_EQ(number(nvml::ValueType::u32), number(NVML_VALUE_TYPE_UNSIGNED_INT));
  EXPECT_EQ(number(nvml::ValueType::u64), number(NVML_VALUE_TYPE_UNSIGNED_LONG_LONG));
  EXPECT_EQ(number(nvml::ClockKind::sm), number(NVML_CLOCK_SM));
  EXPECT_EQ(number(nvml::ClockKind::memory), number(NVML_CLOCK_MEM));
  EXPECT_EQ(number(nvml::clock_reason::idle), number(nvmlClocksThrottleReasonGpuIdle));
  EXPECT_EQ(number(nvml::clock_reason::power_cap), number(nvmlClocksThrottleReasonSwPowerCap));
  EXPECT_EQ(number(nvml::clock_reason::hardware_slowdown),
            number(nvmlClocksThrottleReasonHwSlowdown));
  EXPECT_EQ(number(nvml::clock_reason::software_thermal),
            number(nvmlClocksThrottleReasonSwThermalSlowdown));
  EXPECT_EQ(number(nvml::clock_reason::hardware_thermal),
            number(nvmlClocksThrottleReasonHwThermalSlowdown));
  EXPECT_EQ(number(nvml::clock_reason::power_brake),
            number(nvmlClocksThrottleReasonHwPowerBrakeSlowdown));
  EXPECT_EQ(number(nvml::event_type::xid), number(nvmlEventTypeXidCriticalError));
#else
  GTEST_SKIP() << "nvml.h of CUDA 13 was not found";
#endif
}

TEST(VendorHeaders, NvmlFieldsLieWhereTheVendorPutsThem) {
#if NVML_API_VERSION >= 13
  EXPECT_EQ(PLACE(nvml::PciInfo, domain), PLACE(nvmlPciInfo_t, domain));
  EXPECT_EQ(PLACE(nvml::PciInfo, bus), PLACE(nvmlPciInfo_t, bus));
  EXPECT_EQ(PLACE(nvml::PciInfo, device), PLACE(nvmlPciInfo_t, device));
  EXPECT_EQ(PLACE(nvml::PciInfo, bus_id), PLACE(nvmlPciInfo_t, busId));
  EXPECT_EQ(PLACE(nvml::Memory, total), PLACE(nvmlMemory_t, total));
  EXPECT_EQ(PLACE(nvml::Memory, free), PLACE(nvmlMemory_t, free));
  EXPECT_EQ(PLACE(nvml::Process, used_bytes), PLACE(nvmlProcessInfo_t, usedGpuMemory));
  EXPECT_EQ(PLACE(nvml::Process, gpu_instance), PLACE(nvmlProcessInfo_t, gpuInstanceId));
  EXPECT_EQ(PLACE(nvml::FieldValue, type), PLACE(nvmlFieldValue_t, valueType));
  EXPECT_EQ(PLACE(nvml::FieldValue, result), PLACE(nvmlFieldValue_t, nvmlReturn));
  EXPECT_EQ(PLACE(nvml::FieldValue, value), PLACE(nvmlFieldValue_t, value));
  EXPECT_EQ(PLACE(nvml::Event, type), PLACE(nvmlEventData_t, eventType));
  EXPECT_EQ(PLACE(nvml::Event, data), PLACE(nvmlEventData_t, eventData));
  EXPECT_EQ(PLACE(nvml::FabricInfo, status), PLACE(nvmlGpuFabricInfo_t, status));
  EXPECT_EQ(PLACE(nvml::FabricInfo, state), PLACE(nvmlGpuFabricInfo_t, state));
  EXPECT_EQ(PLACE(nvml::GpmMetric, result), PLACE(nvmlGpmMetric_t, nvmlReturn));
  EXPECT_EQ(PLACE(nvml::GpmMetric, value), PLACE(nvmlGpmMetric_t, value));
  EXPECT_EQ(offsetof(nvml::GpmMetrics, metrics), offsetof(nvmlGpmMetricsGet_t, metrics));
  EXPECT_GE(sizeof(nvml::GpmMetrics), sizeof(nvmlGpmMetricsGet_t));
#else
  GTEST_SKIP() << "nvml.h of CUDA 13 was not found";
#endif
}

TEST(VendorHeaders, CudaCallsAndConstantsAreTheVendors) {
#if CUDA_VERSION >= 12000
#include "cuda_symbols.inc"
  EXPECT_EQ(number(cuda::Result::invalid_value), number(CUDA_ERROR_INVALID_VALUE));
  EXPECT_EQ(number(cuda::Result::out_of_memory), number(CUDA_ERROR_OUT_OF_MEMORY));
  EXPECT_EQ(number(cuda::Result::not_initialized), number(CUDA_ERROR_NOT_INITIALIZED));
  EXPECT_EQ(number(cuda::Result::stub_library), number(CUDA_ERROR_STUB_LIBRARY));
  EXPECT_EQ(number(cuda::Result::device_unavailable), number(CUDA_ERROR_DEVICE_UNAVAILABLE));
  EXPECT_EQ(number(cuda::Result::no_device), number(CUDA_ERROR_NO_DEVICE));
  EXPECT_EQ(number(cuda::Result::invalid_device), number(CUDA_ERROR_INVALID_DEVICE));
  EXPECT_EQ(number(cuda::Result::invalid_context), number(CUDA_ERROR_INVALID_CONTEXT));
  EXPECT_EQ(number(cuda::Result::ecc_uncorrectable), number(CUDA_ERROR_ECC_UNCORRECTABLE));
  EXPECT_EQ(number(cuda::Result::operating_system), number(CUDA_ERROR_OPERATING_SYSTEM));
  EXPECT_EQ(number(cuda::Result::invalid_handle), number(CUDA_ERROR_INVALID_HANDLE));
  EXPECT_EQ(number(cuda::Result::not_found), number(CUDA_ERROR_NOT_FOUND));
  EXPECT_EQ(number(cuda::Result::not_ready), number(CUDA_ERROR_NOT_READY));
  EXPECT_EQ(number(cuda::Result::illegal_address), number(CUDA_ERROR_ILLEGAL_ADDRESS));
  EXPECT_EQ(number(cuda::Result::not_supported), number(CUDA_ERROR_NOT_SUPPORTED));
  EXPECT_EQ(number(cuda::Result::unknown), number(CUDA_ERROR_UNKNOWN));
  EXPECT_EQ(number(cuda::Attribute::multiprocessors),
            number(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT));
  EXPECT_EQ(number(cuda::Attribute::compute_mode), number(CU_DEVICE_ATTRIBUTE_COMPUTE_MODE));
  EXPECT_EQ(number(cuda::Attribute::integrated), number(CU_DEVICE_ATTRIBUTE_INTEGRATED));
  EXPECT_EQ(number(cuda::Attribute::memory_clock_khz),
            number(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE));
  EXPECT_EQ(number(cuda::Attribute::memory_bus_bits),
            number(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH));
  EXPECT_EQ(number(cuda::Attribute::pci_bus), number(CU_DEVICE_ATTRIBUTE_PCI_BUS_ID));
  EXPECT_EQ(number(cuda::Attribute::pci_device), number(CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID));
  EXPECT_EQ(number(cuda::Attribute::pci_domain), number(CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID));
  EXPECT_EQ(number(cuda::Attribute::capability_major),
            number(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR));
  EXPECT_EQ(number(cuda::Attribute::capability_minor),
            number(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR));
  EXPECT_EQ(number(cuda::stream_non_blocking), number(CU_STREAM_NON_BLOCKING));
#else
  GTEST_SKIP() << "cuda.h of CUDA 12 or later was not found";
#endif
}

TEST(VendorHeaders, NcclCallsAndConstantsAreTheVendors) {
#if NCCL_VERSION_CODE >= 21400
#include "nccl_symbols.inc"
  EXPECT_EQ(number(nccl::Result::cuda_error), number(ncclUnhandledCudaError));
  EXPECT_EQ(number(nccl::Result::system_error), number(ncclSystemError));
  EXPECT_EQ(number(nccl::Result::internal_error), number(ncclInternalError));
  EXPECT_EQ(number(nccl::Result::invalid_argument), number(ncclInvalidArgument));
  EXPECT_EQ(number(nccl::Result::invalid_usage), number(ncclInvalidUsage));
  EXPECT_EQ(number(nccl::Result::remote_error), number(ncclRemoteError));
  EXPECT_EQ(number(nccl::Result::in_progress), number(ncclInProgress));
  EXPECT_EQ(number(nccl::DataType::int8), number(ncclInt8));
  EXPECT_EQ(number(nccl::DataType::uint8), number(ncclUint8));
  EXPECT_EQ(number(nccl::DataType::int32), number(ncclInt32));
  EXPECT_EQ(number(nccl::DataType::uint32), number(ncclUint32));
  EXPECT_EQ(number(nccl::DataType::int64), number(ncclInt64));
  EXPECT_EQ(number(nccl::DataType::uint64), number(ncclUint64));
  EXPECT_EQ(number(nccl::DataType::float16), number(ncclFloat16));
  EXPECT_EQ(number(nccl::DataType::float32), number(ncclFloat32));
  EXPECT_EQ(number(nccl::DataType::float64), number(ncclFloat64));
  EXPECT_EQ(number(nccl::DataType::bfloat16), number(ncclBfloat16));
  EXPECT_EQ(number(nccl::Operation::sum), number(ncclSum));
  EXPECT_EQ(number(nccl::Operation::product), number(ncclProd));
  EXPECT_EQ(number(nccl::Operation::max), number(ncclMax));
  EXPECT_EQ(number(nccl::Operation::min), number(ncclMin));
  EXPECT_EQ(number(nccl::Operation::average), number(ncclAvg));
#else
  GTEST_SKIP() << "nccl.h 2.14 or later was not found";
#endif
}

TEST(SharedLibrary, GivesAnErrorCodeForASymbolThatTheLibraryLacks) {
  const nvml::Api api{SharedLibrary("libm.so.6")};
  EXPECT_FALSE(api.init);
  EXPECT_EQ(api.init(), nvml::Result::function_not_found);
  EXPECT_EQ(error_text(api, nvml::Result::gpu_is_lost), "NVML error 15");
  EXPECT_THROW(SharedLibrary("libgpulaunch-absent.so"), LoadFailure);
}

TEST(NcclVersion, ReadsBothOfItsEncodings) {
  EXPECT_EQ(nccl::format_version(2708), "2.7.8");
  EXPECT_EQ(nccl::format_version(22803), "2.28.3");
}

}  // namespace
}  // namespace gpulaunch
