#include "runtime/verifier/deep/deep.hpp"

namespace gpulaunch::verifier {

void run_deep_test(const cuda::Api& cuda, const Task& task, Progress& progress) {
  std::vector<DeepResult> results(task.gpus.size());
  const auto keep = [&] { progress.note([&](Report& report) { report.deep = results; }); };
  const auto begin = [&](Step step) {
    keep();
    progress.begin(step);
  };
  // The mask lists the task's GPUs, in order.
  std::vector<TestedGpu> gpus;
  for (DeepResult& result : results) {
    begin(Step::context);
    TestedGpu& gpu = gpus.emplace_back(cuda, static_cast<int>(gpus.size()));
    begin(Step::first_kernel);
    if (const auto error = gpu.load_kernels()) {
      result.untested = "the driver cannot load the kernels: " + *error;
      return keep();
    }
  }
  if (task.deep == DeepTest::peer_copies) {
    test_peer_copies(gpus, results, [&] { begin(Step::peer_copies); });
    return keep();
  }
  const Gauges gauges(task.gpus.front().uuid);
  // First, since it brings the clocks and the link up from idle.
  begin(Step::arithmetic_test);
  test_arithmetic(gpus.front(), gauges, results.front());
  begin(Step::host_copies);
  test_host_copies(gpus.front(), gauges, results.front());
  begin(Step::memory_test);
  test_memory(gpus.front(), gauges, results.front());
  keep();
}

}  // namespace gpulaunch::verifier
