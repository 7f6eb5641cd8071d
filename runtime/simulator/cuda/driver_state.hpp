#pragma once

#include <atomic>
#include <mutex>
#include <string_view>

#include "runtime/base/descriptor.hpp"
#include "runtime/simulator/visible_devices.hpp"

namespace gpulaunch::cuda {

/// A visible device and its primary context.
struct ContextHandle {
  Device ordinal = 0;
  simulator::VisibleDevice device;
  int references = 0;
  Descriptor announcement;
  std::map<Pointer, size_t> allocations;
  size_t allocated_bytes = 0;
};

struct DriverState {
  std::mutex mutex;
  std::optional<Result> init_result;  // The mask is read once, by the first cuInit.
  std::vector<ContextHandle> contexts;
  /// What events read. Only modelled work moves it, so simulated timings repeat exactly.
  std::atomic<int64_t> clock_ns = 0;
};

DriverState& driver_state();
Context& current_context();
const Gpu& gpu_of(const ContextHandle& context);

/// The start of a call that concerns `device`: whether CUDA is up, then the call's faults.
Result enter(std::string_view call, Device device);

/// A call's answer, which `work` makes of the device or of the calling thread's context.
template <class Work>
Result on_device(std::string_view call, Device device, Work work) {
  const Result result = enter(call, device);
  if (result != Result::success) return result;
  const std::lock_guard lock(driver_state().mutex);
  return work(driver_state().contexts[static_cast<size_t>(device)]);
}

template <class Work>
Result in_context(std::string_view call, Work work) {
  if (driver_state().init_result != Result::success) return Result::not_initialized;
  if (current_context() == nullptr) return Result::invalid_context;
  return on_device(call, current_context()->ordinal, work);
}

template <class Out, class Value>
Result give(Out* out, const Value& value) {
  if (out == nullptr) return Result::invalid_value;
  *out = static_cast<Out>(value);
  return Result::success;
}

}  // namespace gpulaunch::cuda
