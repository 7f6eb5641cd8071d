#include "launcher/model/gpu_use.hpp"

#include "runtime/json/codec.hpp"

namespace gpulaunch {

void describe(Fields& field, UseSample& sample) {
  field("at_s", sample.at_s);
  field("busy_percent", sample.busy_percent);
  field("tensor_percent", sample.tensor_percent);
  field("memory_mib", sample.memory_mib);
  field("power_w", sample.power_w);
}

void describe(Fields& field, GpuUse& use) {
  field("uuid", use.gpu.uuid);
  field("index", use.gpu.index);
  field("pci", use.gpu.pci);
  field("name", use.gpu.name);
  field("ranks", use.ranks);
  field("total_memory_mib", use.total_memory_mib);
  field("overall", use.overall);
  field("peak_tensor_percent", use.peak_tensor_percent);
  field("samples", use.samples);
}

}  // namespace gpulaunch
