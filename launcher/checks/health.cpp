#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "launcher/checks/checks.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

/// What was seen on a GPU that has the fault.
using Sign = std::optional<std::string>;

template <class T>
bool is(const Reading<T>& reading, const T& value) {
  return known(reading) != nullptr && *known(reading) == value;
}

bool is_loaded(const GpuHealth& health, int least_percent) {
  const int* percent = known(health.utilization_percent);
  return percent != nullptr && *percent >= least_percent;
}

Sign remap_failed(const GpuHealth& health) {
  return is(health.remap_failed, true) ? Sign("a bad memory row could not be remapped")
                                       : std::nullopt;
}

Sign remap_pending(const GpuHealth& health) {
  if (is(health.remap_pending, true)) return "a row remap is pending";
  return is(health.retirement_pending, true) ? Sign("a page retirement is pending") : std::nullopt;
}

Sign needs_recovery(const GpuHealth& health) {
  const Recovery* action = known(health.recovery);
  if (action == nullptr || *action == Recovery::none) return std::nullopt;
  return fmt::format("the recovery action is {}",
                     enum_names(*action)[static_cast<size_t>(*action)]);
}

Sign ecc_errors(const GpuHealth& health) {
  const uint64_t* count = known(health.ecc_uncorrected);
  if (count == nullptr || *count == 0) return std::nullopt;
  return count_of(*count, "uncorrected ECC error") + " since the driver was loaded";
}

Sign slowed(const GpuHealth& health) {
  const auto* slowdowns = known(health.slowdowns);
  if (slowdowns == nullptr) return std::nullopt;
  const auto has = [&](Slowdown kind) { return std::ranges::count(*slowdowns, kind) > 0; };
  if (has(Slowdown::thermal) || has(Slowdown::hardware_thermal)) {
    const int* degrees = known(health.temperature_c);
    return degrees != nullptr ? fmt::format("thermal slowdown, at {} C", *degrees)
                              : "thermal slowdown";
  }
  if (has(Slowdown::power_brake)) return "the power supply has pulled the power brake";
  // Alone, this bit also flickers while an idle GPU changes its clocks.
  if (has(Slowdown::hardware) && is_loaded(health, 10)) return "hardware slowdown under load";
  return std::nullopt;
}

/// An idle GPU narrows and slows its link to save power, and a desktop's load does not restore it.
Sign narrow_link(const GpuHealth& health) {
  const auto below = [](const Reading<int>& now, const Reading<int>& best) {
    return known(now) != nullptr && known(best) != nullptr && *known(now) < *known(best);
  };
  if (!is_loaded(health, 50)) return std::nullopt;
  if (below(health.pcie_width, health.pcie_max_width)) {
    return fmt::format("x{} of x{} under load", *known(health.pcie_width),
                       *known(health.pcie_max_width));
  }
  if (below(health.pcie_generation, health.pcie_max_generation)) {
    return fmt::format("generation {} of {} under load", *known(health.pcie_generation),
                       *known(health.pcie_max_generation));
  }
  return std::nullopt;
}

struct Rule {
  std::string_view id;
  Severity severity;
  bool of_memory;  // One bad cell sets off several such rules, and only the first is reported.
  Sign (*sign)(const GpuHealth&);
  std::string_view summary;
  std::string_view repair;  // NUMBERS stands for the GPUs.
};

constexpr std::string_view reset = "as root: nvidia-smi --gpu-reset -i NUMBERS, or reboot";
constexpr auto rules = std::to_array<Rule>({
    {"gpu-remap-failed", Severity::error, true, remap_failed, "memory is failing beyond repair",
     "the card needs replacing"},
    {"gpu-remap-pending", Severity::error, true, remap_pending,
     "bad memory stays in use until a reset", reset},
    {"gpu-needs-recovery", Severity::error, true, needs_recovery, "the driver asks for recovery",
     reset},
    {"gpu-ecc-errors", Severity::warning, true, ecc_errors, "memory has had uncorrected errors",
     reset},
    {"gpu-slowdown", Severity::warning, false, slowed,
     "the clocks are held down, which slows every rank",
     "have its cooling and power checked: nvidia-smi -q -d PERFORMANCE,TEMPERATURE -i NUMBERS"},
    {"pcie-degraded", Severity::warning, false, narrow_link, "the PCIe link is below its capacity",
     "have the card or its riser reseated"},
});

