#pragma once

// What the operating system says about a node. A simulation takes all of it from the machine file,
// so that a snapshot gives the same findings elsewhere.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "runtime/base/reading.hpp"

namespace gpulaunch {

class Fields;

struct DeviceNode {
  std::string path;  // "/dev/nvidiactl"
  int error = 0;     // The errno of asking for read and write access.
};

struct SystemLibrary {
  std::string path;          // As the loader found it.
  std::string target;        // With links resolved. NVIDIA's file names end in their version.
  std::string search_entry;  // The entry of LD_LIBRARY_PATH that led to it, if one did.
};

struct NetworkInterface {
  std::string name;
  std::vector<std::string> addresses;  // "10.0.0.5/24", IPv4 first.
  bool running = true;                 // Up, with a carrier.
  bool default_route = false;
};

struct RdmaPort {
  std::string device;  // "mlx5_0"
  int port = 1;
  bool active = true;
  std::optional<std::string> phys_state;  // "LinkUp", "Polling", "Disabled"
  std::optional<std::string> link_layer;  // "InfiniBand", "Ethernet"
  std::optional<double> rate;             // In Gb/s.
  std::optional<uint64_t> link_downed;    // How often, since its counters were cleared.
};

/// An NCCL setting in force.
struct NcclSetting {
  std::string name;
  std::string value;
  std::string source;  // "/etc/nccl.conf:3". Empty for the environment.
};

struct Host {
  Reading<std::string> kernel;
  Reading<std::string> kernel_command_line;
  bool container = false;
  Reading<std::string> module_version;  // Of the loaded nvidia kernel module.
  std::map<std::string, std::string> module_parameters;
  Reading<std::vector<std::string>> modules;  // The loaded ones that concern GPUs and RDMA.
  Reading<int> nvidia_pci_devices;            // Display and 3D controllers, driven or not.
  Reading<std::vector<DeviceNode>> device_nodes;
  std::map<std::string, SystemLibrary> libraries;  // By the name asked for: "libcuda.so.1".
  Reading<uint64_t> memory_mib;
  Reading<uint64_t> shm_mib;
  Reading<uint64_t> shm_free_mib;
  Reading<int64_t> locked_memory_kib;  // The soft limit. -1 is unlimited.
  Reading<int64_t> open_files;         // Likewise.
  Reading<std::string> iommu;          // "off", "passthrough" or "translated"
  Reading<std::string> transparent_huge_pages;
  Reading<uint64_t> huge_pages;
  Reading<bool> numa_balancing;
  std::vector<RdmaPort> rdma_ports;
  Reading<bool> libibverbs;  // Whether it loads. Asked only where there is an RDMA port.
  std::vector<NetworkInterface> interfaces;
  Reading<std::vector<std::string>> hostname_addresses;
  std::vector<NcclSetting> nccl_settings;
  Reading<std::string> nsys;  // The version of Nsight Systems on PATH.
  Reading<bool> administrator;
};

void describe(Fields& field, DeviceNode& node);
void describe(Fields& field, SystemLibrary& library);
void describe(Fields& field, NetworkInterface& interface);
void describe(Fields& field, RdmaPort& port);
void describe(Fields& field, NcclSetting& setting);
void describe(Fields& field, Host& host);

}  // namespace gpulaunch
