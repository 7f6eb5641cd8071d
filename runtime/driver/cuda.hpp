#pragma once

// The part of cuda.h that gpulaunch uses. tests/unit/driver holds it to the vendor's header.

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "runtime/driver/shared_library.hpp"

namespace gpulaunch::cuda {

inline constexpr const char* soname = "libcuda.so.1";

enum class Result : int {
  success = 0,
  invalid_value = 1,
  out_of_memory = 2,
  not_initialized = 3,
  stub_library = 34,
  device_unavailable = 46,
  no_device = 100,
  invalid_device = 101,
  invalid_context = 201,
  ecc_uncorrectable = 214,
  operating_system = 304,
  invalid_handle = 400,
  not_found = 500,
  not_ready = 600,
  illegal_address = 700,
  not_supported = 801,
  unknown = 999,
};

enum class Attribute : int {
  multiprocessors = 16,
  integrated = 18,
  compute_mode = 20,
  pci_bus = 33,
  pci_device = 34,
  memory_clock_khz = 36,
  memory_bus_bits = 37,
  pci_domain = 50,
  capability_major = 75,
  capability_minor = 76,
};

using Device = int;
using Pointer = uint64_t;
using Context = struct ContextHandle*;
using Stream = struct StreamHandle*;
using Event = struct EventHandle*;
using Module = struct ModuleHandle*;
using Function = struct FunctionHandle*;
using Uuid = std::array<uint8_t, 16>;

inline constexpr unsigned stream_non_blocking = 1;

template <class... Arguments>
using Call = Symbol<Result(Arguments...), Result::not_found>;

/// The driver API's entry points. `const cuda::Api api;` loads the library, or throws LoadFailure.
struct Api {
  SharedLibrary library{driver_library_path(soname)};

  Call<unsigned> init{library, "cuInit"};
  Call<int*> driver_version{library, "cuDriverGetVersion"};
  Call<Result, const char**> error_name{library, "cuGetErrorName"};
  Call<Result, const char**> error_string{library, "cuGetErrorString"};

  Call<int*> device_count{library, "cuDeviceGetCount"};
  Call<Device*, int> device{library, "cuDeviceGet"};
  Call<char*, int, Device> name{library, "cuDeviceGetName"};
  /// CUDA 9.2. For a MIG slice it gives the card's UUID.
  Call<Uuid*, Device> uuid_v1{library, "cuDeviceGetUuid"};
  /// CUDA 11.4.
  Call<Uuid*, Device> uuid_v2{library, "cuDeviceGetUuid_v2"};
  Call<char*, int, Device> pci_bus_id{library, "cuDeviceGetPCIBusId"};
  Call<int*, Attribute, Device> attribute{library, "cuDeviceGetAttribute"};
  Call<size_t*, Device> total_memory{library, "cuDeviceTotalMem_v2"};
  Call<int*, Device, Device> can_access_peer{library, "cuDeviceCanAccessPeer"};

  Call<Context*, Device> retain_primary_context{library, "cuDevicePrimaryCtxRetain"};
  Call<Context> set_context{library, "cuCtxSetCurrent"};
  Call<Device*> context_device{library, "cuCtxGetDevice"};
  Call<> synchronize{library, "cuCtxSynchronize"};
  Call<Context, unsigned> enable_peer_access{library, "cuCtxEnablePeerAccess"};
  Call<Context> disable_peer_access{library, "cuCtxDisablePeerAccess"};

  /// Free bytes, then all bytes.
  Call<size_t*, size_t*> memory_info{library, "cuMemGetInfo_v2"};
  Call<Pointer*, size_t> allocate{library, "cuMemAlloc_v2"};
  Call<Pointer> free{library, "cuMemFree_v2"};
  Call<Pointer, const void*, size_t> copy_to_device{library, "cuMemcpyHtoD_v2"};
  Call<void*, Pointer, size_t> copy_to_host{library, "cuMemcpyDtoH_v2"};
  Call<Pointer, unsigned char, size_t> set_bytes{library, "cuMemsetD8_v2"};
  Call<void**, size_t> allocate_pinned{library, "cuMemAllocHost_v2"};
  Call<Pointer, const void*, size_t, Stream> start_copy_to_device{library, "cuMemcpyHtoDAsync_v2"};
  Call<void*, Pointer, size_t, Stream> start_copy_to_host{library, "cuMemcpyDtoHAsync_v2"};
  Call<Pointer, Pointer, size_t, Stream> start_copy{library, "cuMemcpyDtoDAsync_v2"};
  /// The target, then the source.
  Call<Pointer, Context, Pointer, Context, size_t, Stream> start_peer_copy{library,
                                                                           "cuMemcpyPeerAsync"};

  Call<Stream*, unsigned> create_stream{library, "cuStreamCreate"};
  Call<Stream> destroy_stream{library, "cuStreamDestroy_v2"};
  Call<Stream> query_stream{library, "cuStreamQuery"};
  Call<Stream> synchronize_stream{library, "cuStreamSynchronize"};
  Call<Event*, unsigned> create_event{library, "cuEventCreate"};
  Call<Event, Stream> record_event{library, "cuEventRecord"};
  Call<Event> synchronize_event{library, "cuEventSynchronize"};
  Call<float*, Event, Event> elapsed_ms{library, "cuEventElapsedTime"};

  Call<Module*, const void*> load_module{library, "cuModuleLoadData"};
  Call<Function*, Module, const char*> module_function{library, "cuModuleGetFunction"};
  /// The grid's x, y and z, the block's, shared bytes, the stream, the arguments, and null.
  Call<Function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Stream,
       void**, void**>
      launch_kernel{library, "cuLaunchKernel"};
};

/// CUDA's words for a result: "no CUDA-capable device is detected".
std::string error_text(const Api& api, Result result);

/// Through the newest call that the driver has; not_found before CUDA 9.2.
Result device_uuid(const Api& api, Device device, Uuid& uuid);
/// As NVML spells it after "GPU-" or "MIG-": "5e1f0a7c-3b42-4d19-8c6e-90a1b2c3d4e5".
std::string format_uuid(const Uuid& uuid);
/// The reverse, with or without "GPU-" or "MIG-".
std::optional<Uuid> parse_uuid(std::string_view text);

}  // namespace gpulaunch::cuda
