// Which GPUs are there, and who is on them.

#include <fmt/core.h>

#include "launcher/decide/checks/checks.hpp"
#include "launcher/decide/placement/grant.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

std::string not_listed(const Device& device, const std::string& error) {
  return fmt::format("the driver does not list the processes of {}: {}", name_device(device),
                     error);
}

CheckAnswer check_occupants(const CheckInput& input) {
  if (input.plan.ranks.empty()) return Unavailable{no_gpus_chosen};
  // The planner refuses busy GPUs, so these are the ones that the user has allowed.
  Finding finding{.id = "gpu-occupied",
                  .severity = Severity::note,
                  .summary = "the job shares GPUs with other programs, and may run out of memory"};
  for (const Device& device : devices_of(input.plan)) {
    for (const std::string& holder : holders_of(input.machine, device, {})) {
      finding.evidence.push_back(fmt::format("{}: {}", name_device(device), holder));
    }
  }
  if (!finding.evidence.empty()) return Findings{finding};
  for (const Device& device : devices_of(input.plan)) {
    if (const auto error = processes_error(input.machine, device)) {
      return Unavailable{not_listed(device, *error)};
    }
  }
  return Findings{};
}

}  // namespace

CheckAnswer check_gpu_count(const CheckInput& input) {
  const Machine& machine = input.machine;
  if (machine.gpus.empty()) return Unavailable{no_gpus_chosen};
  Finding finding{.id = "gpu-lost", .fix = fix_for_lost_gpu, .skippable = true};
  std::vector<int> lost;
  for (const Gpu& gpu : machine.gpus) {
    if (!gpu.lost) continue;
    lost.push_back(static_cast<int>(gpu.index));
    finding.evidence.push_back(fmt::format("{}: {}", name_card(gpu), *gpu.lost));
  }
  const size_t answering = machine.gpus.size() - lost.size();
  const bool miscounted =
      input.expected_gpus && static_cast<size_t>(*input.expected_gpus) != answering;
  if (!lost.empty()) {
    finding.summary =
        fmt::format("{}; {} of {} answer", name_lost(lost), answering, machine.gpus.size());
    finding.evidence.emplace_back(
        "NCCL opens every GPU, so this can break a job that uses only the others");
    if (input.purpose != CheckPurpose::node && !miscounted) finding.severity = Severity::warning;
  } else if (miscounted) {
    finding.id = "gpu-count";
    finding.summary = fmt::format("the driver lists {}, not the {} expected",
                                  count_of(answering, "GPU"), *input.expected_gpus);
    finding.fix = "compare `gpulaunch gpus` with `lspci -d 10de:`; a job's cgroup also hides GPUs";
  } else {
    return Findings{};
  }
  if (const int* cards = known(machine.host.nvidia_pci_devices); miscounted && cards && *cards > 0)
    finding.evidence.push_back("the PCI bus has " +
                               count_of(static_cast<size_t>(*cards), "NVIDIA GPU"));
  return Findings{finding};
}

bool is_script_of_cpu_job(const Environment& env) {
  return env.contains("SLURM_SCRIPT_CONTEXT") && env.contains("SLURM_JOB_ID") &&
         !env.contains("SLURM_JOB_GPUS") && !env.contains("CUDA_VISIBLE_DEVICES");
}

CheckAnswer check_idle(const Machine& machine, const Environment& env) {
  if (machine.gpus.empty()) return Unavailable{no_gpus_chosen};
  const Grant grant = read_grant(machine, env);
  if (is_script_of_cpu_job(env) || grant.devices.empty()) return Unavailable{job_has_no_gpus};
  Finding finding{.id = "gpu-occupied",
                  .fix = "end what is left, as its owner or as root",
                  .skippable = true,
                  .hosts = std::vector{machine.hostname}};
  std::optional<std::string> unknown;
  for (const Device& device : grant.devices) {
    const std::vector<std::string> holders = holders_of(machine, device, {});
    for (const std::string& holder : holders)
      finding.evidence.push_back(fmt::format("{}: {}", name_device(device), holder));
    if (!holders.empty())
      (finding.gpus ? *finding.gpus : finding.gpus.emplace()).push_back(device.uuid);
    if (const auto error = processes_error(machine, device)) unknown = not_listed(device, *error);
  }
  if (!finding.gpus) return unknown ? CheckAnswer(Unavailable{*unknown}) : Findings{};
  finding.summary = fmt::format(
      "{} not idle; {}",
      finding.gpus->size() == 1 ? "a GPU is" : count_of(finding.gpus->size(), "GPU") + " are",
      finding.evidence.front());
  finding.evidence.erase(finding.evidence.begin());
  return Findings{finding};
}

std::vector<Check> gpu_checks() {
  return {
      {"gpus", "every GPU answers", {"gpu-lost", "gpu-count"}, check_gpu_count, true},
      health_check(),
      {"occupants", "other programs on the job's GPUs", {"gpu-occupied"}, check_occupants},
  };
}

}  // namespace gpulaunch
