// libcuda: streams and events. All work is done by the time that the call which asks for it
// returns.

#include "runtime/simulator/cuda/driver_state.hpp"

namespace gpulaunch::cuda {

struct StreamHandle {};

struct EventHandle {
  int64_t at_ns = 0;
};

namespace {

Result succeed(std::string_view call) {
  return in_context(call, [](ContextHandle&) { return Result::success; });
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

/// For the stand-in NCCL, which models how long its work would take.
int64_t gpulaunch_advance_clock(int64_t nanoseconds) {
  return driver_state().clock_ns += nanoseconds;
}

Result cuStreamCreate(Stream* stream, unsigned /*flags*/) {
  return in_context(__func__, [&](ContextHandle&) {
    static StreamHandle only;
    return give(stream, &only);
  });
}

Result cuCtxSynchronize() { return succeed(__func__); }
Result cuCtxEnablePeerAccess(Context /*peer*/, unsigned /*flags*/) { return succeed(__func__); }
Result cuCtxDisablePeerAccess(Context /*peer*/) { return succeed(__func__); }
Result cuStreamDestroy_v2(Stream /*stream*/) { return succeed(__func__); }
Result cuStreamQuery(Stream /*stream*/) { return succeed(__func__); }
Result cuStreamSynchronize(Stream /*stream*/) { return succeed(__func__); }
Result cuEventQuery(Event /*event*/) { return succeed(__func__); }
Result cuEventSynchronize(Event /*event*/) { return succeed(__func__); }

Result cuEventCreate(Event* event, unsigned /*flags*/) {
  return in_context(__func__, [&](ContextHandle&) { return give(event, new EventHandle); });
}

Result cuEventDestroy_v2(Event event) {
  delete event;
  return succeed(__func__);
}

Result cuEventRecord(Event event, Stream /*stream*/) {
  return in_context(__func__, [&](ContextHandle&) {
    return event != nullptr ? give(&event->at_ns, driver_state().clock_ns += 100)
                            : Result::invalid_handle;
  });
}

Result cuEventElapsedTime(float* ms, Event start, Event end) {
  return in_context(__func__, [&](ContextHandle&) {
    if (start == nullptr || end == nullptr || start->at_ns == 0 || end->at_ns == 0) {
      return Result::invalid_handle;
    }
    return give(ms, static_cast<double>(end->at_ns - start->at_ns) / 1e6);
  });
}

Result cuEventElapsedTime_v2(float* ms, Event start, Event end) {
  return cuEventElapsedTime(ms, start, end);
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace gpulaunch::cuda
