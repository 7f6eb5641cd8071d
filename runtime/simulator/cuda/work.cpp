// libcuda: memory, streams and events. Device memory is host memory, and all work is done by the
// time that the call which asks for it returns.

#include <cstdlib>
#include <cstring>

#include "runtime/simulator/contexts.hpp"
#include "runtime/simulator/cuda/driver_state.hpp"

namespace gpulaunch::cuda {

struct StreamHandle {};

struct EventHandle {
  int64_t at_ns = 0;
};

namespace {

size_t free_bytes(const ContextHandle& context) {
  return ((context.device.free_mib - simulator::context_mib) << 20) - context.allocated_bytes;
}

/// Null unless all the bytes lie within one allocation.
void* host_address(Pointer pointer, size_t bytes) {
  for (const ContextHandle& context : driver_state().contexts) {
    const auto next = context.allocations.upper_bound(pointer);
    if (next == context.allocations.begin()) continue;
    const auto& [start, size] = *std::prev(next);
    if (bytes <= size && pointer - start <= size - bytes) return reinterpret_cast<void*>(pointer);
  }
  return nullptr;
}

Result copy(void* to, const void* from, size_t bytes) {
  if (bytes == 0) return Result::success;
  if (to == nullptr || from == nullptr) return Result::invalid_value;
  std::memmove(to, from, bytes);
  return Result::success;
}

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

Result cuMemGetInfo_v2(size_t* free, size_t* total) {
  return in_context(__func__, [&](ContextHandle& context) {
    give(total, context.device.memory_mib << 20);
    return give(free, free_bytes(context));
  });
}

Result cuMemAlloc_v2(Pointer* pointer, size_t bytes) {
  return in_context(__func__, [&](ContextHandle& context) {
    if (bytes == 0 || pointer == nullptr) return Result::invalid_value;
    void* memory = bytes <= free_bytes(context) ? std::calloc(bytes, 1) : nullptr;
    if (memory == nullptr) return Result::out_of_memory;
    *pointer = reinterpret_cast<Pointer>(memory);
    context.allocations[*pointer] = bytes;
    context.allocated_bytes += bytes;
    return Result::success;
  });
}

Result cuMemFree_v2(Pointer pointer) {
  return in_context(__func__, [&](ContextHandle&) {
    for (ContextHandle& owner : driver_state().contexts) {
      if (const auto allocation = owner.allocations.extract(pointer)) {
        owner.allocated_bytes -= allocation.mapped();
        std::free(reinterpret_cast<void*>(pointer));
        return Result::success;
      }
    }
    return pointer == 0 ? Result::success : Result::invalid_value;
  });
}

Result cuMemcpyHtoD_v2(Pointer to, const void* from, size_t bytes) {
  return in_context(__func__,
                    [&](ContextHandle&) { return copy(host_address(to, bytes), from, bytes); });
}

Result cuMemcpyDtoH_v2(void* to, Pointer from, size_t bytes) {
  return in_context(__func__,
                    [&](ContextHandle&) { return copy(to, host_address(from, bytes), bytes); });
}

Result cuMemsetD8_v2(Pointer to, unsigned char value, size_t bytes) {
  return in_context(__func__, [&](ContextHandle&) {
    void* memory = host_address(to, bytes);
    if (memory == nullptr) return Result::invalid_value;
    std::memset(memory, value, bytes);
    return Result::success;
  });
}

Result cuStreamCreate(Stream* stream, unsigned /*flags*/) {
  return in_context(__func__, [&](ContextHandle&) {
    static StreamHandle only;
    return give(stream, &only);
  });
}

Result cuCtxSynchronize() { return succeed(__func__); }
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

// The simulator runs no kernels.
Result cuModuleLoadData(Module* /*module*/, const void* /*image*/) {
  return in_context(__func__, [&](ContextHandle&) { return Result::not_supported; });
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace gpulaunch::cuda
