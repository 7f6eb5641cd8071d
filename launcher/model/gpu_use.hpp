#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launcher/model/plan.hpp"

namespace gpulaunch {

/// One reading of a GPU, or the mean of several. What the GPU would not tell is absent.
struct UseSample {
  double at_s = 0;  // Since the ranks were started.
  std::optional<double> busy_percent;
  std::optional<double> tensor_percent;
  std::optional<double> memory_mib;  // Of several readings the highest, not the mean.
  std::optional<double> power_w;
};

/// How one GPU was used during a job.
struct GpuUse {
  Device gpu;
  std::vector<int> ranks;
  std::optional<double> total_memory_mib;
  UseSample overall;                          // Over the whole job.
  std::optional<double> peak_tensor_percent;  // The mean includes the program's start and pauses.
  std::vector<UseSample> samples;  // At most 512: neighbours are merged as the job grows.
};

/// Something that happened to a GPU of the job: an Xid, ECC errors, a slowdown, its loss.
struct GpuIncident {
  std::vector<int> ranks;
  bool fatal = false;  // The hardware failed, in a way that a program does not survive.
  Finding finding;
};

void describe(Fields& field, UseSample& sample);
void describe(Fields& field, GpuUse& use);

}  // namespace gpulaunch
