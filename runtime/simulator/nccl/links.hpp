#pragma once

// Which way NCCL would send between two ranks, and how long a collective would take.

#include <optional>
#include <string>
#include <vector>

#include "runtime/simulator/nccl/protocol.hpp"

namespace gpulaunch::nccl {

struct Route {
  std::string transport;  // As NCCL's log has it: "P2P/CUMEM", "SHM/direct/direct", "NET/IB/0".
  double peak_gbs = 0;
};

Route route_between(const Member& from, const Member& to);

/// A ring in rank order, held to its slowest hop or to `limit_gbs`. It is a model, not a forecast.
/// `bus_bytes` cross each hop.
int64_t ring_nanoseconds(const std::vector<Member>& members, double bus_bytes,
                         std::optional<double> limit_gbs);

}  // namespace gpulaunch::nccl
