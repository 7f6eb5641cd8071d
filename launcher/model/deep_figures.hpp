#pragma once

// The rates of the deep check, and how GPUs compare in them.

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "launcher/model/finding.hpp"
#include "runtime/machine/deep_result.hpp"

namespace gpulaunch {

using DeepResults = std::vector<DeepResult>;

/// The shares of another figure under which a rate is a warning, and an error.
struct Margin {
  double warn_below = 0;
  double fail_below = 0;
};

enum class DeepPart { memory, arithmetic, host_link };

struct DeepRate {
  std::string_view name;  // "memory"
  std::string_view unit;  // "GB/s"
  std::optional<double> DeepResult::*value;
  DeepPart part;
};
std::span<const DeepRate> deep_rates();

/// For a link, where half of the lanes or the generation before gives just over 50%.
inline constexpr Margin link_margin{0.7, 0.6};
Margin margin_beside_twins(const DeepResult& result, const DeepRate& rate);

/// The most that a GPU's own clocks or link allow, which needs no twin.
struct OwnLimit {
  std::optional<double> value;
  Margin margin;
  std::string_view whose;  // "its link allows"
};
OwnLimit own_limit(const DeepResult& result, const DeepRate& rate);
/// Nothing where the data takes another way, as over NVLink to a Grace CPU.
std::optional<double> pcie_limit_gbps(const DeepResult& result);

/// What GPUs of one model give: the upper quartile, which holds even where most of them are slow.
class Twins {
 public:
  explicit Twins(const DeepResults& results);
  /// Nothing unless `least` GPUs like this one have the rate.
  [[nodiscard]] std::optional<double> usual(const DeepResult& result, const DeepRate& rate,
                                            size_t least) const;
  /// Likewise, of the pairs that have such a link.
  [[nodiscard]] std::optional<double> usual(const DeepResult& result, const PeerCopy& copy,
                                            size_t least) const;

 private:
  [[nodiscard]] std::string key_of(const DeepResult& result, const DeepRate& rate) const;
  [[nodiscard]] std::optional<double> quartile(const std::string& key, size_t least) const;
  std::vector<uint64_t> sizes_mib_;  // One for each size of memory.
  std::map<std::string, std::vector<double>> rates_;
};

/// Firmware and drivers keep a little more or less.
bool is_about_as_large(uint64_t own_mib, uint64_t other_mib);

/// "GPU 2", or "GPU 0 slice MIG-5c89852c".
std::string name_tested(const DeepResult& result);
/// Three digits at least: "3012", "55.2", "0.950".
std::string format_figure(double value);
std::string name_slowdowns(const std::vector<Slowdown>& slowdowns);

struct DeepCell {
  std::string text;
  bool is_odd = false;
  std::optional<double> share;  // Of what its twins give.
};
/// A row of names, a row of units, and then a row for each GPU that has any figure. The name of
/// one that an error or a warning is about is odd too.
std::vector<std::vector<DeepCell>> compare_gpus(const DeepResults& results,
                                                const Findings& findings);

}  // namespace gpulaunch
