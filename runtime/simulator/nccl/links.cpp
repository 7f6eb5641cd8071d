#include "runtime/simulator/nccl/links.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/simulator/model.hpp"

namespace gpulaunch::nccl {
namespace {

bool switched_off(const char* name) {
  const std::string value = simulator::variable(name);
  return !value.empty() && value != "0";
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
  const std::string* capability = known(gpu.compute_capability);
  const int major = capability != nullptr ? version_numbers(*capability)[0] : 8;
  return links * (major >= 10 ? 838.0 / 18 : major == 9 ? 475.0 / 18 : 232.0 / 12);
}

}  // namespace

Route route_between(const Member& from, const Member& to) {
  const Machine& machine = simulator::model().machine;
  const bool has_rdma = std::ranges::any_of(machine.host.rdma_ports, &RdmaPort::active) &&
                        machine.host.libibverbs != Reading<bool>(false) &&
                        !switched_off("NCCL_IB_DISABLE");
  Route network = has_rdma ? Route{"NET/IB/0", 23} : Route{"NET/Socket/0", 1.4};
  const auto last = static_cast<size_t>(std::max(from.gpu, to.gpu));
  if (from.host != to.host || last >= machine.gpus.size()) return network;

  const Gpu& gpu = machine.gpus[static_cast<size_t>(from.gpu)];
  const Gpu& peer = machine.gpus[static_cast<size_t>(to.gpu)];
  const double pcie = std::min(pcie_gbs(gpu), pcie_gbs(peer));
  const auto link = std::ranges::find(gpu.links, peer.index, &GpuLink::peer);
  if (link != gpu.links.end() && link->p2p == Reading<bool>(true) &&
      !switched_off("NCCL_P2P_DISABLE")) {
    return {"P2P/CUMEM", link->nvlinks > 0 ? nvlink_gbs(gpu, link->nvlinks) : pcie};
  }
  return switched_off("NCCL_SHM_DISABLE") ? network : Route{"SHM/direct/direct", pcie * 0.6};
}

int64_t all_reduce_nanoseconds(const std::vector<Member>& members, size_t bytes,
                               std::optional<double> limit_gbs) {
  constexpr double latency_ns = 20e3;
  double gbs = limit_gbs.value_or(1e9);
  for (size_t i = 0; i < members.size(); ++i) {
    gbs = std::min(gbs, route_between(members[i], members[(i + 1) % members.size()]).peak_gbs);
  }
  const auto ranks = static_cast<double>(members.size());
  return std::llround(latency_ns + static_cast<double>(bytes) * 2 * (ranks - 1) / ranks / gbs);
}

}  // namespace gpulaunch::nccl
