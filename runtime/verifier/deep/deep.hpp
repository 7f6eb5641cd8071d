#pragma once

#include <vector>

#include "runtime/verifier/deep/gauges.hpp"
#include "runtime/verifier/deep/tested_gpu.hpp"
#include "runtime/verifier/progress.hpp"

namespace gpulaunch::verifier {

/// Does the task's part of the deep check, after cuInit. What it sees goes into the report step by
/// step, so that a later failure does not lose it. Throws CallFailure.
void run_deep_test(const cuda::Api& cuda, const Task& task, Progress& progress);

// The tests. Each fills in its own part of the result.
void test_arithmetic(TestedGpu& gpu, const Gauges& gauges, DeepResult& result);
void test_host_copies(TestedGpu& gpu, const Gauges& gauges, DeepResult& result);
/// It keeps nearly all of the GPU's memory, so it comes last.
void test_memory(TestedGpu& gpu, const Gauges& gauges, DeepResult& result);
/// `results` are in the order of `gpus`. `on_pair` is called before each pair.
void test_peer_copies(std::vector<TestedGpu>& gpus, std::vector<DeepResult>& results,
                      const std::function<void()>& on_pair);

}  // namespace gpulaunch::verifier
