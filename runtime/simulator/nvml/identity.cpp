// NVML: starting it, finding devices, and what each device is.

#include "runtime/simulator/faults.hpp"
#include "runtime/simulator/model.hpp"
#include "runtime/simulator/nvml/handles.hpp"

namespace gpulaunch::nvml {
namespace {

Result give_cuda_version(std::string_view call, int* version) {
  if (const Result result = enter(call); result != Result::success) return result;
  const int code = simulator::cuda_version_code(simulator::model().machine.cuda);
  return code != 0 ? give(version, code) : Result::not_supported;
}

Result give_handle(std::string_view call, Device found, Device* device) {
  return query(call, found, [&](const Gpu&) { return give(device, found); });
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

const char* gpulaunch_absence(const char* symbol) { return simulator::absence(soname, symbol); }

const char* nvmlErrorString(Result result) { return words_for(result); }

Result nvmlInit_v2() {
  const int error = simulator::intercept(__func__).error;
  if (error == 0) count_users(1);
  return static_cast<Result>(error);
}

Result nvmlInitWithFlags(unsigned /*flags*/) { return nvmlInit_v2(); }

Result nvmlShutdown() {
  const Result result = enter(__func__);
  if (result == Result::success) count_users(-1);
  return result;
}

Result nvmlSystemGetDriverVersion(char* text, unsigned size) {
  if (const Result result = enter(__func__); result != Result::success) return result;
  return give_text(simulator::model().machine.driver, text, size);
}

Result nvmlSystemGetNVMLVersion(char* text, unsigned size) {
  if (const Result result = enter(__func__); result != Result::success) return result;
  const Machine& machine = simulator::model().machine;
  if (known(machine.driver) == nullptr) return Result::not_supported;
  const int major = simulator::cuda_version_code(machine.cuda) / 1000;
  return give_text(std::to_string(major) + '.' + *known(machine.driver), text, size);
}

Result nvmlSystemGetCudaDriverVersion(int* version) { return give_cuda_version(__func__, version); }

Result nvmlSystemGetCudaDriverVersion_v2(int* version) {
  return give_cuda_version(__func__, version);
}

Result nvmlDeviceGetCount_v2(unsigned* count) {
  if (const Result result = enter(__func__); result != Result::success) return result;
  return give(count, simulator::model().machine.gpus.size());
}

Result nvmlDeviceGetHandleByIndex_v2(unsigned index, Device* device) {
  const bool exists = index < simulator::model().machine.gpus.size();
  return give_handle(__func__, exists ? handle_of(index) : nullptr, device);
}

Result nvmlDeviceGetHandleByUUID(const char* uuid, Device* device) {
  const std::vector<Gpu>& gpus = simulator::model().machine.gpus;
  for (size_t i = 0; uuid != nullptr && i < gpus.size(); ++i) {
    if (gpus[i].uuid == uuid) return give_handle(__func__, handle_of(i), device);
    for (size_t j = 0; j < gpus[i].mig_slices.size(); ++j) {
      if (gpus[i].mig_slices[j].uuid != uuid) continue;
      return give_handle(__func__, handle_of(i, static_cast<int>(j)), device);
    }
  }
  const Result result = enter(__func__);
  return result == Result::success ? Result::not_found : result;
}

Result nvmlDeviceGetIndex(Device device, unsigned* index) {
  return query(__func__, device, [&](const Gpu& gpu) { return give(index, gpu.index); });
}

Result nvmlDeviceGetName(Device device, char* text, unsigned size) {
  return query(__func__, device, [&](const Gpu& gpu) {
    const MigSlice* slice = slice_of(device);
    return give_text((slice != nullptr ? slice->name : gpu.name).substr(0, text_size - 1), text,
                     size);
  });
}

Result nvmlDeviceGetUUID(Device device, char* text, unsigned size) {
  return query(__func__, device, [&](const Gpu& gpu) {
    const MigSlice* slice = slice_of(device);
    return give_text(slice != nullptr ? slice->uuid : gpu.uuid, text, size);
  });
}

Result nvmlDeviceGetVbiosVersion(Device device, char* text, unsigned size) {
  return query(__func__, device, [&](const Gpu& gpu) { return give_text(gpu.vbios, text, size); });
}

Result nvmlDeviceGetMinorNumber(Device device, unsigned* number) {
  return query(__func__, device, [&](const Gpu& gpu) { return give(number, gpu.minor); });
}

Result nvmlDeviceGetPciInfo_v3(Device device, PciInfo* info) {
  return query(__func__, device, [&](const Gpu& gpu) {
    fill_pci_info(gpu.pci, *info);
    return Result::success;
  });
}

Result nvmlDeviceGetCudaComputeCapability(Device device, int* major_number, int* minor_number) {
  return query(__func__, device, [&](const Gpu& gpu) {
    const std::string* text = known(gpu.compute_capability);
    if (text == nullptr) return error_for(std::get<Unavailable>(gpu.compute_capability));
    give(major_number, version_numbers(*text)[0]);
    return give(minor_number, version_numbers(*text)[1]);
  });
}

Result nvmlDeviceGetMigMode(Device device, unsigned* current, unsigned* pending) {
  return query(__func__, device, [&](const Gpu& gpu) {
    give(current, gpu.mig_enabled);
    return give(pending, gpu.mig_enabled);
  });
}

Result nvmlDeviceGetMaxMigDeviceCount(Device device, unsigned* count) {
  return query(__func__, device, [&](const Gpu& gpu) {
    return give(count, gpu.mig_enabled ? std::max<size_t>(7, gpu.mig_slices.size()) : 0);
  });
}

Result nvmlDeviceGetMigDeviceHandleByIndex(Device device, unsigned index, Device* slice) {
  return query(__func__, device, [&](const Gpu& gpu) {
    if (index >= gpu.mig_slices.size()) return Result::not_found;
    return give(slice, handle_of(device->gpu, static_cast<int>(index)));
  });
}

Result nvmlDeviceGetGpuInstanceId(Device device, unsigned* id) {
  return query(__func__, device, [&](const Gpu&) {
    return device->slice >= 0 ? give(id, device->slice) : Result::not_supported;
  });
}

Result nvmlDeviceGetComputeInstanceId(Device device, unsigned* id) {
  return query(__func__, device, [&](const Gpu&) {
    return device->slice >= 0 ? give(id, 0) : Result::not_supported;
  });
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace gpulaunch::nvml
