#pragma once

#include <array>
#include <string>
#include <vector>

#include "runtime/driver/nvml.hpp"
#include "runtime/machine/gpu.hpp"

namespace gpulaunch {

/// One GPU or MIG slice, whose queries give readings.
struct NvmlDevice {
  const nvml::Api& api;
  nvml::Device handle = nullptr;

  /// `value` is read after the call that gave `result` has filled it.
  template <class T, class Raw>
  [[nodiscard]] Reading<T> reading(nvml::Result result, const Raw& value) const {
    if (result != nvml::Result::success) return Unavailable{nvml::error_text(api, result)};
    return static_cast<T>(value);
  }

  template <class T, class Raw>
  [[nodiscard]] Reading<T> ask(const nvml::Call<nvml::Device, Raw*>& call) const {
    Raw value{};
    return reading<T>(call(handle, &value), value);
  }

  [[nodiscard]] Reading<std::string> ask_text(
      const nvml::Call<nvml::Device, char*, unsigned>& call) const {
    std::array<char, nvml::text_size + 1> text{};
    return reading<std::string>(call(handle, text.data(), nvml::text_size), text.data());
  }
};

/// What placement needs: identity, memory, occupants and MIG slices.
Gpu read_gpu(const NvmlDevice& device);
/// Fills in `links` and the count of NVLinks. `devices` and `gpus` are in the same order.
void read_links(const std::vector<NvmlDevice>& devices, std::vector<Gpu>& gpus);
/// Without `everything`, leaves out the slow queries that no launch depends on.
void read_health(const NvmlDevice& device, Gpu& gpu, bool everything);

std::string format_pci(unsigned domain, unsigned bus, unsigned device);

}  // namespace gpulaunch
