#include "launcher/verify/bandwidth.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

namespace gpulaunch {
namespace {

// The values of `transports` that stay within a node.
constexpr std::string_view nvlink = "NVLink";
constexpr std::string_view p2p = "P2P";
constexpr std::string_view shared_memory = "shared memory";

const verifier::GroupResult* result_of(const verifier::Report& report, int group) {
  const auto found = std::ranges::find(report.results, group, &verifier::GroupResult::group);
  return found == report.results.end() ? nullptr : &*found;
}

/// The fewest and the most NVLinks between two of these ranks that are on one node.
std::pair<int, int> nvlink_range(const RankTable& table, const std::vector<int>& ranks) {
  RankTable members;
  for (const int rank : ranks) members.push_back(table.at(rank));
  int fewest = std::numeric_limits<int>::max();
  int most = 0;
  for (const RankGroup& node : nodes_of(members)) {
    for (const int one : node.ranks) {
      for (const int other : node.ranks) {
        if (one == other) continue;
        const auto peer = static_cast<size_t>(table[other].gpus.at(0).index);
        const int links = peer < table[one].nvlinks.size() ? table[one].nvlinks[peer] : 0;
        fewest = std::min(fewest, links);
        most = std::max(most, links);
      }
    }
  }
  return {std::min(fewest, most), most};
}

/// Published all-reduces reach about 78% of the links' rate: 110 of 150 GB/s on V100, 230 of 300
/// on A100. With NVLink SHARP, H100 and later do better than this.
double nvlink_peak_gbps(int capability, int links_per_pair, size_t ranks) {
  const double link_gbps = capability >= 100  ? 50
                           : capability == 86 ? 14
                           : capability < 70  ? 20
                                              : 25;
  const int links_per_gpu = capability >= 90 ? 18 : capability == 80 ? 12 : 6;
  // Through a switch each pair shows all of a GPU's links. Wired directly, pairs have their own.
  const int direct = links_per_pair * static_cast<int>(ranks - 1);
  return 0.78 * link_gbps * (direct <= links_per_gpu ? direct : links_per_pair);
}

/// The fixed cost fits 8 H200, which give 40 GB/s at 1 MiB, 276 at 32 MiB and 436 at 256 MiB, of
/// 482. It is lower for small sizes, where NCCL takes protocols made for latency.
double at_size(double peak_gbps, size_t ranks, uint64_t bytes) {
  const auto count = static_cast<double>(ranks);
  const double bus_gb = static_cast<double>(bytes) / 1e9 * 2 * (count - 1) / count;
  const double fixed_s = count * (5e-6 + 7e-6 * std::min(1.0, static_cast<double>(bytes) / 32e6));
  return bus_gb / (fixed_s + bus_gb / peak_gbps);
}

}  // namespace

std::vector<verifier::Sample> combine_samples(const Reports& reports, int group) {
  std::vector<verifier::Sample> combined;
  for (const verifier::Report& report : reports) {
    const verifier::GroupResult* result = result_of(report, group);
    if (result == nullptr) return {};
    if (&report == &reports.front()) {
      combined = result->samples;
      continue;
    }
    combined.resize(std::min(combined.size(), result->samples.size()));
    for (size_t at = 0; at < combined.size(); ++at) {
      combined[at].call_s += result->samples[at].call_s;
      combined[at].wrong += result->samples[at].wrong;
    }
  }
  for (verifier::Sample& sample : combined) sample.call_s /= static_cast<double>(reports.size());
  return combined;
}

double algorithm_bandwidth(const verifier::Sample& sample) {
  return sample.call_s > 0 ? static_cast<double>(sample.bytes) / 1e9 / sample.call_s : 0;
}

double bus_bandwidth(const verifier::Sample& sample, size_t ranks) {
  return algorithm_bandwidth(sample) * verifier::bus_factor(sample.collective, ranks);
}

std::vector<std::string> name_transports(const RankTable& table, const Reports& reports,
                                         int group) {
  std::set<std::string> logged;
  std::vector<int> ranks;
  for (const verifier::Report& report : reports) {
    ranks.push_back(report.rank);
    if (const auto* result = result_of(report, group)) {
      logged.insert(result->transports.begin(), result->transports.end());
    }
  }
  std::vector<std::string> names;
  if (logged.erase("P2P") > 0) {
    // NCCL's log says P2P for both, and NCCL takes an NVLink wherever there is one.
    const auto [fewest, most] = nvlink_range(table, ranks);
    if (most > 0) names.emplace_back(nvlink);
    if (fewest == 0) names.emplace_back(p2p);
  }
  if (logged.erase("SHM") > 0) names.emplace_back(shared_memory);
  if (std::erase_if(logged, [](const auto& name) { return name.starts_with("NET/IB"); }) > 0) {
    names.emplace_back("RDMA");
  }
  if (logged.erase("NET/Socket") > 0) names.emplace_back("sockets");
  names.insert(names.end(), logged.begin(), logged.end());  // A vendor's plug-in, by its own name.
  return names;
}

std::optional<Expectation> expect_bandwidth(const RankTable& table, const std::vector<int>& ranks,
                                            const std::vector<std::string>& transports,
                                            uint64_t bytes) {
  if (ranks.size() < 2 || transports.empty() || hosts_of(table, ranks).size() > 1) return {};
  for (const std::string& name : transports) {
    if (name != nvlink && name != p2p && name != shared_memory) return {};
  }
  int capability = std::numeric_limits<int>::max();
  int generation = capability;
  for (const int rank : ranks) {
    capability = std::min(capability, table.at(rank).capability);
    generation = std::min(generation, table.at(rank).pcie_generation);
  }

  if (transports.size() == 1 && transports[0] == nvlink) {
    if (capability == 0) return {};
    const int links = nvlink_range(table, ranks).first;
    const double gbps =
        at_size(nvlink_peak_gbps(capability, links, ranks.size()), ranks.size(), bytes);
    return Expectation{"NVLink", gbps, gbps / 2};
  }
  // A quick look at the machine leaves the generation out. Every GPU since 2012 has at least 3.
  const std::string link =
      generation == 0 ? "PCIe gen 3 or later" : fmt::format("PCIe gen {}", generation);
  if (generation == 0) generation = 3;
  // NCCL's own model of 16 lanes: 12 GB/s for gen 3 and 24 for gen 4. Through the host the data
  // crosses the bus twice. Healthy boards with few lanes or two sockets give far less than either.
  const bool via_host = transports.back() == shared_memory;
  const double peak_gbps = 12 * std::pow(2.0, generation - 3) / (via_host ? 2 : 1);
  const double gbps = at_size(peak_gbps, ranks.size(), bytes);
  return Expectation{link, gbps, gbps / 4};
}

std::string format_bandwidth(double gbps, bool simulated) {
  const int decimals = gbps >= 100 ? 0 : gbps >= 10 ? 1 : 2;
  return fmt::format("{:.{}f} GB/s{}", gbps, decimals, simulated ? " (SIMULATED)" : "");
}

std::string Expectation::text() const {
  return fmt::format("{} should give about {}", link, format_bandwidth(bus_gbps));
}

}  // namespace gpulaunch
