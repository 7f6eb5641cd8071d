#include "runtime/simulator/cuda/driver_state.hpp"

#include "runtime/simulator/faults.hpp"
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

Result enter(std::string_view call, Device device) {
  const DriverState& state = driver_state();
  if (state.init_result != Result::success) return Result::not_initialized;
  if (static_cast<size_t>(device) >= state.contexts.size()) return Result::invalid_device;
  const ContextHandle& context = state.contexts[static_cast<size_t>(device)];
  const int error =
      simulator::intercept(call, {.gpus = {static_cast<int>(context.device.gpu)}}).error;
  if (error != 0) return static_cast<Result>(error);
  return gpu_of(context).lost ? Result::unknown : Result::success;
}

}  // namespace gpulaunch::cuda
