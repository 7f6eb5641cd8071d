#pragma once

// The part of nvml.h that gpulaunch uses. tests/unit/driver holds it to the vendor's header.

#include <array>
#include <cstdint>

namespace gpulaunch::nvml {

enum class Result : int {
  success = 0,
  uninitialized = 1,
  invalid_argument = 2,
  not_supported = 3,
  no_permission = 4,
  not_found = 6,
  insufficient_size = 7,
  driver_not_loaded = 9,
  timeout = 10,
  function_not_found = 13,
  gpu_is_lost = 15,
  reset_required = 16,
  operating_system = 17,
  version_mismatch = 18,
  argument_version_mismatch = 25,
  unknown = 999,
};

using Device = struct DeviceHandle*;
using EventSet = struct EventSetHandle*;
using GpmSample = struct GpmSampleHandle*;

inline constexpr unsigned text_size = 96;  // Enough for any name, UUID or version.
inline constexpr unsigned max_nvlinks = 36;
inline constexpr unsigned usual_nvlinks = 18;  // The limit up to CUDA 13.2.
inline constexpr uint64_t value_not_available = ~uint64_t{0};

enum class ComputeMode : int { shared = 0, exclusive_thread = 1, prohibited = 2, exclusive = 3 };
enum class Topology : int {
  internal = 0,
  single_switch = 10,
  multiple_switches = 20,
  host_bridge = 30,
  numa_node = 40,
  system = 50,
};
enum class P2pCapability : int { read = 0, write = 1, nvlink = 2 };
enum class P2pStatus : int { ok = 0, chipset_not_supported = 1, not_supported = 5, unknown = 6 };
enum class NvLinkPeer : int { gpu = 0, nvswitch = 2 };
enum class EccError : int { corrected = 0, uncorrected = 1 };
enum class EccCounter : int { since_load = 0, lifetime = 1 };
enum class ClockKind : int { graphics = 0, sm = 1, memory = 2 };
enum class Sensor : int { gpu = 0 };
enum class ValueType : int { real = 0, u32 = 1, unsigned_long = 2, u64 = 3, i64 = 4, i32 = 5 };
enum class Field : unsigned { nvlink_count = 91, recovery_action = 230 };
enum class FabricState : uint8_t { not_supported, not_started, in_progress, completed };
enum class FabricSummary : uint8_t { not_supported, healthy, unhealthy, limited_capacity };
enum class Virtualization : int { none = 0, passthrough = 1 };
enum class GpmMetricId : unsigned { sm = 2, tensor = 5, dram = 10 };

/// Bits of the reasons for which clocks are held down.
namespace clock_reason {
inline constexpr uint64_t idle = 0x1;
inline constexpr uint64_t power_cap = 0x4;
inline constexpr uint64_t hardware_slowdown = 0x8;
inline constexpr uint64_t software_thermal = 0x20;
inline constexpr uint64_t hardware_thermal = 0x40;
inline constexpr uint64_t power_brake = 0x80;
}  // namespace clock_reason

namespace event_type {
inline constexpr uint64_t xid = 0x8;
}  // namespace event_type

struct PciInfo {
  std::array<char, 16> bus_id_legacy;  // "0000:3B:00.0"
  unsigned domain;
  unsigned bus;
  unsigned device;
  unsigned device_id;
  unsigned subsystem_id;
  std::array<char, 32> bus_id;  // "00000000:3B:00.0"
};

/// In bytes.
struct Memory {
  uint64_t total;
  uint64_t free;
  uint64_t used;
};

struct Utilization {
  unsigned gpu_percent;
  unsigned memory_percent;
};

struct ProcessV1 {
  unsigned pid;
  uint64_t used_bytes;
};

struct Process {
  unsigned pid;
  uint64_t used_bytes;  // Or value_not_available.
  unsigned gpu_instance;
  unsigned compute_instance;
};

struct FieldValue {
  Field field;
  unsigned scope;
  int64_t timestamp;
  int64_t latency_us;
  ValueType type;
  Result result;
  union {
    double real;
    unsigned u32;
    uint64_t u64;
  } value;
};

struct Event {
  Device device;
  uint64_t type;
  uint64_t data;  // For an Xid, its number.
  unsigned gpu_instance;
  unsigned compute_instance;
};

struct FabricInfo {
  std::array<uint8_t, 16> cluster_uuid;
  Result status;
  unsigned clique;
  FabricState state;
};

/// A version holds its struct's size. Version 2 ends before `summary`.
inline constexpr unsigned fabric_info_v2 = 2U << 24 | 36;
inline constexpr unsigned fabric_info_v3 = 3U << 24 | 40;

struct FabricInfoV {
  unsigned version = fabric_info_v3;
  std::array<uint8_t, 16> cluster_uuid{};
  Result status = Result::success;  // It counts only once the state is `completed`.
  unsigned clique = 0;
  FabricState state = FabricState::not_supported;
  /// Four fields of two bits, where 1 is yes and 2 is no; then one of four bits, where 2 or more
  /// is a misconfiguration.
  unsigned health_mask = 0;
  FabricSummary summary = FabricSummary::not_supported;
};

struct GpmSupport {
  unsigned version = 1;
  unsigned supported = 0;
};

struct GpmMetric {
  GpmMetricId id;
  Result result;
  double value;  // Percent.
  std::array<char*, 3> names;
};

struct GpmMetrics {
  unsigned version = 1;
  unsigned count = 0;
  GpmSample first = nullptr;
  GpmSample second = nullptr;
  std::array<GpmMetric, 512> metrics{};  // The vendor's array grows with each release.
};

}  // namespace gpulaunch::nvml
