// NVML: each GPU's settings, errors and load.

#include <span>

#include "runtime/simulator/contexts.hpp"
#include "runtime/simulator/nvml/handles.hpp"
#include "runtime/simulator/nvml/new_errors.hpp"
#include "runtime/simulator/speeds.hpp"

namespace gpulaunch::nvml {
namespace {

// The gauges of a GPU with a context read as if it were busy.
unsigned utilization_percent(Device device) {
  if (!simulator::pids_with_context(gpu_of(device).uuid).empty()) return 100;
  const int* stated = known(gpu_of(device).health.utilization_percent);
  return stated != nullptr ? static_cast<unsigned>(*stated) : 0;
}

Result give_milliwatts(unsigned* milliwatts, const Reading<int>& watts, unsigned percent = 100) {
  const Result result = give(milliwatts, watts);
  if (result == Result::success) *milliwatts *= 10 * percent;
  return result;
}

Result give_clock_reasons(Device device, const Reading<std::vector<Slowdown>>& slowdowns,
                          uint64_t* reasons) {
  if (known(slowdowns) == nullptr) return error_for(std::get<Unavailable>(slowdowns));
  uint64_t mask = utilization_percent(device) == 0 ? clock_reason::idle : 0;
  for (const Slowdown slowdown : *known(slowdowns))
    mask |= slowdown_bits[static_cast<size_t>(slowdown)];
  return give(reasons, mask);
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

Result nvmlDeviceGetComputeMode(Device device, ComputeMode* mode) {
  return query(__func__, device, [&](const Gpu& gpu) {
    static constexpr std::array modes{ComputeMode::shared, ComputeMode::exclusive,
                                      ComputeMode::prohibited};
    size_t stated = 0;
    const Result result = give(&stated, gpu.compute_mode);
    return result == Result::success ? give(mode, modes[stated]) : result;
  });
}

Result nvmlDeviceGetPersistenceMode(Device device, int* enabled) {
  return query(__func__, device, [&](const Gpu& gpu) { return give(enabled, gpu.persistence); });
}

Result nvmlDeviceGetEccMode(Device device, int* current, int* pending) {
  return query(__func__, device, [&](const Gpu& gpu) {
    give(current, gpu.ecc);
    return give(pending, gpu.ecc);
  });
}

Result nvmlDeviceGetTotalEccErrors(Device device, EccError kind, EccCounter /*counter*/,
                                   uint64_t* count) {
  return query(__func__, device, [&](const Gpu& gpu) {
    if (kind == EccError::corrected) return give(count, gpu.health.ecc_corrected);
    const Result result = give(count, gpu.health.ecc_uncorrected);
    if (result == Result::success) *count += new_ecc_errors.at(device->gpu);
    return result;
  });
}

Result nvmlDeviceGetRemappedRows(Device device, unsigned* corrected, unsigned* uncorrected,
                                 unsigned* pending, unsigned* failed) {
  return query(__func__, device, [&](const Gpu& gpu) {
    give(corrected, gpu.health.rows_corrected);
    give(uncorrected, gpu.health.rows_uncorrected);
    give(failed, gpu.health.remap_failed);
    return give(pending, gpu.health.remap_pending);
  });
}

Result nvmlDeviceGetRetiredPagesPendingStatus(Device device, int* pending) {
  return query(__func__, device,
               [&](const Gpu& gpu) { return give(pending, gpu.health.retirement_pending); });
}

Result nvmlDeviceGetCurrentClocksThrottleReasons(Device device, uint64_t* reasons) {
  return query(__func__, device, [&](const Gpu& gpu) {
    return give_clock_reasons(device, gpu.health.slowdowns, reasons);
  });
}

Result nvmlDeviceGetCurrentClocksEventReasons(Device device, uint64_t* reasons) {
  return query(__func__, device, [&](const Gpu& gpu) {
    return give_clock_reasons(device, gpu.health.slowdowns, reasons);
  });
}

Result nvmlDeviceGetClockInfo(Device device, ClockKind kind, unsigned* mhz) {
  return query(__func__, device, [&](const Gpu& gpu) {
    const DeepResult speeds = simulator::speeds_of(gpu);
    return give(mhz, kind == ClockKind::memory ? *speeds.memory_mhz : *speeds.sm_mhz);
  });
}

Result nvmlDeviceGetMaxClockInfo(Device device, ClockKind kind, unsigned* mhz) {
  return query(__func__, device, [&](const Gpu& gpu) {
    const DeepResult speeds = simulator::speeds_of(gpu);
    return give(mhz, kind == ClockKind::memory ? *speeds.memory_mhz : *speeds.sm_max_mhz);
  });
}

Result nvmlDeviceGetTemperature(Device device, Sensor /*sensor*/, unsigned* celsius) {
  return query(__func__, device,
               [&](const Gpu& gpu) { return give(celsius, gpu.health.temperature_c); });
}

Result nvmlDeviceGetPowerUsage(Device device, unsigned* milliwatts) {
  return query(__func__, device, [&](const Gpu& gpu) {
    return give_milliwatts(milliwatts, gpu.health.power_limit_w,
                           11 + utilization_percent(device) * 3 / 4);
  });
}

Result nvmlDeviceGetEnforcedPowerLimit(Device device, unsigned* milliwatts) {
  return query(__func__, device, [&](const Gpu& gpu) {
    return give_milliwatts(milliwatts, gpu.health.power_limit_w);
  });
}

Result nvmlDeviceGetPowerManagementDefaultLimit(Device device, unsigned* milliwatts) {
  return query(__func__, device, [&](const Gpu& gpu) {
    return give_milliwatts(milliwatts, gpu.health.default_power_limit_w);
  });
}

Result nvmlDeviceGetUtilizationRates(Device device, Utilization* rates) {
  return query(__func__, device, [&](const Gpu& gpu) {
    if (gpu.mig_enabled) return Result::not_supported;
    const unsigned percent = utilization_percent(device);
    const Result result = give(&rates->gpu_percent, gpu.health.utilization_percent);
    // Between all-reduces it reads like a GPU that waits for a peer.
    const bool waits = percent == 100 && !simulator::is_at_work(gpu.uuid);
    return result == Result::success ? give(rates, Utilization{percent, waits ? 0 : percent / 4})
                                     : result;
  });
}

Result nvmlDeviceGetFieldValues(Device device, int count, FieldValue* values) {
  return query(__func__, device, [&](const Gpu& gpu) {
    for (FieldValue& entry : std::span(values, static_cast<size_t>(count))) {
      entry.type = ValueType::u32;
      entry.value.u64 = 0;
      entry.result = Result::not_supported;
      if (entry.field == Field::recovery_action) {
        entry.result = give(&entry.value.u32, gpu.health.recovery);
      } else if (entry.field == Field::nvlink_count) {
        entry.result = give(&entry.value.u32, gpu.health.nvlinks_up);
      }
    }
    return Result::success;
  });
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace gpulaunch::nvml
