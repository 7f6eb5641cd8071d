// The deep check's kernel for tensor cores, from sm_70 on. scripts/make-ptx turns this into
// tensor.ptx. It uses wmma, the one form that every GPU since then runs.

#include <__clang_cuda_builtin_vars.h>

#include "runtime/verifier/deep/kernel_data.hpp"

using namespace gpulaunch::verifier;

extern "C" __attribute__((global)) void tensor_compute(const MatrixProblem* all, unsigned rounds,
                                                       SmTally* tallies) {
  constexpr int by_rows = 0;
  constexpr int by_columns = 1;
  constexpr int rows_by_columns = 1;
  Bits wrong = 0;
  for (unsigned round = 0; round < rounds; ++round) {
    const MatrixProblem& problem = all[(threadIdx.x / 32 + blockIdx.x + round) % matrix_problems];
    int left[2][8];
    int right[2][8];
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      __hmma_m16n16k16_ld_a(left[i], reinterpret_cast<const int*>(problem.left[i]), matrix_side,
                            by_rows);
      __hmma_m16n16k16_ld_b(right[i], reinterpret_cast<const int*>(problem.right[i]), matrix_side,
                            by_columns);
    }
    float sums[4][8] = {};
#pragma unroll 4
    for (unsigned step = 0; step < matrix_steps; ++step) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        __hmma_m16n16k16_mma_f32f32(sums[i], left[i / 2], right[i % 2], sums[i], rows_by_columns,
                                    0);
      }
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      // Which entries a thread holds is not documented, but is the same for these and for the sums.
      float answers[8];
      __hmma_m16n16k16_ld_c_f32(answers, problem.answers[i / 2][i % 2], matrix_side, by_rows);
#pragma unroll
      for (int entry = 0; entry < 8; ++entry) wrong += sums[i][entry] != answers[entry];
    }
  }
  tally_sm(tallies, threadIdx.x == 0, wrong);
}
