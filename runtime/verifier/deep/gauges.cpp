#include "runtime/verifier/deep/gauges.hpp"

#include <algorithm>
#include <vector>

namespace gpulaunch::verifier {

Gauges::Gauges(const std::string& uuid) {
  try {
    const nvml::Api api;
    if (api.init() == nvml::Result::success &&
        api.device_by_uuid(uuid.c_str(), &device_) == nvml::Result::success) {
      nvml_ = api;
    }
  } catch (const LoadFailure&) {
    return;
  }
}

template <class Query, class... Arguments>
std::optional<int> Gauges::ask(Query nvml::Api::*query, Arguments... arguments) const {
  unsigned value = 0;
  if (!nvml_ || ((*nvml_).*query)(device_, arguments..., &value) != nvml::Result::success)
    return std::nullopt;
  return value > 0 ? std::optional(static_cast<int>(value)) : std::nullopt;
}

void Gauges::read_clocks(DeepResult& result) const {
  result.sm_mhz = ask(&nvml::Api::clock_mhz, nvml::ClockKind::sm);
  result.memory_mhz = ask(&nvml::Api::clock_mhz, nvml::ClockKind::memory);
  result.sm_max_mhz = ask(&nvml::Api::max_clock_mhz, nvml::ClockKind::sm);
}

void Gauges::read_slowdowns(DeepResult& result) const {
  uint64_t bits = 0;
  if (nvml_ && nvml_->clock_reasons(device_, &bits) == nvml::Result::success) {
    std::vector<Slowdown>& seen = result.slowdowns ? *result.slowdowns : result.slowdowns.emplace();
    for (size_t i = 0; i < nvml::slowdown_bits.size(); ++i) {
      const auto reason = static_cast<Slowdown>(i);
      if ((bits & nvml::slowdown_bits[i]) != 0 && std::ranges::count(seen, reason) == 0)
        seen.push_back(reason);
    }
  }
  result.temperature_c =
      std::max(result.temperature_c, ask(&nvml::Api::temperature, nvml::Sensor::gpu));
}

void Gauges::read_link(DeepResult& result) const {
  result.pcie_width = ask(&nvml::Api::pcie_width);
  result.pcie_generation = ask(&nvml::Api::pcie_generation);
}

bool Gauges::has_desktop() const {
  std::vector<nvml::Process> processes;
  if (nvml_) list_graphics_processes(*nvml_, device_, processes);
  return !processes.empty();
}

}  // namespace gpulaunch::verifier