Finding report(const Rule& rule, const std::vector<const Gpu*>& cards, const CheckInput& input) {
  Finding finding{.id = std::string(rule.id), .severity = rule.severity, .skippable = true};
  if (input.purpose == CheckPurpose::launch) finding.severity = Severity::warning;
  std::vector<std::string> numbers;
  std::vector<std::string>& uuids = finding.gpus.emplace();
  for (const Gpu* gpu : cards) {
    uuids.push_back(gpu->uuid);
    numbers.push_back(std::to_string(static_cast<unsigned>(gpu->index)));
    finding.evidence.push_back(
        fmt::format("{}: {}", name_card(*gpu), rule.sign(gpu->health).value_or("")));
  }
  finding.summary = fmt::format("{} {}: {}", cards.size() == 1 ? "GPU" : "GPUs", join(numbers, ","),
                                rule.summary);
  finding.fix = rule.repair;
  if (const size_t place = finding.fix.find("NUMBERS"); place != std::string::npos) {
    finding.fix.replace(place, std::string_view("NUMBERS").size(), join(numbers, ","));
  }
  if (input.purpose != CheckPurpose::node)
    finding.fix.insert(0, "choose other GPUs with --gpu-ids; ");
  return finding;
}

/// A GPU with no link up is only unbridged. One with some of its twins' links has lost the rest.
std::optional<Finding> find_missing_nvlinks(const std::vector<const Gpu*>& cards,
                                            const Machine& machine) {
  const auto links_of = [](const Gpu& gpu) {
    const int* links = known(gpu.health.nvlinks_up);
    return links != nullptr ? *links : 0;
  };
  Finding finding{
      .id = "nvlink-degraded",
      .severity = Severity::warning,
      .fix = "`nvidia-smi nvlink -s` shows each link; an administrator can reset the GPU"};
  std::vector<int> numbers;
  for (const Gpu* gpu : cards) {
    int most = 0;
    for (const Gpu& other : machine.gpus) {
      if (other.name == gpu->name) most = std::max(most, links_of(other));
    }
    if (links_of(*gpu) == 0 || links_of(*gpu) == most) continue;
    numbers.push_back(static_cast<int>(gpu->index));
    finding.evidence.push_back(fmt::format("{}: {} up, where others of its model have {}",
                                           name_card(*gpu), links_of(*gpu), most));
  }
  if (numbers.empty()) return std::nullopt;
  finding.summary = fmt::format("{} {}: NVLinks are down, which slows every rank",
                                numbers.size() == 1 ? "GPU" : "GPUs", format_ranges(numbers));
  return finding;
}

bool says_anything(const Gpu* gpu) {
  const GpuHealth& health = gpu->health;
  return known(health.remap_pending) != nullptr || known(health.ecc_uncorrected) != nullptr ||
         known(health.slowdowns) != nullptr;
}

}  // namespace

CheckAnswer check_health(const CheckInput& input) {
  if (const auto& fault = input.machine.health_fault) {
    const bool of_node = input.purpose == CheckPurpose::node;
    return Findings{
        {.id = "health-unreadable",
         .severity = of_node ? Severity::error : Severity::warning,
         .summary = "the driver lists the GPUs, but hangs or crashes when asked about their health",
         .evidence = {fmt::format("{}: {}", fault->call, fault->message)},
         .fix = "an administrator can look for Xid errors with `dmesg | grep NVRM`",
         .skippable = true}};
  }
  const std::vector<const Gpu*> cards = cards_in_question(input);
  if (cards.empty()) return Unavailable{no_gpus_chosen};
  Findings findings;
  std::vector<const Gpu*> with_bad_memory;
  for (const Rule& rule : rules) {
    std::vector<const Gpu*> affected;
    for (const Gpu* gpu : cards) {
      if (!rule.sign(gpu->health)) continue;
      if (rule.of_memory && std::ranges::count(with_bad_memory, gpu) > 0) continue;
      if (rule.of_memory) with_bad_memory.push_back(gpu);
      affected.push_back(gpu);
    }
    if (!affected.empty()) findings.push_back(report(rule, affected, input));
  }
  if (auto links = find_missing_nvlinks(cards, input.machine)) findings.push_back(*links);
  const auto silent = std::ranges::find_if_not(cards, says_anything);
  if (findings.empty() && silent != cards.end()) {
    return Unavailable{name_card(**silent) + " answers no health query"};
  }
  return findings;
}

}  // namespace gpulaunch
