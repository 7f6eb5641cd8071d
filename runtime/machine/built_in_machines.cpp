#include <fmt/core.h>

#include <array>

#include "runtime/machine/machine_file.hpp"

namespace gpulaunch {
namespace {

// Numbered as Linux does on x86: every core's first thread, then every core's second.
MachineFile host_with(int sockets, int cores_per_socket, uint64_t memory_mib) {
  MachineFile file;
  Machine& machine = file.machine;
  machine.driver = "580.178.04";
  machine.cuda = "13.0";
  const int cores = sockets * cores_per_socket;
  for (int core = 0; core < cores; ++core) {
    const int socket = core / cores_per_socket;
    machine.cores.push_back({{core, core + cores}, socket, socket});
  }
  machine.host.module_version = machine.driver;
  machine.host.memory_mib = memory_mib;
  machine.host.shm_mib = memory_mib / 2;
  machine.host.shm_free_mib = memory_mib / 2;
  machine.host.locked_memory_kib = int64_t{-1};
  machine.host.iommu = "off";
  return file;
}

Gpu card(std::string name, std::string capability, uint64_t memory_mib, int watts, int bus,
         int numa_node) {
  Gpu gpu;
  gpu.name = std::move(name);
  gpu.compute_capability = std::move(capability);
  gpu.memory_mib = memory_mib;
  gpu.health.power_limit_w = watts;
  gpu.pci = fmt::format("0000:{:02x}:00.0", bus);
  gpu.numa_node = numa_node;
  return gpu;
}

// The small card drives the display and is nvidia-smi's GPU 0. CUDA's device 0 is the other.
MachineFile workstation_2() {
  MachineFile file = host_with(1, 16, 65536);
  auto& gpus = file.machine.gpus;
  gpus = {card("NVIDIA GeForce RTX 3060", "8.6", 12288, 170, 0x01, 0),
          card("NVIDIA GeForce RTX 4090", "8.9", 24564, 450, 0x02, 0)};
  for (Gpu& gpu : gpus) {
    gpu.ecc = Unavailable{"Not Supported"};
    gpu.health.ecc_corrected = gpu.health.ecc_uncorrected = Unavailable{"Not Supported"};
  }
  gpus[0].processes = {{1730, GpuProcessKind::graphics, uint64_t{240}, "root", "Xorg"}};
  gpus[0].links = {{.peer = NvmlIndex{1}, .kind = LinkKind::host_bridge}};
  file.p2p = false;
  return file;
}

// Two GPUs behind one PCIe switch on each socket.
MachineFile pcie_4() {
  MachineFile file = host_with(2, 16, 262144);
  auto& gpus = file.machine.gpus;
  for (const int bus : {0x3b, 0x3c, 0xaf, 0xb0}) {
    const auto index = static_cast<unsigned>(gpus.size());
    gpus.push_back(card("NVIDIA A100-PCIE-40GB", "8.0", 40960, 250, bus, index < 2 ? 0 : 1));
    gpus.back().links = {{.peer = NvmlIndex{index ^ 1U}, .kind = LinkKind::pcie_switch}};
  }
  return file;
}

// Every GPU reaches every other through NVSwitch.
MachineFile hgx_8() {
  MachineFile file = host_with(2, 48, 2097152);
  auto& gpus = file.machine.gpus;
  for (const int bus : {0x18, 0x2a, 0x3a, 0x5d, 0x9a, 0xab, 0xba, 0xdb}) {
    gpus.push_back(card("NVIDIA H100 80GB HBM3", "9.0", 81559, 700, bus, bus < 0x80 ? 0 : 1));
    gpus.back().health.nvlinks_up = 18;
    gpus.back().health.pcie_max_generation = 5;
  }
  return file;
}

struct BuiltIn {
  std::string_view name;
  MachineFile (*make)();
};

constexpr std::array built_ins{
    BuiltIn{"workstation-2", workstation_2},
    BuiltIn{"pcie-4", pcie_4},
    BuiltIn{"hgx-8", hgx_8},
};

}  // namespace

std::vector<std::string> built_in_machine_names() {
  std::vector<std::string> names;
  for (const BuiltIn& built_in : built_ins) names.emplace_back(built_in.name);
  return names;
}

std::optional<MachineFile> built_in_machine(std::string_view name) {
  for (const BuiltIn& built_in : built_ins) {
    if (built_in.name == name) return built_in.make();
  }
  return std::nullopt;
}

}  // namespace gpulaunch
