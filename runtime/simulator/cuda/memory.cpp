// libcuda: memory and copies. Device memory is host memory, and all work is done by the time that
// the call which asks for it returns.

#include <sys/mman.h>

#include <cstring>

#include "runtime/simulator/contexts.hpp"
#include "runtime/simulator/cuda/driver_state.hpp"
#include "runtime/simulator/speeds.hpp"

namespace gpulaunch::cuda {
namespace {

size_t free_bytes(const ContextHandle& context) {
  return ((context.device.free_mib - simulator::context_mib) << 20) - context.allocated_bytes;
}

/// Pages that are never touched cost nothing, and the deep check's patterns touch none.
Pointer map_memory(size_t bytes, ContextHandle* owner) {
  void* memory = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) return 0;
  const auto pointer = reinterpret_cast<Pointer>(memory);
  driver_state().allocations[pointer] = {bytes, owner};
  if (owner != nullptr) owner->allocated_bytes += bytes;
  return pointer;
}

Result unmap_memory(Pointer pointer) {
  const auto found = driver_state().allocations.extract(pointer);
  if (!found) return pointer == 0 ? Result::success : Result::invalid_value;
  const Allocation& allocation = found.mapped();
  if (allocation.owner != nullptr) allocation.owner->allocated_bytes -= allocation.bytes;
  ::munmap(reinterpret_cast<void*>(pointer), allocation.bytes);
  return Result::success;
}

/// Either end may be the caller's own memory, unless it has to be on a device.
struct End {
  Pointer pointer;
  bool on_device;
};

End device_end(Pointer pointer) { return {pointer, true}; }
End host_end(const void* pointer) { return {reinterpret_cast<Pointer>(pointer), false}; }

Result copy_memory(End to, End from, size_t bytes, double gbs) {
  if (bytes == 0) return Result::success;
  Allocation* target = allocation_at(to.pointer, bytes);
  const Allocation* source = allocation_at(from.pointer, bytes);
  if (to.pointer == 0 || from.pointer == 0 || (to.on_device && target == nullptr) ||
      (from.on_device && source == nullptr)) {
    return Result::invalid_value;
  }
  if (source != nullptr && target != nullptr && source->pattern && bytes == source->bytes) {
    target->pattern = source->pattern;
    target->pattern->has_bad_word = source->pattern->has_bad_word || data_faults().wrong_data;
    take_time(static_cast<double>(bytes), gbs);
    return Result::success;
  }
  if (target != nullptr) target->pattern.reset();
  std::memmove(reinterpret_cast<void*>(to.pointer), reinterpret_cast<void*>(from.pointer), bytes);
  return Result::success;
}

Result copy_with(std::string_view call, End to, End from, size_t bytes) {
  return in_context(call, [&](ContextHandle& context) {
    const DeepResult speeds = simulator::speeds_of(gpu_of(context));
    if (!to.on_device) return copy_memory(to, from, bytes, *speeds.to_host_gbps);
    if (!from.on_device) return copy_memory(to, from, bytes, *speeds.from_host_gbps);
    // Within a GPU, bytes read and bytes written both count.
    if (data_faults().bandwidth_gbs) *data_faults().bandwidth_gbs /= 2;
    return copy_memory(to, from, bytes, *speeds.copy_gbps / 2);
  });
}

}  // namespace

Allocation* allocation_at(Pointer pointer, size_t bytes) {
  std::map<Pointer, Allocation>& all = driver_state().allocations;
  const auto next = all.upper_bound(pointer);
  if (next == all.begin()) return nullptr;
  auto& [start, allocation] = *std::prev(next);
  const bool fits = bytes <= allocation.bytes && pointer - start <= allocation.bytes - bytes;
  return fits ? &allocation : nullptr;
}

#pragma GCC visibility push(default)
extern "C" {

Result cuMemGetInfo_v2(size_t* free, size_t* total) {
  return in_context(__func__, [&](ContextHandle& context) {
    give(total, context.device.memory_mib << 20);
    return give(free, free_bytes(context));
  });
}

Result cuMemAlloc_v2(Pointer* pointer, size_t bytes) {
  return in_context(__func__, [&](ContextHandle& context) {
    if (bytes == 0 || pointer == nullptr) return Result::invalid_value;
    const Pointer memory = bytes <= free_bytes(context) ? map_memory(bytes, &context) : 0;
    return memory != 0 ? give(pointer, memory) : Result::out_of_memory;
  });
}

Result cuMemAllocHost_v2(void** pointer, size_t bytes) {
  return in_context(__func__, [&](ContextHandle&) {
    const Pointer memory = map_memory(bytes, nullptr);
    return memory != 0 ? give(pointer, reinterpret_cast<void*>(memory)) : Result::out_of_memory;
  });
}

Result cuMemFree_v2(Pointer pointer) {
  return in_context(__func__, [&](ContextHandle&) { return unmap_memory(pointer); });
}

Result cuMemcpyHtoD_v2(Pointer to, const void* from, size_t bytes) {
  return copy_with(__func__, device_end(to), host_end(from), bytes);
}

Result cuMemcpyDtoH_v2(void* to, Pointer from, size_t bytes) {
  return copy_with(__func__, host_end(to), device_end(from), bytes);
}

Result cuMemcpyHtoDAsync_v2(Pointer to, const void* from, size_t bytes, Stream /*stream*/) {
  return cuMemcpyHtoD_v2(to, from, bytes);
}

Result cuMemcpyDtoHAsync_v2(void* to, Pointer from, size_t bytes, Stream /*stream*/) {
  return cuMemcpyDtoH_v2(to, from, bytes);
}

Result cuMemcpyDtoDAsync_v2(Pointer to, Pointer from, size_t bytes, Stream /*stream*/) {
  return copy_with(__func__, device_end(to), device_end(from), bytes);
}

Result cuMemcpyPeerAsync(Pointer to, Context target, Pointer from, Context source, size_t bytes,
                         Stream /*stream*/) {
  if (target == nullptr || source == nullptr) return Result::invalid_context;
  const std::vector ends{static_cast<int>(source->device.gpu),
                         static_cast<int>(target->device.gpu)};
  const Result result = meet_faults(__func__, {ends, ends});
  if (result != Result::success) return result;
  const std::lock_guard lock(driver_state().mutex);
  return copy_memory(device_end(to), device_end(from), bytes,
                     simulator::peer_gbs(gpu_of(*source), gpu_of(*target)));
}

Result cuMemsetD8_v2(Pointer to, unsigned char value, size_t bytes) {
  return in_context(__func__, [&](ContextHandle&) {
    Allocation* target = allocation_at(to, bytes);
    if (target == nullptr) return Result::invalid_value;
    target->pattern.reset();
    std::memset(reinterpret_cast<void*>(to), value, bytes);
    return Result::success;
  });
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace gpulaunch::cuda
