#include <fmt/core.h>

#include <algorithm>

#include "launcher/checks/driver.hpp"
#include "runtime/base/duration.hpp"

namespace gpulaunch {

Findings check_driver_speed(const Machine& machine) {
  const auto seconds = [](double value_s) { return format_duration(from_seconds(value_s)); };
  std::vector<CallTime> times = machine.call_times;
  double total_s = 0;
  for (const CallTime& time : times) total_s += time.wall_s;
  // The driver wakes a node's GPUs one at a time.
  if (total_s < std::max(5.0, 1.25 * static_cast<double>(machine.gpus.size()))) return {};

  std::ranges::stable_sort(times, std::greater{}, &CallTime::wall_s);
  Finding finding{
      .id = "slow-start",
      .severity = Severity::warning,
      .summary = fmt::format("the driver took {} to list the GPUs, {} of it in {}",
                             seconds(total_s), seconds(times[0].wall_s), times[0].call),
      .fix =
          "--verify none spares the verifier's start, though not this wait; to find the cause, run "
          "`gpulaunch snapshot` here and on a machine that starts quickly, then `gpulaunch diff`"};
  for (const CallTime& time : times) {
    if (time.wall_s < total_s / 10) break;
    finding.evidence.push_back(
        fmt::format("listing the GPUs: {} took {}: {} user, {} system, {} waiting", time.call,
                    seconds(time.wall_s), seconds(time.user_s), seconds(time.system_s),
                    seconds(std::max(0.0, time.wall_s - time.user_s - time.system_s))));
  }
  if (std::ranges::any_of(machine.gpus, [](const Gpu& gpu) {
        const bool* persistent = known(gpu.persistence);
        return persistent != nullptr && !*persistent;
      })) {
    finding.evidence.emplace_back("persistence mode is off; root sets it with nvidia-smi -pm 1");
  }
  return {finding};
}

}  // namespace gpulaunch
