#pragma once

// gpulaunch-watcher gets a WatchOrder as its argument, and prints an Observation a line, as JSON.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "launcher/model/gpu_use.hpp"

namespace gpulaunch {

struct WatchOrder {
  double interval_s = 1;
  std::vector<std::string> listed;    // The UUIDs whose processes are listed.
  std::vector<std::string> measured;  // Those whose use and health are read.
  bool tensor_activity = true;        // This takes the counters that a profiler wants.
  bool frugal = true;                 // Measure less often where that is costly.
  std::string ras_address;            // If given, NCCL is asked instead of NVML.
};

struct GpuMeasurement {
  UseSample use;
  std::optional<double> total_memory_mib;
  uint64_t new_ecc_errors = 0;            // Uncorrected ones, since the watcher started.
  std::optional<uint64_t> clock_reasons;  // NVML's bits.
  std::optional<std::string> lost;
};

struct XidEvent {
  std::string uuid;
  int xid = 0;
};

/// A member of an NCCL communicator.
struct RasMember {
  int rank = 0;  // In that communicator, which need not be its rank in the job.
  int pid = 0;
  std::string host;
  bool local = false;  // It runs on this machine.
  bool operator==(const RasMember&) const = default;
};

/// One way in which the members of a communicator differ.
struct RasMismatch {
  std::string operation;  // "AllReduce". Empty if those behind did not answer at all.
  uint64_t least = 0;
  uint64_t most = 0;
  std::vector<RasMember> behind;  // NCCL before 2.28 names only members of a minority.
  std::vector<RasMember> ahead;
  bool operator==(const RasMismatch&) const = default;
};

struct RasStatus {
  uint64_t operations = 0;  // The sum of all the counts that were given: it grows with progress.
  std::vector<RasMismatch> mismatches;
  bool operator==(const RasStatus&) const = default;
};

struct Observation {
  std::optional<std::map<std::string, std::vector<int>>> pids;  // With a context, by UUID.
  std::map<std::string, GpuMeasurement> measurements;
  std::vector<XidEvent> xids;
  std::optional<RasStatus> ras;
  std::optional<std::string> failure;  // Why the watcher gives up.
};

void describe(Fields& field, WatchOrder& order);
void describe(Fields& field, GpuMeasurement& measurement);
void describe(Fields& field, XidEvent& event);
void describe(Fields& field, RasMember& member);
void describe(Fields& field, RasMismatch& mismatch);
void describe(Fields& field, RasStatus& status);
void describe(Fields& field, Observation& observation);

std::string format_order(const WatchOrder& order);
std::string format_observation(const Observation& observation);
/// These throw Failure.
WatchOrder parse_order(std::string_view text);
Observation parse_observation(std::string_view line);

}  // namespace gpulaunch
