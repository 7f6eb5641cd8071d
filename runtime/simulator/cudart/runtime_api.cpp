// The few cudart calls that a program without kernels makes, over the stand-in libcuda. Their
// error codes are the driver's.

#include <algorithm>
#include <cstring>
#include <mutex>
#include <utility>

#include "runtime/driver/cuda.hpp"
#include "runtime/simulator/model.hpp"

namespace gpulaunch::cuda {
namespace {

constexpr auto insufficient_driver = static_cast<Result>(35);

thread_local Result last_error = Result::success;
thread_local Device chosen_device = 0;

/// How cudaDeviceProp begins, in every release. The rest changes from one to the next.
struct PropertiesStart {
  std::array<char, 256> name;
  Uuid uuid;
  std::array<char, 12> windows_id;
  size_t total_bytes;
};

const Api& api() {
  static const Api& loaded = *new Api;
  return loaded;
}

template <class Work>
Result with_driver(Work work) {
  Result result = insufficient_driver;
  try {
    result = api().init(0);
    if (result == Result::success) result = work();
  } catch (const LoadFailure&) {
    result = insufficient_driver;
  }
  if (result != Result::success) last_error = result;
  return result;
}

Result use_device(Device device) {
  static std::mutex mutex;
  static auto& retained = *new std::map<Device, Context>;
  const std::lock_guard lock(mutex);
  if (retained[device] == nullptr) {
    const Result result = api().retain_primary_context(&retained[device], device);
    if (result != Result::success) return result;
  }
  chosen_device = device;
  return api().set_context(retained[device]);
}

template <class Work>
Result with_context(Work work) {
  return with_driver([&] {
    const Result result = use_device(chosen_device);
    return result == Result::success ? work() : result;
  });
}

const char* words(const Call<Result, const char**> Api::*call, Result result) {
  if (result == insufficient_driver)
    return "CUDA driver version is insufficient for CUDA runtime version";
  const char* text = nullptr;
  (api().*call)(result, &text);
  return text != nullptr ? text : "unrecognized error code";
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

const char* cudaGetErrorString(Result result) { return words(&Api::error_string, result); }
const char* cudaGetErrorName(Result result) { return words(&Api::error_name, result); }
Result cudaGetLastError() { return std::exchange(last_error, Result::success); }
Result cudaPeekAtLastError() { return last_error; }

Result cudaDriverGetVersion(int* version) {
  *version = simulator::cuda_version_code(simulator::model().machine.cuda);
  return Result::success;
}

Result cudaRuntimeGetVersion(int* version) { return cudaDriverGetVersion(version); }

Result cudaGetDeviceCount(int* count) {
  *count = 0;
  return with_driver([&] { return api().device_count(count); });
}

Result cudaGetDevice(int* device) {
  *device = chosen_device;
  return with_driver([] { return Result::success; });
}

Result cudaSetDevice(int device) {
  return with_driver([&] { return use_device(device); });
}

Result cudaDeviceGetAttribute(int* value, Attribute attribute, int device) {
  return with_driver([&] { return api().attribute(value, attribute, device); });
}

Result cudaDeviceGetPCIBusId(char* text, int size, int device) {
  return with_driver([&] { return api().pci_bus_id(text, size, device); });
}

Result cudaGetDeviceProperties(PropertiesStart* properties, int device) {
  return with_driver([&] {
    api().name(properties->name.data(), static_cast<int>(properties->name.size()), device);
    api().total_memory(&properties->total_bytes, device);
    return device_uuid(api(), device, properties->uuid);
  });
}

Result cudaGetDeviceProperties_v2(PropertiesStart* properties, int device) {
  return cudaGetDeviceProperties(properties, device);
}

Result cudaMemGetInfo(size_t* free, size_t* total) {
  return with_context([&] { return api().memory_info(free, total); });
}

Result cudaMalloc(void** memory, size_t bytes) {
  return with_context([&] {
    Pointer pointer = 0;
    const Result result = api().allocate(&pointer, std::max<size_t>(bytes, 1));
    *memory = reinterpret_cast<void*>(pointer);
    return result;
  });
}

Result cudaFree(void* memory) {
  return with_context([&] { return api().free(reinterpret_cast<Pointer>(memory)); });
}

Result cudaMemcpy(void* to, const void* from, size_t bytes, int /*direction*/) {
  return with_context([&] {
    if (bytes > 0) std::memmove(to, from, bytes);
    return Result::success;
  });
}

Result cudaMemcpyAsync(void* to, const void* from, size_t bytes, int direction, Stream /*stream*/) {
  return cudaMemcpy(to, from, bytes, direction);
}

Result cudaMemset(void* to, int value, size_t bytes) {
  return with_context([&] {
    return api().set_bytes(reinterpret_cast<Pointer>(to), static_cast<unsigned char>(value), bytes);
  });
}

Result cudaDeviceSynchronize() {
  return with_context([&] { return api().synchronize(); });
}

Result cudaStreamCreateWithFlags(Stream* stream, unsigned flags) {
  return with_context([&] { return api().create_stream(stream, flags); });
}

Result cudaStreamCreate(Stream* stream) { return cudaStreamCreateWithFlags(stream, 0); }

Result cudaStreamQuery(Stream stream) {
  return with_context([&] { return api().query_stream(stream); });
}

Result cudaStreamSynchronize(Stream stream) {
  return with_context([&] { return api().synchronize_stream(stream); });
}

Result cudaStreamDestroy(Stream stream) {
  return with_context([&] { return api().destroy_stream(stream); });
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace gpulaunch::cuda
