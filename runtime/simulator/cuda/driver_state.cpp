#include "runtime/simulator/cuda/driver_state.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/simulator/model.hpp"

namespace gpulaunch::cuda {

DriverState& driver_state() {
  static DriverState& state = *new DriverState;  // Programs call CUDA from exit handlers.
  return state;
}

Context& current_context() {
  thread_local Context context = nullptr;
  return context;
}

const Gpu& gpu_of(const ContextHandle& context) {
  return simulator::model().machine.gpus[context.device.gpu];
}

DataFaults& data_faults() {
  thread_local DataFaults faults;
  return faults;
}

Result meet_faults(std::string_view call, const simulator::Subject& subject) {
  const simulator::Verdict verdict = simulator::intercept(call, subject);
  data_faults() = {verdict.wrong_data, verdict.bandwidth_gbs};
  return static_cast<Result>(verdict.error);
}

void take_time(double bytes, double gbs) {
  const double nanoseconds = bytes / std::min(gbs, data_faults().bandwidth_gbs.value_or(gbs));
  driver_state().clock_ns += std::llround(std::min(nanoseconds, 1e15));
}

Result enter(std::string_view call, Device device, std::string_view kernel) {
  const DriverState& state = driver_state();
  if (state.init_result != Result::success) return Result::not_initialized;
  if (static_cast<size_t>(device) >= state.contexts.size()) return Result::invalid_device;
  const ContextHandle& context = state.contexts[static_cast<size_t>(device)];
  const Result result =
      meet_faults(call, {.gpus = {static_cast<int>(context.device.gpu)}, .kernel = kernel});
  if (result != Result::success) return result;
  return gpu_of(context).lost ? Result::unknown : Result::success;
}

}  // namespace gpulaunch::cuda
