#include "launcher/verify/deep_trial.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "launcher/verify/trial.hpp"

namespace gpulaunch {
namespace {

/// Keeps what the launcher knew beforehand.
void take_figures(DeepResult& result, DeepResult measured) {
  const DeepResult before = std::exchange(result, std::move(measured));
  result.host = before.host;
  result.gpu = before.gpu;
  result.uuid = before.uuid;
  result.name = before.name;
  result.peers = before.peers;
  result.pcie_max_width = before.pcie_max_width;
  result.pcie_slot_width = before.pcie_slot_width;
  result.pcie_max_generation = before.pcie_max_generation;
  // A slice states the card's clock, and may have too few SMs to fill its share of the bus.
  if (Device{result.uuid}.is_slice()) result.memory_peak_gbps.reset();
  if (!result.untested && result.tested_sms < result.sms)
    result.untested = fmt::format("only {} of its {} SMs ran", result.tested_sms, result.sms);
  if (!result.untested && result.tested_mib < result.memory_mib / 3)
    result.untested = fmt::format("only {} MiB of its memory could be had", result.tested_mib);
}

void take_copies(DeepResult& result, const DeepResult& measured, const RankInfo& rank) {
  if (measured.untested) result.untested = measured.untested;
  for (const PeerCopy& copy : measured.peers) {
    const auto gpu = static_cast<int>(rank.gpus.at(static_cast<size_t>(copy.gpu)).index);
    const auto link = std::ranges::find(result.peers, gpu, &PeerCopy::gpu);
    if (link != result.peers.end())
      *link = {gpu, link->kind, link->nvlinks, copy.gbps, copy.bad_words};
  }
}

/// The two ends of the copy that was under way, if one was, and else all of the process's GPUs.
std::vector<Device> gpus_at_failure(const verifier::Report& report, const RankInfo& rank) {
  for (size_t i = 0; i < report.deep.size(); ++i) {
    const std::vector<PeerCopy>& copies = report.deep[i].peers;
    if (!copies.empty() && copies.back().gbps == 0)
      return {rank.gpus.at(i), rank.gpus.at(static_cast<size_t>(copies.back().gpu))};
  }
  return rank.gpus;
}

/// What keeps the test from running without being the GPU's fault.
std::optional<std::string> find_excuse(const verifier::Report& report) {
  if (report.identity && !report.identity->as_planned) return "CUDA gives another GPU in its place";
  if (report.state == verifier::State::halted) return "its test was stopped when another died";
  if (!report.fault || !report.fault->call.starts_with("cu")) return std::nullopt;
  const auto code = static_cast<cuda::Result>(report.fault->code);
  if (code != cuda::Result::out_of_memory && code != cuda::Result::device_unavailable)
    return std::nullopt;
  return fmt::format("{} failed: {}", report.fault->call, report.fault->message);
}

Finding describe_deep_failure(const verifier::Report& report, const std::string& who) {
  const std::string step = step_name(report.step);
  const verifier::Fault fault = report.fault.value_or(verifier::Fault{});
  Finding finding{.id = "verify-crashed",
                  .summary = fmt::format("the verifier died in {} on {}", step, who),
                  .fix = "an administrator can look for Xid errors with `dmesg | grep NVRM`",
                  .skippable = true};
  if (report.state == verifier::State::timed_out) {
    finding.id = "verify-timeout";
    finding.summary = fmt::format("{} did not end within {} on {}", step,
                                  format_duration(from_seconds(report.deadline_s)), who);
    finding.fix = "if it is only slow, raise --timeout or --verify-timeout";
  } else if (report.state == verifier::State::failed) {
    const bool is_ecc = fault.code == static_cast<int>(cuda::Result::ecc_uncorrectable);
    finding.id = is_ecc ? FindingId("gpu-memory-corrupt") : FindingId("verify-cuda-failed");
    finding.summary = fmt::format("{} failed on {}, in {}", fault.call, who, step);
    finding.library_error = fault.message;
  }
  if (!fault.message.empty()) {
    finding.evidence.push_back(
        fault.code == 0 ? fault.message : fmt::format("error {}: {}", fault.code, fault.message));
  }
  return finding;
}

}  // namespace

Findings run_deep_trial(const Machine& machine, const Plan& plan, const VerifyRequest& request,
                        const Environment& env, verifier::DeepTest test, DeepResults& results) {
  const bool of_peers = test == verifier::DeepTest::peer_copies;
  std::map<std::pair<std::string, std::string>, DeepResult*> by_gpu;
  for (DeepResult& result : results) by_gpu[{result.host, result.uuid}] = &result;
  Findings findings;
  const auto take_report = [&](const verifier::Report& report, const RankInfo& rank) {
    const std::optional<std::string> excuse = find_excuse(report);
    const bool failed = !excuse && report.state != verifier::State::done;
    for (size_t i = 0; i < rank.gpus.size(); ++i) {
      DeepResult& result = *by_gpu.at({rank.host, rank.gpus[i].uuid});
      if (i < report.deep.size() && of_peers) take_copies(result, report.deep[i], rank);
      if (i < report.deep.size() && !of_peers) take_figures(result, report.deep[i]);
      if (excuse || failed) result.untested = excuse.value_or(step_name(report.step) + " failed");
    }
    if (!failed) return;
    const std::vector<Device> gpus = gpus_at_failure(report, rank);
    std::string who = gpus.size() > 2 ? "the node's GPUs" : name_device(gpus.at(0));
    if (gpus.size() == 2) who += " and " + name_device(gpus[1]);
    Finding& finding = findings.emplace_back(describe_deep_failure(report, who));
    finding.gpus = uuids_of(gpus);
    finding.hosts = {rank.host};
  };
  run_trials(machine, plan, request, env, [&](const TrialRunner& runner) {
    Trial trial = runner.first_trial();
    trial.groups.clear();
    for (const RankInfo& rank : runner.table) trial.groups.push_back({rank.rank});
    trial.ids_only = trial.time_nvml = false;
    trial.deep = test;
    trial.purpose = "testing the GPUs";
    for (const verifier::Report& report : runner.run(trial))
      take_report(report, runner.table.at(static_cast<size_t>(report.rank)));
    return std::string();
  });
  return findings;
}

}  // namespace gpulaunch
