#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "runtime/base/reading.hpp"

namespace gpulaunch {

/// nvidia-smi's number: by PCI address.
enum class NvmlIndex : unsigned {};
/// Meaningful only under one CUDA_VISIBLE_DEVICES.
enum class CudaOrdinal : int {};

enum class ComputeMode { shared, exclusive, prohibited };
enum class GpuProcessKind { compute, graphics, mps_server };

struct GpuProcess {
  int pid = 0;
  GpuProcessKind kind = GpuProcessKind::compute;
  Reading<uint64_t> memory_mib;
  std::string user;     // Empty where the pid cannot be looked up, as in a container.
  std::string command;  // Likewise.
};

struct MigSlice {
  std::string uuid;  // "MIG-..."
  std::string name;
  Reading<uint64_t> memory_mib;
  Reading<uint64_t> free_mib;
  std::vector<GpuProcess> processes;
};

/// The best path between two GPUs, best first, as `nvidia-smi topo -m` has it.
enum class LinkKind { nvlink, pcie_switch, pcie_switches, host_bridge, numa_node, system };

struct GpuLink {
  NvmlIndex peer{};
  LinkKind kind = LinkKind::system;
  int nvlinks = 0;
  Reading<bool> p2p;
};

struct Gpu {
  NvmlIndex index{};
  std::string uuid;  // "GPU-..."; empty for a lost GPU that will not tell.
  std::string name;
  std::string pci;     // "0000:3b:00.0"
  Reading<int> minor;  // /dev/nvidiaN
  Reading<std::string> compute_capability;
  Reading<uint64_t> memory_mib;
  Reading<uint64_t> free_mib;
  Reading<int> numa_node;
  Reading<ComputeMode> compute_mode;
  std::optional<std::string> lost;  // The driver's error, if this GPU no longer answers.
  bool mig_enabled = false;
  std::vector<MigSlice> mig_slices;
  std::vector<GpuLink> links;
  std::vector<GpuProcess> processes;
};

}  // namespace gpulaunch
