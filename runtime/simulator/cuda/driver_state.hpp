#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <string_view>

#include "runtime/base/descriptor.hpp"
#include "runtime/simulator/faults.hpp"
#include "runtime/simulator/visible_devices.hpp"

namespace gpulaunch::cuda {

/// A visible device and its primary context.
struct ContextHandle {
  Device ordinal = 0;
  simulator::VisibleDevice device;
  int references = 0;
  Descriptor announcement;
  size_t allocated_bytes = 0;
  Pointer bad_buffer = 0;
};

/// What the deep check has written. It is kept in place of the bytes, of which there are too many.
struct WrittenPattern {
  uint64_t first_place = 0;
  uint64_t key = 0;
  bool has_bad_word = false;
};

struct Allocation {
  size_t bytes = 0;
  ContextHandle* owner = nullptr;  // Null for pinned memory of the host.
  std::optional<WrittenPattern> pattern;
};

struct DriverState {
  std::mutex mutex;
  std::optional<Result> init_result;  // The mask is read once, by the first cuInit.
  std::vector<ContextHandle> contexts;
  std::map<Pointer, Allocation> allocations;
  /// What events read. Only modelled work moves it, so simulated timings repeat exactly.
  std::atomic<int64_t> clock_ns = 0;
};

DriverState& driver_state();
Context& current_context();
const Gpu& gpu_of(const ContextHandle& context);

/// The start of a call that concerns `device`: whether CUDA is up, then the call's faults.
Result enter(std::string_view call, Device device, std::string_view kernel = {});
/// What those faults leave for the calling thread's call to do.
struct DataFaults {
  bool wrong_data = false;
  std::optional<double> bandwidth_gbs;
};
DataFaults& data_faults();
/// Applies a call's faults, and gives its error.
Result meet_faults(std::string_view call, const simulator::Subject& subject);
/// Moves the clock on by the time of so many bytes, at that rate or at a fault's if it is lower.
void take_time(double bytes, double gbs);
/// Null unless all the bytes lie within one allocation.
Allocation* allocation_at(Pointer pointer, size_t bytes);

/// A call's answer, which `work` makes of the device or of the calling thread's context.
template <class Work>
Result on_device(std::string_view call, Device device, Work work, std::string_view kernel = {}) {
  const Result result = enter(call, device, kernel);
  if (result != Result::success) return result;
  const std::lock_guard lock(driver_state().mutex);
  return work(driver_state().contexts[static_cast<size_t>(device)]);
}

template <class Work>
Result in_context(std::string_view call, Work work, std::string_view kernel = {}) {
  if (driver_state().init_result != Result::success) return Result::not_initialized;
  if (current_context() == nullptr) return Result::invalid_context;
  return on_device(call, current_context()->ordinal, work, kernel);
}

template <class Out, class Value>
Result give(Out* out, const Value& value) {
  if (out == nullptr) return Result::invalid_value;
  *out = static_cast<Out>(value);
  return Result::success;
}

}  // namespace gpulaunch::cuda
