// NVML: events, and GPM's activity counters.

#include <set>
#include <thread>

#include "runtime/base/duration.hpp"
#include "runtime/simulator/contexts.hpp"
#include "runtime/simulator/model.hpp"
#include "runtime/simulator/nvml/handles.hpp"
#include "runtime/simulator/nvml/new_errors.hpp"

namespace gpulaunch::nvml {

struct EventSetHandle {
  std::set<size_t> gpus;
  std::set<std::pair<size_t, int>> delivered;
};

struct GpmSampleHandle {
  bool busy = false;
};

namespace {

bool has_gpm(const Gpu& gpu) {
  const std::string* capability = known(gpu.compute_capability);
  return capability != nullptr && version_numbers(*capability)[0] >= 9;
}

std::optional<Event> next_xid(EventSetHandle& set) {
  for (const Fault& fault : simulator::model().faults) {
    const auto gpu = static_cast<size_t>(fault.gpu.value_or(0));
    if (fault.xid && set.gpus.contains(gpu) && set.delivered.emplace(gpu, *fault.xid).second) {
      if (fault.xid == 48) ++new_ecc_errors.at(gpu);
      return Event{handle_of(gpu), event_type::xid, static_cast<uint64_t>(*fault.xid), ~0U, ~0U};
    }
  }
  return std::nullopt;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

Result nvmlDeviceGetSupportedEventTypes(Device device, uint64_t* types) {
  return query(__func__, device, [&](const Gpu&) { return give(types, 0xff9f); });
}

Result nvmlEventSetCreate(EventSet* set) {
  const Result result = enter(__func__);
  return result == Result::success ? give(set, new EventSetHandle) : result;
}

Result nvmlEventSetFree(EventSet set) {
  delete set;
  return enter(__func__);
}

Result nvmlDeviceRegisterEvents(Device device, uint64_t types, EventSet set) {
  return query(__func__, device, [&](const Gpu&) {
    if ((types & event_type::xid) != 0) set->gpus.insert(device->gpu);
    return Result::success;
  });
}

Result nvmlEventSetWait_v2(EventSet set, Event* event, unsigned timeout_ms) {
  if (const Result result = enter(__func__); result != Result::success) return result;
  const TimePoint deadline = Clock::now() + std::chrono::milliseconds(timeout_ms);
  for (;;) {
    if (const auto xid = next_xid(*set)) return give(event, *xid);
    if (Clock::now() >= deadline) return Result::timeout;
    std::this_thread::sleep_until(
        std::min(deadline, Clock::now() + std::chrono::milliseconds(100)));
  }
}

Result nvmlGpmQueryDeviceSupport(Device device, GpmSupport* support) {
  return query(__func__, device,
               [&](const Gpu& gpu) { return give(&support->supported, has_gpm(gpu)); });
}

Result nvmlGpmSampleAlloc(GpmSample* sample) {
  const Result result = enter(__func__);
  return result == Result::success ? give(sample, new GpmSampleHandle) : result;
}

Result nvmlGpmSampleFree(GpmSample sample) {
  delete sample;
  return enter(__func__);
}

Result nvmlGpmSampleGet(Device device, GpmSample sample) {
  return query(__func__, device, [&](const Gpu& gpu) {
    if (!has_gpm(gpu)) return Result::not_supported;
    return give(&sample->busy, !simulator::pids_with_context(gpu.uuid).empty());
  });
}

Result nvmlGpmMetricsGet(GpmMetrics* request) {
  if (const Result result = enter(__func__); result != Result::success) return result;
  if (request->first == nullptr || request->second == nullptr) return Result::invalid_argument;
  for (unsigned i = 0; i < request->count; ++i) {
    GpmMetric& metric = request->metrics[i];
    const int percent = metric.id == GpmMetricId::tensor ? simulator::model().tensor_percent
                        : metric.id == GpmMetricId::dram ? 25
                                                         : 100;
    metric.result = give(&metric.value, request->second->busy ? percent : 0);
  }
  return Result::success;
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace gpulaunch::nvml
