#include "runtime/simulator/nccl/links.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/simulator/model.hpp"
#include "runtime/simulator/speeds.hpp"

namespace gpulaunch::nccl {
namespace {

bool switched_off(const char* name) {
  const std::string value = simulator::variable(name);
  return !value.empty() && value != "0";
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
  const double pcie = std::min(simulator::pcie_gbs(gpu), simulator::pcie_gbs(peer));
  const auto link = std::ranges::find(gpu.links, peer.index, &GpuLink::peer);
  if (link != gpu.links.end() && link->p2p == Reading<bool>(true) &&
      !switched_off("NCCL_P2P_DISABLE")) {
    return {"P2P/CUMEM", link->nvlinks > 0 ? simulator::nvlink_gbs(gpu, link->nvlinks) : pcie};
  }
  return switched_off("NCCL_SHM_DISABLE") ? network : Route{"SHM/direct/direct", pcie * 0.6};
}

int64_t ring_nanoseconds(const std::vector<Member>& members, double bus_bytes,
                         std::optional<double> limit_gbs) {
  constexpr double latency_ns = 20e3;
  double gbs = limit_gbs.value_or(1e9);
  for (size_t i = 0; i < members.size(); ++i) {
    gbs = std::min(gbs, route_between(members[i], members[(i + 1) % members.size()]).peak_gbs);
  }
  return std::llround(latency_ns + bus_bytes / gbs);
}

}  // namespace gpulaunch::nccl
