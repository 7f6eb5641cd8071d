#include "launcher/model/deep_figures.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "launcher/model/plan.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

std::string twin_key(const DeepResult& result, const PeerCopy& copy) {
  return fmt::format("peer|{}|{}|{}|{}", result.name, static_cast<int>(copy.kind), copy.nvlinks,
                     copy.nvlinks > 0 ? 0 : result.pcie_max_generation.value_or(0));
}

DeepCell rate_cell(double value, std::optional<double> usual, Margin margin) {
  if (!usual) return {format_figure(value)};
  return {format_figure(value), value < margin.warn_below * *usual, value / *usual};
}

/// The median, by which a GPU whose own links are slow stands out from those that only reach it.
DeepCell peers_cell(const DeepResult& result, const Twins& twins) {
  if (std::ranges::any_of(result.peers, &PeerCopy::bad_words)) return {"WRONG", true};
  std::vector<PeerCopy> peers = result.peers;
  if (peers.empty()) return {};
  std::ranges::sort(peers, {}, &PeerCopy::gbps);
  const PeerCopy& median = peers[peers.size() / 2];
  return rate_cell(median.gbps, twins.usual(result, median, 3), link_margin);
}

std::vector<DeepCell> row_of(const DeepResult& result, const Twins& twins, bool names_host) {
  const auto text_of = [](std::optional<int> value) { return value ? std::to_string(*value) : ""; };
  std::vector<DeepCell> row{{names_host ? result.host : ""}, {name_tested(result)}};
  if (const uint64_t bad = result.bad_words + result.bad_host_words; bad > 0) {
    row.push_back({count_of(bad, "bad word"), true});
  } else {
    const uint64_t percent = 100 * result.tested_mib / std::max<uint64_t>(result.memory_mib, 1);
    row.push_back({result.tested_mib > 0 ? fmt::format("{}%", percent) : ""});
  }
  row.push_back(result.wrong_sms.empty() ? DeepCell{std::to_string(result.tested_sms)}
                                         : DeepCell{"WRONG", true});
  for (const DeepRate& rate : deep_rates()) {
    const std::optional<double> value = result.*rate.value;
    DeepCell& cell = row.emplace_back();
    if (!value) continue;
    cell = rate_cell(*value, twins.usual(result, rate, 2), margin_beside_twins(result, rate));
    const OwnLimit limit = own_limit(result, rate);
    cell.is_odd = cell.is_odd || *value < limit.margin.warn_below * limit.value.value_or(0);
  }
  row.push_back(peers_cell(result, twins));
  row.push_back({text_of(result.sm_mhz)});
  row.push_back({text_of(result.temperature_c)});
  row.push_back({result.pcie_width && result.pcie_generation
                     ? fmt::format("{} x{}", *result.pcie_generation, *result.pcie_width)
                     : ""});
  const std::vector<Slowdown> slowdowns = result.slowdowns.value_or(std::vector<Slowdown>{});
  row.push_back({name_slowdowns(slowdowns),
                 std::ranges::count(slowdowns, Slowdown::power_cap) < std::ssize(slowdowns)});
  return row;
}

}  // namespace

std::span<const DeepRate> deep_rates() {
  using enum DeepPart;
  static constexpr auto rates = std::to_array<DeepRate>({
      {"memory", "GB/s", &DeepResult::memory_gbps, memory},
      {"copy", "GB/s", &DeepResult::copy_gbps, memory},
      {"fp32", "TFLOP/s", &DeepResult::fp32_tflops, arithmetic},
      {"fp64", "TFLOP/s", &DeepResult::fp64_tflops, arithmetic},
      {"tensor", "TFLOP/s", &DeepResult::tensor_tflops, arithmetic},
      {"from host", "GB/s", &DeepResult::from_host_gbps, host_link},
      {"to host", "GB/s", &DeepResult::to_host_gbps, host_link},
  });
  return rates;
}

// Twins' memories agree closely. Their arithmetic follows the clock, which heat and power move. At
// the power limit, where cards of 70 W always work, the clock depends on the chip and its slot.
Margin margin_beside_twins(const DeepResult& result, const DeepRate& rate) {
  if (rate.part == DeepPart::memory) return {0.85, 0.7};
  if (rate.part == DeepPart::host_link) return link_margin;
  const bool is_only_capped = result.slowdowns == std::vector{Slowdown::power_cap};
  return is_only_capped ? Margin{0.7, 0.5} : Margin{0.8, 0.7};
}

// An H200 reaches 95% of the first two. The margins are wide since ECC in GDDR memory takes its
// share of the bus, and a host may be generations behind the PCIe switch that the GPU sees.
OwnLimit own_limit(const DeepResult& result, const DeepRate& rate) {
  if (rate.value == &DeepResult::fp32_tflops)
    return {result.fp32_peak_tflops, {0.55, 0.45}, "its clock and SMs allow"};
  if (rate.part == DeepPart::memory) {
    // How the driver copies is its own choice.
    const bool is_drivers = rate.value == &DeepResult::copy_gbps;
    return {result.memory_peak_gbps, is_drivers ? Margin{0.25, 0.1} : Margin{0.55, 0.45},
            "its clock and bus allow"};
  }
  if (rate.part == DeepPart::host_link && !Device{result.uuid}.is_slice())
    return {pcie_limit_gbps(result), {0.15, 0.05}, "its link allows"};
  return {};
}

