// Fills and checks the buffers of a collective. scripts/make-ptx turns this into kernels.ptx.
// It uses clang's own built-ins, because CUDA 13 can no longer make PTX for sm_50.

#include <__clang_cuda_builtin_vars.h>

#include "runtime/verifier/pattern.hpp"

using gpulaunch::verifier::Bits;
using gpulaunch::verifier::Pattern;
using gpulaunch::verifier::Tally;

#define KERNEL extern "C" __attribute__((global)) void

KERNEL fill_contribution(void* data, Bits count, Pattern pattern) {
  const Bits stride = Bits{gridDim.x} * blockDim.x;
  for (Bits at = Bits{blockIdx.x} * blockDim.x + threadIdx.x; at < count; at += stride) {
    gpulaunch::verifier::store_element(data, pattern.element_bytes, at,
                                       contribution_at(pattern, at));
  }
}

KERNEL check_sum(const void* data, Bits count, Pattern pattern, Tally* total) {
  const Bits stride = Bits{gridDim.x} * blockDim.x;
  Tally own;
  for (Bits at = Bits{blockIdx.x} * blockDim.x + threadIdx.x; at < count; at += stride) {
    const Bits found = gpulaunch::verifier::load_element(data, pattern.element_bytes, at);
    if (found != sum_at(pattern, at) && own.wrong++ == 0) own.first_wrong = at;
    ++own.checked;
  }
  if (own.checked > 0)
    __nvvm_atom_add_gen_ll(reinterpret_cast<long long*>(&total->checked), own.checked);
  if (own.wrong > 0) {
    __nvvm_atom_add_gen_ll(reinterpret_cast<long long*>(&total->wrong), own.wrong);
    __nvvm_atom_min_gen_ull(&total->first_wrong, own.first_wrong);
  }
}
