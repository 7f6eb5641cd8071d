#include "launcher/verify/verify.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "launcher/verify/bandwidth.hpp"
#include "launcher/verify/conduct.hpp"
#include "launcher/verify/crew.hpp"
#include "runtime/base/text.hpp"
#include "runtime/json/codec.hpp"

namespace gpulaunch {
namespace {

bool is_in_force(const NcclSwitch& wanted, const Machine& machine, const Environment& env) {
  if (const auto value = lookup(env, wanted.name)) return *value == wanted.value;
  const std::vector<NcclSetting>& settings = machine.host.nccl_settings;
  return std::any_of(settings.begin(), settings.end(), [&](const NcclSetting& setting) {
    return setting.name == wanted.name && setting.value == wanted.value;
  });
}

std::string describe_gpus(const Verification& verification) {
  if (verification.ranks == 1) {
    return verification.gpus == 1 ? "the rank has its GPU" : "the rank has its GPUs";
  }
  const std::string nodes =
      verification.hosts > 1 ? fmt::format(" on {} nodes", verification.hosts) : "";
  if (verification.gpus < verification.ranks) {
    return fmt::format("{} ranks share {}{}", verification.ranks,
                       count_of(static_cast<size_t>(verification.gpus), "GPU"), nodes);
  }
  return fmt::format("{} distinct GPUs{}", verification.gpus, nodes);
}

std::string describe_speed(const Verification& verification, const Bandwidth& bandwidth) {
  const std::string latency = bandwidth.latency_us < 1000
                                  ? fmt::format("{:.0f} us", bandwidth.latency_us)
                                  : fmt::format("{:.1f} ms", bandwidth.latency_us / 1000);
  std::string text =
      fmt::format("latency {}, bus bandwidth {} at {}", latency,
                  format_bandwidth(bandwidth.bus_gbps), format_size(bandwidth.bytes));
  if (bandwidth.expected_gbps) {
    text += fmt::format(" ({}: about {})", bandwidth.expected_of,
                        format_bandwidth(*bandwidth.expected_gbps));
  }
  return verification.simulated ? "modelled, not measured: " + text : text;
}

}  // namespace

Verification verify_plan(const Machine& machine, const Plan& plan, const VerifyRequest& request,
                         const Environment& env) {
  const bool has_gpus = !plan.ranks.empty() && !plan.ranks.front().gpus.empty();
  if (request.level == VerifyLevel::none || !has_gpus) return {.simulated = plan.simulated};

  const auto is_set = [&](const NcclSwitch& wanted) { return is_in_force(wanted, machine, env); };
  const std::string answer =
      run_trials(machine, {plan, env, request.nccl.copy.path, request.cluster},
                 [&](const Roster& roster, const RunTrial& run) {
                   const Verification found =
                       conduct_verification({roster, request, plan.simulated, is_set, run});
                   return encode(found).set("findings", encode(found.findings)).compact();
                 });

  const Json json = Json::parse(answer);
  Verification verification;
  decode(json, verification);
  if (const Json* findings = json.find("findings")) decode(*findings, verification.findings);
  verification.findings = apply_skips(std::move(verification.findings), request.skipped_ids);
  return verification;
}

std::string verification_line(const Verification& verification) {
  if (verification.proved == VerifyLevel::none) return "";
  std::string line = fmt::format("verified{}: {}", verification.simulated ? " (SIMULATED)" : "",
                                 describe_gpus(verification));
  if (!verification.not_verified.empty()) {
    return fmt::format("{}; all-reduce not verified: {}", line, verification.not_verified);
  }
  if (!verification.bandwidth) return line;
  line += fmt::format("; NCCL {} all-reduce correct", verification.nccl_version);
  if (verification.gpus > verification.ranks) line += " on each rank's first GPU";
  if (!verification.transports.empty()) line += " over " + join(verification.transports, " and ");
  return printable(
      fmt::format("{}; {}", line, describe_speed(verification, *verification.bandwidth)));
}

}  // namespace gpulaunch