std::optional<double> pcie_limit_gbps(const DeepResult& result) {
  if (!result.pcie_width || !result.pcie_generation || !result.to_host_gbps) return std::nullopt;
  const double gbps = *result.pcie_width * std::ldexp(1.0, *result.pcie_generation - 3);
  return *result.to_host_gbps <= gbps ? std::optional(gbps) : std::nullopt;
}

bool is_about_as_large(uint64_t own_mib, uint64_t other_mib) {
  return std::abs(static_cast<double>(own_mib) - static_cast<double>(other_mib)) <=
         0.02 * static_cast<double>(other_mib);
}

std::string Twins::key_of(const DeepResult& result, const DeepRate& rate) const {
  std::string key = fmt::format("{}|{}|{}", rate.name, result.name, result.sms);
  // ECC takes its share of GDDR memory and of its speed, and one name can be sold with two buses.
  if (rate.part == DeepPart::memory) {
    const auto size = std::ranges::find_if(
        sizes_mib_, [&](uint64_t mib) { return is_about_as_large(result.memory_mib, mib); });
    key += fmt::format("|{}", size - sizes_mib_.begin());
  }
  // A slot that was built narrow or old makes no twin of one that was not.
  if (rate.part == DeepPart::host_link) {
    const int lanes = result.pcie_max_width.value_or(0);
    key += fmt::format("|{}|{}", std::min(lanes, result.pcie_slot_width.value_or(lanes)),
                       result.pcie_max_generation.value_or(0));
  }
  return key;
}

Twins::Twins(const DeepResults& results) {
  for (const DeepResult& result : results) {
    const auto fits = [&](uint64_t mib) { return is_about_as_large(result.memory_mib, mib); };
    if (std::ranges::none_of(sizes_mib_, fits)) sizes_mib_.push_back(result.memory_mib);
    for (const DeepRate& rate : deep_rates()) {
      // Other people's slices share the card's link.
      if (rate.part == DeepPart::host_link && Device{result.uuid}.is_slice()) continue;
      if (const double value = (result.*rate.value).value_or(0); value > 0)
        rates_[key_of(result, rate)].push_back(value);
    }
    for (const PeerCopy& copy : result.peers) {
      if (copy.gbps > 0) rates_[twin_key(result, copy)].push_back(copy.gbps);
    }
  }
  for (auto& [key, values] : rates_) std::ranges::sort(values);
}

std::optional<double> Twins::quartile(const std::string& key, size_t least) const {
  const auto found = rates_.find(key);
  if (found == rates_.end() || found->second.size() < least) return std::nullopt;
  return found->second[found->second.size() * 3 / 4];
}

std::optional<double> Twins::usual(const DeepResult& result, const DeepRate& rate,
                                   size_t least) const {
  return quartile(key_of(result, rate), least);
}

std::optional<double> Twins::usual(const DeepResult& result, const PeerCopy& copy,
                                   size_t least) const {
  return quartile(twin_key(result, copy), least);
}

std::string name_tested(const DeepResult& result) {
  return name_device({result.uuid, static_cast<NvmlIndex>(result.gpu)});
}

std::string format_figure(double value) {
  const int decimals = value >= 99.95 ? 0 : value >= 9.995 ? 1 : value >= 0.9995 ? 2 : 3;
  return fmt::format("{:.{}f}", value, decimals);
}

std::string name_slowdowns(const std::vector<Slowdown>& slowdowns) {
  std::vector<std::string> names;
  for (const Slowdown slowdown : slowdowns)
    names.emplace_back(enum_names(slowdown)[static_cast<size_t>(slowdown)]);
  return join(names, ", ");
}

std::vector<std::vector<DeepCell>> compare_gpus(const DeepResults& results,
                                                const Findings& findings) {
  std::vector<std::vector<DeepCell>> rows{{{}, {}, {"memory"}, {"SMs"}},
                                          {{}, {}, {"tested"}, {"tested"}}};
  const auto add_heading = [&](std::string_view name, std::string_view unit) {
    rows[0].push_back({std::string(name)});
    rows[1].push_back({std::string(unit)});
  };
  for (const DeepRate& rate : deep_rates()) add_heading(rate.name, rate.unit);
  add_heading("to peers", "GB/s");
  add_heading("clock", "MHz");
  add_heading("temp", "C");
  add_heading("PCIe", "gen");
  add_heading("held", "down by");

  const Twins twins(results);
  const bool names_hosts = std::ranges::any_of(
      results, [&](const DeepResult& result) { return result.host != results.front().host; });
  std::set<std::string> blamed;
  for (const Finding& finding : findings) {
    // A slow or failed all-reduce is about all of its GPUs.
    if (finding.gpus && finding.severity != Severity::note &&
        (results.size() == 1 || finding.gpus->size() < results.size()))
      blamed.insert(finding.gpus->begin(), finding.gpus->end());
  }
  for (const DeepResult& result : results) {
    if (result.sms == 0) continue;
    rows.push_back(row_of(result, twins, names_hosts));
    rows.back()[1].is_odd = blamed.contains(result.uuid);
  }
  for (size_t column = rows[0].size(); column-- > 0;) {
    const auto is_blank = [&](const auto& row) { return row[column].text.empty(); };
    if (!std::all_of(rows.begin() + 2, rows.end(), is_blank)) continue;
    for (auto& row : rows) row.erase(row.begin() + static_cast<ptrdiff_t>(column));
  }
  return rows;
}

}  // namespace gpulaunch
