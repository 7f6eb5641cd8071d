#include <algorithm>
#include <cstdlib>

#include "runtime/verifier/deep/deep.hpp"

namespace gpulaunch::verifier {
namespace {

/// One kind of arithmetic.
struct Unit {
  std::string name;
  cuda::Pointer problems = 0;
  double operations = 0;  // Of one block in one round.
  int launches = 0;       // Of about `launch_s` each.
};

constexpr double launch_s = 0.008;
constexpr unsigned blocks_per_sm = 8;

template <class T>
cuda::Pointer put_on(const TestedGpu& gpu, const std::vector<T>& values) {
  const Buffer buffer = gpu.allocate(values.size() * sizeof(T));
  gpu.upload(buffer.start, values.data(), buffer.bytes);
  return buffer.start;
}

template <class Number>
Unit scalar_unit(const TestedGpu& gpu, const char* name, int launches) {
  std::vector<Bits> answers;
  for (unsigned problem = 0; problem < problems; ++problem)
    answers.push_back(solve<Number>(problem));
  return {name, put_on(gpu, answers), scalar_operations, launches};
}

/// One side has entries of 10 bits and the other of 2, and the problems take turns at which.
MatrixProblem matrix_problem(unsigned number) {
  const auto entry = [&](unsigned side, unsigned matrix, unsigned at) {
    const unsigned most = (number + side) % 2 == 0 ? 1023 : 3;
    const unsigned random = scramble(at, number * 4 + side * 2 + matrix);
    return static_cast<int>(scale(random, most)) * (random % 2 == 0 ? 1 : -1);
  };
  const auto as_half = [](int value) {
    const Pattern half{.element_bytes = 2, .fraction_bits = 10};
    const Bits bits = to_bits(half, static_cast<unsigned>(std::abs(value)));
    return static_cast<unsigned short>(value < 0 ? bits | 0x8000 : bits);
  };
  MatrixProblem problem{};
  for (unsigned at = 0; at < matrix_size; ++at) {
    for (const unsigned i : {0U, 1U}) {
      problem.left[i][at] = as_half(entry(0, i, at));
      problem.right[i][at] = as_half(entry(1, i, at));
      for (const unsigned j : {0U, 1U}) {
        int sum = 0;
        for (unsigned k = 0; k < matrix_side; ++k) {
          sum += entry(0, i, at / matrix_side * matrix_side + k) *
                 entry(1, j, at % matrix_side * matrix_side + k);
        }
        problem.answers[i][j][at] = static_cast<float>(sum * static_cast<int>(matrix_steps));
      }
    }
  }
  return problem;
}

Unit tensor_unit(const TestedGpu& gpu) {
  std::vector<MatrixProblem> all;
  for (unsigned number = 0; number < matrix_problems; ++number)
    all.push_back(matrix_problem(number));
  return {"tensor", put_on(gpu, all), tensor_operations, 16};
}

/// Gives its rate, in 10^12 operations a second.
double run_unit(TestedGpu& gpu, Unit unit, DeepResult& result,
                const std::function<void()>& meanwhile = nullptr) {
  std::vector<SmTally> tallies(most_sms);
  cuda::Pointer tallies_on_gpu = put_on(gpu, tallies);
  const cuda::Function kernel = gpu.compute_kernel(unit.name);
  const unsigned blocks = static_cast<unsigned>(result.sms) * blocks_per_sm;
  unsigned rounds = 2;
  const auto start = [&] {
    gpu.launch(kernel, blocks, {&unit.problems, &rounds, &tallies_on_gpu});
  };
  // GPUs differ a thousandfold, so the work is sized by a trial.
  const double round_s = gpu.time(2, start).front() / rounds;
  rounds = static_cast<unsigned>(std::clamp(launch_s / round_s, 1.0, 1e4));
  const std::vector<double> seconds = gpu.time(unit.launches, start, meanwhile);

  gpu.download(tallies.data(), tallies_on_gpu, tallies.size() * sizeof(SmTally));
  int tested = 0;
  for (size_t sm = 0; sm < tallies.size(); ++sm) {
    if (tallies[sm].blocks > 0) ++tested;
    if (tallies[sm].wrong > 0)
      result.wrong_sms.push_back({static_cast<int>(sm), unit.name, tallies[sm].wrong});
  }
  result.tested_sms = std::min(result.tested_sms, tested);
  return unit.operations * blocks * rounds / 1e12 / seconds[seconds.size() / 2];
}

/// Of an architecture that is yet to come, the least that any has had.
int fp32_lanes(int capability) {
  const bool is_narrow = capability == 60 || (capability >= 70 && capability <= 80);
  return is_narrow || capability >= 130 ? 64 : 128;
}

}  // namespace

void test_arithmetic(TestedGpu& gpu, const Gauges& gauges, DeepResult& result) {
  const int capability = 10 * gpu.attribute(cuda::Attribute::capability_major) +
                         gpu.attribute(cuda::Attribute::capability_minor);
  result.tested_sms = result.sms = gpu.attribute(cuda::Attribute::multiprocessors);
  // Its rate is not kept, since the clocks are still rising.
  run_unit(gpu, scalar_unit<unsigned>(gpu, "integer", 8), result);
  result.fp64_tflops = run_unit(gpu, scalar_unit<double>(gpu, "fp64", 7), result);
  result.fp32_tflops = run_unit(gpu, scalar_unit<float>(gpu, "fp32", 11), result, [&] {
    gauges.read_clocks(result);
    gauges.read_slowdowns(result);
  });
  if (result.sm_mhz)
    result.fp32_peak_tflops = 2.0 * result.sms * fp32_lanes(capability) * *result.sm_mhz / 1e6;
  if (capability < 70) return;
  if (const auto error = gpu.load_tensor_kernel()) {
    result.untested = "the driver cannot load the kernel for tensor cores: " + *error;
    return;
  }
  result.tensor_tflops =
      run_unit(gpu, tensor_unit(gpu), result, [&] { gauges.read_slowdowns(result); });
}

}  // namespace gpulaunch::verifier
