#include "runtime/simulator/speeds.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/simulator/model.hpp"

namespace gpulaunch::simulator {
namespace {

int generation_of(const Gpu& gpu) {
  const std::string* capability = known(gpu.compute_capability);
  return capability != nullptr ? version_numbers(*capability)[0] : 8;
}

DeepResult recorded_for(const Gpu& gpu) {
  const std::vector<DeepResult>& all = model().deep;
  const auto found = std::ranges::find(all, static_cast<int>(gpu.index), &DeepResult::gpu);
  return found != all.end() ? *found : DeepResult{};
}

template <class T>
void assume(std::optional<T>& value, T usual) {
  if (!value || *value <= 0) value = usual;
}

}  // namespace

DeepResult speeds_of(const Gpu& gpu) {
  DeepResult speeds = recorded_for(gpu);
  const int generation = generation_of(gpu);
  if (speeds.sms == 0) speeds.sms = 108;
  const auto* slowdowns = known(gpu.health.slowdowns);
  const bool is_held_down =
      slowdowns != nullptr &&
      std::ranges::count(*slowdowns, Slowdown::power_cap) < std::ssize(*slowdowns);
  assume(speeds.sm_max_mhz, generation >= 9 ? 1980 : 1410);
  assume(speeds.sm_mhz, std::max(*speeds.sm_max_mhz / (is_held_down ? 3 : 1), 1));
  assume(speeds.memory_mhz, generation >= 9 ? 2619 : 1215);
  assume(speeds.memory_peak_gbps, *speeds.memory_mhz * 1.28);
  assume(speeds.memory_gbps, *speeds.memory_peak_gbps * 0.9);
  assume(speeds.copy_gbps, *speeds.memory_peak_gbps * 0.9);
  const double lane_tflops = 2.0 * speeds.sms * *speeds.sm_mhz / 1e6;
  const bool has_64_lanes = generation < 8 || gpu.compute_capability == Reading<std::string>("8.0");
  assume(speeds.fp32_tflops, lane_tflops * (has_64_lanes && generation >= 7 ? 61 : 122));
  assume(speeds.fp64_tflops, *speeds.fp32_tflops / 2);
  assume(speeds.tensor_tflops, *speeds.fp32_tflops * 10);
  assume(speeds.from_host_gbps, pcie_gbs(gpu));
  assume(speeds.to_host_gbps, pcie_gbs(gpu));
  return speeds;
}

// NCCL's own figure: 12 GB/s for 16 lanes of generation 3, doubling with each generation. A link
// that idles at a lower generation speeds up under load; a narrow one stays narrow.
double pcie_gbs(const Gpu& gpu) {
  const int* generation = known(gpu.health.pcie_max_generation);
  const int* lanes = known(gpu.health.pcie_width);
  return std::ldexp(12.0, std::clamp(generation != nullptr ? *generation : 4, 1, 7) - 3) *
         std::clamp(lanes != nullptr ? *lanes : 16, 1, 32) / 16;
}

// The published peaks of eight V100, A100, H100 and B200, by their number of links.
double nvlink_gbs(const Gpu& gpu, int links) {
  const int major = generation_of(gpu);
  return links * (major >= 10 ? 838.0 / 18 : major == 9 ? 475.0 / 18 : 232.0 / 12);
}

double peer_gbs(const Gpu& from, const Gpu& to) {
  for (const PeerCopy& copy : recorded_for(from).peers) {
    if (copy.gpu == static_cast<int>(to.index) && copy.gbps > 0) return copy.gbps;
  }
  const auto link = std::ranges::find(from.links, to.index, &GpuLink::peer);
  return link != from.links.end() && link->nvlinks > 0 ? nvlink_gbs(from, link->nvlinks)
                                                       : std::min(pcie_gbs(from), pcie_gbs(to));
}

}  // namespace gpulaunch::simulator
