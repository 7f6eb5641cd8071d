#pragma once

namespace gpulaunch {

struct CpuTime {
  double user_s = 0;
  double system_s = 0;
};

/// What this process has used so far, in all its threads.
CpuTime own_cpu_time();

}  // namespace gpulaunch
