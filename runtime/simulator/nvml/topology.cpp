// NVML: where each GPU sits, and how it reaches the others.

#include <algorithm>
#include <climits>

#include "runtime/simulator/contexts.hpp"
#include "runtime/simulator/model.hpp"
#include "runtime/simulator/nvml/handles.hpp"

namespace gpulaunch::nvml {
namespace {

constexpr size_t word_bits = sizeof(unsigned long) * CHAR_BIT;

Result give_bits(const std::vector<int>& bits, unsigned words, unsigned long* set) {
  std::fill_n(set, words, 0);
  for (const int bit : bits) {
    const auto position = static_cast<size_t>(bit);
    if (position / word_bits < words) set[position / word_bits] |= 1UL << (position % word_bits);
  }
  return Result::success;
}

const GpuLink* link_to(const Gpu& gpu, Device peer) {
  if (peer == nullptr) return nullptr;
  const auto link = std::ranges::find(gpu.links, gpu_of(peer).index, &GpuLink::peer);
  return link != gpu.links.end() ? &*link : nullptr;
}

Topology pcie_path(const Gpu& gpu, const GpuLink& link, const Gpu& peer) {
  switch (link.kind) {
    case LinkKind::pcie_switch:
      return Topology::single_switch;
    case LinkKind::pcie_switches:
      return Topology::multiple_switches;
    case LinkKind::host_bridge:
      return Topology::host_bridge;
    case LinkKind::numa_node:
      return Topology::numa_node;
    case LinkKind::system:
      return Topology::system;
    case LinkKind::nvlink:
      break;
  }
  return gpu.numa_node == peer.numa_node ? Topology::numa_node : Topology::system;
}

template <class Write>
Result query_nvlink(std::string_view call, Device device, unsigned link, Write write) {
  return query(call, device, [&](const Gpu& gpu) {
    const std::vector<const Gpu*> ends = nvlink_ends(gpu);
    return link < ends.size() ? write(ends[link]) : Result::not_supported;
  });
}

}  // namespace

std::vector<const Gpu*> nvlink_ends(const Gpu& gpu) {
  const std::vector<Gpu>& gpus = simulator::model().machine.gpus;
  std::vector<const Gpu*> ends;
  size_t widest = 0;
  for (const GpuLink& link : gpu.links) {
    const auto count = static_cast<size_t>(link.nvlinks);
    ends.insert(ends.end(), count, &gpus[static_cast<size_t>(link.peer)]);
    widest = std::max(widest, count);
  }
  const int* stated = known(gpu.health.nvlinks_up);
  const size_t up = stated != nullptr             ? static_cast<size_t>(*stated)
                    : ends.size() > usual_nvlinks ? widest
                                                  : ends.size();
  // Only through a switch can the pairs' links add up to other than the GPU's own.
  const int* to_switches = known(gpu.health.nvlinks_to_switches);
  if (ends.size() != up || (to_switches != nullptr && *to_switches > 0)) ends.assign(up, nullptr);
  return ends;
}

#pragma GCC visibility push(default)
extern "C" {

// This is the node of the GPU's own memory, which only Grace systems have.
Result nvmlDeviceGetNumaNodeId(Device device, unsigned* node) {
  return query(__func__, device, [&](const Gpu& gpu) { return give(node, gpu.memory_numa_node); });
}

Result nvmlDeviceGetCpuAffinity(Device device, unsigned words, unsigned long* set) {
  return query(__func__, device, [&](const Gpu& gpu) {
    const int* node = known(gpu.numa_node);
    std::vector<int> cpus;
    for (const Core& core : simulator::model().machine.cores) {
      if (node == nullptr || core.numa_node == *node) {
        cpus.insert(cpus.end(), core.cpus.begin(), core.cpus.end());
      }
    }
    return give_bits(cpus, words, set);
  });
}

Result nvmlDeviceGetMemoryAffinity(Device device, unsigned words, unsigned long* set,
                                   unsigned /*scope*/) {
  return query(__func__, device, [&](const Gpu& gpu) {
    const int* node = known(gpu.numa_node);
    return node != nullptr ? give_bits({*node}, words, set) : Result::not_supported;
  });
}

Result nvmlDeviceGetTopologyCommonAncestor(Device device, Device peer, Topology* level) {
  return query(__func__, device, [&](const Gpu& gpu) {
    if (peer == device) return give(level, Topology::internal);
    const GpuLink* link = link_to(gpu, peer);
    if (link == nullptr) return Result::invalid_argument;
    return give(level, pcie_path(gpu, *link, gpu_of(peer)));
  });
}

Result nvmlDeviceGetP2PStatus(Device device, Device peer, P2pCapability capability,
                              P2pStatus* status) {
  return query(__func__, device, [&](const Gpu& gpu) {
    const GpuLink* link = link_to(gpu, peer);
    if (link == nullptr) return Result::invalid_argument;
    if (capability == P2pCapability::nvlink) {
      return give(status, link->nvlinks > 0 ? P2pStatus::ok : P2pStatus::not_supported);
    }
    if (known(link->p2p) == nullptr) return error_for(std::get<Unavailable>(link->p2p));
    return give(status, *known(link->p2p) ? P2pStatus::ok : P2pStatus::chipset_not_supported);
  });
}

Result nvmlDeviceGetNvLinkState(Device device, unsigned link, int* active) {
  return query(__func__, device, [&](const Gpu& gpu) {
    const auto* unread = std::get_if<Unavailable>(&gpu.health.nvlinks_up);
    if (unread != nullptr && error_for(*unread) != Result::not_supported) return error_for(*unread);
    if (link < nvlink_ends(gpu).size()) return give(active, 1);
    // A GPU that is said to have no link up still has links.
    return link == 0 && unread == nullptr ? give(active, 0) : Result::not_supported;
  });
}

Result nvmlDeviceGetNvLinkVersion(Device device, unsigned link, unsigned* version) {
  return query_nvlink(__func__, device, link, [&](const Gpu*) {
    // NVML's codes for the NVLink of Pascal, Volta, Ampere, Hopper and Blackwell.
    const std::string* text = known(gpu_of(device).compute_capability);
    const int major = text != nullptr ? version_numbers(*text)[0] : 8;
    return give(version,
                std::array{1, 2, 4, 6, 7}[static_cast<size_t>(std::clamp(major - 6, 0, 4))]);
  });
}

Result nvmlDeviceGetNvLinkRemoteDeviceType(Device device, unsigned link, NvLinkPeer* type) {
  return query_nvlink(__func__, device, link, [&](const Gpu* end) {
    return give(type, end != nullptr ? NvLinkPeer::gpu : NvLinkPeer::nvswitch);
  });
}

Result nvmlDeviceGetNvLinkRemotePciInfo_v2(Device device, unsigned link, PciInfo* info) {
  return query_nvlink(__func__, device, link, [&](const Gpu* end) {
    fill_pci_info(end != nullptr ? end->pci : "ffff:ff:1f.0", *info);
    return Result::success;
  });
}

Result nvmlDeviceGetVirtualizationMode(Device device, Virtualization* mode) {
  return query(__func__, device, [&](const Gpu& gpu) {
    const bool sees_slot = known(gpu.health.pcie_slot_width) != nullptr;
    return give(mode, sees_slot ? Virtualization::none : Virtualization::passthrough);
  });
}

Result nvmlDeviceGetCurrPcieLinkGeneration(Device device, unsigned* generation) {
  return query(__func__, device, [&](const Gpu& gpu) {
    // A link that was described while idle speeds up under the caller's own load.
    const bool wakes = gpu.health.utilization_percent == Reading<int>(0) &&
                       std::ranges::count(simulator::pids_with_context(gpu.uuid), ::getpid()) > 0;
    return give(generation, wakes ? gpu.health.pcie_max_generation : gpu.health.pcie_generation);
  });
}

Result nvmlDeviceGetMaxPcieLinkGeneration(Device device, unsigned* generation) {
  return query(__func__, device,
               [&](const Gpu& gpu) { return give(generation, gpu.health.pcie_max_generation); });
}

Result nvmlDeviceGetCurrPcieLinkWidth(Device device, unsigned* lanes) {
  return query(__func__, device,
               [&](const Gpu& gpu) { return give(lanes, gpu.health.pcie_width); });
}

Result nvmlDeviceGetMaxPcieLinkWidth(Device device, unsigned* lanes) {
  return query(__func__, device,
               [&](const Gpu& gpu) { return give(lanes, gpu.health.pcie_max_width); });
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace gpulaunch::nvml
