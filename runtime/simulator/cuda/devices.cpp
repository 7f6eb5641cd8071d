// libcuda: starting it, its devices and their contexts.

#include <algorithm>

#include "runtime/base/text.hpp"
#include "runtime/simulator/contexts.hpp"
#include "runtime/simulator/cuda/driver_state.hpp"
#include "runtime/simulator/faults.hpp"
#include "runtime/simulator/model.hpp"
#include "runtime/simulator/speeds.hpp"

namespace gpulaunch::cuda {
namespace {

int pci_number(const Gpu& gpu, size_t part) {
  const std::string_view digits = split(gpu.pci, ':')[part];
  return parse_integer<int>(digits.substr(0, digits.find('.')), 16).value_or(0);
}

int attribute_of(const Gpu& gpu, Attribute attribute) {
  const std::string* capability = known(gpu.compute_capability);
  const std::vector<int> version = version_numbers(capability != nullptr ? *capability : "8.0");
  const ComputeMode* mode = known(gpu.compute_mode);
  switch (attribute) {
    case Attribute::multiprocessors:
      return simulator::speeds_of(gpu).sms;
    case Attribute::integrated:
      return 0;
    case Attribute::memory_clock_khz:
      return static_cast<int>(std::min(*simulator::speeds_of(gpu).memory_peak_gbps / 1.28e-3, 2e9));
    case Attribute::memory_bus_bits:
      return 5120;
    case Attribute::compute_mode:
      return mode != nullptr ? std::array{0, 3, 2}[static_cast<size_t>(*mode)] : 0;
    case Attribute::pci_domain:
      return pci_number(gpu, 0);
    case Attribute::pci_bus:
      return pci_number(gpu, 1);
    case Attribute::pci_device:
      return pci_number(gpu, 2);
    case Attribute::capability_major:
      return version[0];
    case Attribute::capability_minor:
      return version[1];
  }
  return 0;
}

bool admits_context(const Gpu& gpu) {
  const ComputeMode* mode = known(gpu.compute_mode);
  if (mode == nullptr || *mode == ComputeMode::shared) return true;
  return *mode == ComputeMode::exclusive && simulator::pids_with_context(gpu.uuid).empty() &&
         std::ranges::count(gpu.processes, GpuProcessKind::compute, &GpuProcess::kind) == 0;
}

Result give_uuid(Uuid* uuid, const std::string& text, const Gpu& card) {
  return give(uuid, parse_uuid(text).value_or(*parse_uuid(card.uuid)));
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

const char* gpulaunch_absence(const char* symbol) { return simulator::absence(soname, symbol); }

Result cuInit(unsigned /*flags*/) {
  DriverState& state = driver_state();
  const std::lock_guard lock(state.mutex);
  if (state.init_result) return *state.init_result;
  const auto visibility = simulator::visible_devices(simulator::model(), current_environment());
  simulator::Subject subject;
  for (const simulator::VisibleDevice& device : visibility.devices) {
    subject.gpus.push_back(static_cast<int>(device.gpu));
    state.contexts.push_back({static_cast<Device>(state.contexts.size()), device});
  }
  const int error = simulator::intercept(__func__, subject).error;
  state.init_result = error != 0 ? static_cast<Result>(error) : visibility.result;
  return *state.init_result;
}

Result cuDriverGetVersion(int* version) {
  if (const int error = simulator::intercept(__func__).error) return static_cast<Result>(error);
  const Machine& machine = simulator::model().machine;
  const bool recorded = machine.cuda_view && known(machine.cuda_view->version) != nullptr;
  return give(version,
              simulator::cuda_version_code(recorded ? machine.cuda_view->version : machine.cuda));
}

Result cuDeviceGetCount(int* count) {
  if (driver_state().init_result != Result::success) return Result::not_initialized;
  if (const int error = simulator::intercept(__func__).error) return static_cast<Result>(error);
  return give(count, driver_state().contexts.size());
}

Result cuDeviceGet(Device* out, int device) {
  return on_device(__func__, device, [&](ContextHandle&) { return give(out, device); });
}

Result cuDeviceGetName(char* text, int size, Device device) {
  return on_device(__func__, device, [&](ContextHandle& context) {
    simulator::copy_text(context.device.name, text, static_cast<size_t>(std::max(size, 0)));
    return Result::success;
  });
}

Result cuDeviceGetUuid(Uuid* uuid, Device device) {
  return on_device(__func__, device, [&](ContextHandle& context) {
    return give_uuid(uuid, gpu_of(context).uuid, gpu_of(context));
  });
}

Result cuDeviceGetUuid_v2(Uuid* uuid, Device device) {
  return on_device(__func__, device, [&](ContextHandle& context) {
    return give_uuid(uuid, context.device.uuid, gpu_of(context));
  });
}

Result cuDeviceGetPCIBusId(char* text, int size, Device device) {
  return on_device(__func__, device, [&](ContextHandle& context) {
    std::string address = gpu_of(context).pci;
    for (char& digit : address) digit = static_cast<char>(std::toupper(digit));
    simulator::copy_text(address, text, static_cast<size_t>(std::max(size, 0)));
    return Result::success;
  });
}

Result cuDeviceGetAttribute(int* value, Attribute attribute, Device device) {
  return on_device(__func__, device, [&](ContextHandle& context) {
    return give(value, attribute_of(gpu_of(context), attribute));
  });
}

Result cuDeviceTotalMem_v2(size_t* bytes, Device device) {
  return on_device(__func__, device, [&](ContextHandle& context) {
    return give(bytes, context.device.memory_mib << 20);
  });
}

Result cuDeviceCanAccessPeer(int* can, Device device, Device peer) {
  return on_device(__func__, device, [&](ContextHandle& context) {
    const std::vector<ContextHandle>& all = driver_state().contexts;
    if (static_cast<size_t>(peer) >= all.size()) return Result::invalid_device;
    const std::vector<GpuLink>& links = gpu_of(context).links;
    const auto link =
        std::ranges::find(links, gpu_of(all[static_cast<size_t>(peer)]).index, &GpuLink::peer);
    return give(can, link != links.end() && link->p2p == Reading<bool>(true));
  });
}

Result cuDevicePrimaryCtxRetain(Context* out, Device device) {
  return on_device(__func__, device, [&](ContextHandle& context) {
    if (context.references == 0) {
      if (!admits_context(gpu_of(context))) return Result::device_unavailable;
      if (context.device.free_mib < simulator::context_mib) return Result::out_of_memory;
      context.announcement = simulator::announce_context(context.device.uuid);
    }
    ++context.references;
    return give(out, &context);
  });
}

Result cuDevicePrimaryCtxRelease(Device device) {
  return on_device(__func__, device, [&](ContextHandle& context) {
    if (context.references == 0) return Result::invalid_context;
    if (--context.references == 0) context.announcement.close();
    return Result::success;
  });
}

Result cuDevicePrimaryCtxRelease_v2(Device device) { return cuDevicePrimaryCtxRelease(device); }

Result cuCtxSetCurrent(Context context) {
  current_context() = context;
  return context != nullptr ? enter(__func__, context->ordinal) : Result::success;
}

Result cuCtxGetCurrent(Context* context) { return give(context, current_context()); }

Result cuCtxGetDevice(Device* device) {
  return in_context(__func__,
                    [&](ContextHandle& context) { return give(device, context.ordinal); });
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace gpulaunch::cuda
