#include "launcher/decide/checks/checks.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>

#include "launcher/decide/placement/grant.hpp"
#include "launcher/model/catalog.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

std::vector<FindingId> ids_of(std::string_view section) {
  std::vector<FindingId> ids;
  for (const CatalogEntry& entry : catalog()) {
    if (entry.section == section) from_text(entry.id, ids.emplace_back());
  }
  return ids;
}

std::vector<Check> machine_checks() {
  std::vector<Check> checks;
  for (const auto& table : {gpu_checks(), host_checks(), network_checks(), program_checks()}) {
    checks.insert(checks.end(), table.begin(), table.end());
  }
  return checks;
}

}  // namespace

std::vector<Check> preflight_checks() {
  std::vector<Check> checks{
      {"driver",
       "NVML and CUDA start, from the right libraries",
       {"driver-missing", "driver-not-loaded", "driver-mismatch", "driver-stub", "driver-compat",
        "driver-hung", "driver-failed", "gpu-access-denied", "uvm-missing", "fabric-manager-down",
        "no-gpus", "slow-start"},
       nullptr,
       true},
      {"mapping", "the mask, and enough free GPUs for the ranks", ids_of("Masks and mapping")},
  };
  std::ranges::copy(machine_checks(), std::back_inserter(checks));
  checks.push_back({"expect",
                    "with --expect, that the node is like a good one",
                    {"node-differs"},
                    nullptr,
                    true});
  checks.push_back(
      {"idle", "with --expect-idle, that no process is left", {"gpu-occupied"}, nullptr, true});
  checks.push_back({"deep", "with --deep, memory, arithmetic and speed", ids_of("The deep check"),
                    nullptr, true});
  checks.push_back({"all-reduce", "start-up time, distinct GPUs, right sums and bandwidth",
                    ids_of("Verification"), nullptr, true});
  return checks;
}

std::string_view CheckResult::status() const {
  if (has_error(findings)) return "fail";
  if (!folded_status.empty()) return folded_status;
  if (std::ranges::count(findings, Severity::warning, &Finding::severity) > 0) return "warn";
  const bool unread = has_finding(findings, "program-unknown");
  return unknown || unread ? "unknown" : "pass";
}

CheckResult run_check(std::string_view name, const std::function<CheckAnswer()>& check) {
  CheckResult result{.name = std::string(name)};
  try {
    const CheckAnswer answer = check();
    if (const Findings* findings = known(answer)) {
      result.findings = *findings;
    } else {
      result.unknown = std::get<Unavailable>(answer).reason;
    }
  } catch (const Refusal&) {
    throw;
  } catch (const std::exception& error) {
    result.unknown = error.what();
    result.findings = {{.id = "check-incomplete",
                        .severity = Severity::warning,
                        .summary = fmt::format("the {} check could not be made", name),
                        .evidence = {error.what()}}};
  }
  return result;
}

std::vector<CheckResult> run_machine_checks(const CheckInput& input) {
  std::vector<CheckResult> results;
  for (const Check& check : machine_checks()) {
    if (input.purpose == CheckPurpose::node && !check.judges_node) continue;
    results.push_back(run_check(check.name, [&] { return check.run(input); }));
  }
  return results;
}

Findings findings_of(const std::vector<CheckResult>& results) {
  Findings findings;
  for (const CheckResult& result : results) append(findings, result.findings);
  return findings;
}

std::vector<const Gpu*> cards_in_question(const CheckInput& input) {
  std::vector<Device> devices = devices_of(input.plan);
  if (input.plan.ranks.empty()) devices = read_grant(input.machine, input.env).devices;
  std::vector<const Gpu*> cards;
  for (const Gpu& gpu : input.machine.gpus) {
    const bool used = std::ranges::count(devices, gpu.index, &Device::index) > 0;
    if (!gpu.lost && (used || input.purpose == CheckPurpose::node)) cards.push_back(&gpu);
  }
  return cards;
}

std::string name_card(const Gpu& gpu) {
  const std::string name = fmt::format("GPU {}", static_cast<unsigned>(gpu.index));
  return gpu.pci.empty() ? name : fmt::format("{} ({})", name, gpu.pci);
}

const NcclSetting* find_setting(const Host& host, std::string_view name) {
  const auto found = std::ranges::find(host.nccl_settings, name, &NcclSetting::name);
  return found != host.nccl_settings.end() ? &*found : nullptr;
}

bool is_switched_on(const Host& host, std::string_view name) {
  const NcclSetting* setting = find_setting(host, name);
  return setting != nullptr && parse_integer<int>(trim(setting->value)).value_or(0) != 0;
}

}  // namespace gpulaunch
