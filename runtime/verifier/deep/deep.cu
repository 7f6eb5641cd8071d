// The deep check's kernels for every GPU from sm_50 on. scripts/make-ptx turns this into deep.ptx.

#include <__clang_cuda_builtin_vars.h>

#include "runtime/verifier/deep/kernel_data.hpp"

using namespace gpulaunch::verifier;

#define KERNEL extern "C" __attribute__((global)) void
#define ON_GPU static __attribute__((device, always_inline)) inline

ON_GPU Bits add_to(Bits& counter, Bits amount) {
  return __nvvm_atom_add_gen_ll(reinterpret_cast<long long*>(&counter), amount);
}

// Past the multiprocessor's own cache, so that a word comes from the memory under test.
ON_GPU void load_pair(const Bits* from, Bits* pair) {
  asm volatile("ld.global.cg.v2.u64 {%0, %1}, [%2];" : "=l"(pair[0]), "=l"(pair[1]) : "l"(from));
}

ON_GPU void store_pair(Bits* to, Bits first, Bits second) {
  asm volatile("st.global.cg.v2.u64 [%0], {%1, %2};" : : "l"(to), "l"(first), "l"(second));
}

static __attribute__((device, noinline)) void list_word(WordTally* tally, const Bits* address,
                                                        Bits expected, Bits found) {
  // Where all of the memory is bad, an atomic for each word would take minutes.
  if (*const_cast<volatile Bits*>(&tally->listed) >= listed_words) return;
  const Bits slot = add_to(tally->listed, 1);
  if (slot < listed_words) tally->list[slot] = {reinterpret_cast<Bits>(address), expected, found};
}

// One kernel that checked and rewrote each word would move the same bytes an eighth slower: the
// memory loses time whenever it turns from reading to writing.

#define FOR_EACH_TILE(first, pass)                                                       \
  for (Bits first = Bits{blockIdx.x} * tile_words + 2 * threadIdx.x; first < pass.words; \
       first += Bits{gridDim.x} * tile_words)

constexpr unsigned pair_stride = 2 * block_threads;

KERNEL memory_write(Bits* data, MemoryPass pass) {
  FOR_EACH_TILE(first, pass) {
#pragma unroll
    for (unsigned pair = 0; pair < pairs_per_thread; ++pair) {
      const Bits at = first + pair * pair_stride;
      const Bits place = pass.first_place + at;
      store_pair(data + at, word_at(place, pass.key), word_at(place + 1, pass.key));
    }
  }
}

KERNEL memory_check(const Bits* data, MemoryPass pass, WordTally* tally) {
  Bits checked = 0;
  Bits wrong = 0;
  FOR_EACH_TILE(first, pass) {
    // All of a thread's loads are in flight before it uses the first.
    Bits found[2 * pairs_per_thread];
#pragma unroll
    for (unsigned pair = 0; pair < pairs_per_thread; ++pair) {
      load_pair(data + first + pair * pair_stride, &found[2 * pair]);
    }
#pragma unroll
    for (unsigned word = 0; word < 2 * pairs_per_thread; ++word) {
      const Bits at = first + word / 2 * pair_stride + word % 2;
      const Bits expected = word_at(pass.first_place + at, pass.key);
      if (__builtin_expect(found[word] == expected, 1)) continue;
      if (wrong++ < listed_words) list_word(tally, data + at, expected, found[word]);
    }
    checked += tile_words;
  }
  if (threadIdx.x == 0) add_to(tally->checked, checked);
  if (wrong > 0) add_to(tally->wrong, wrong);
}

template <class Number>
ON_GPU void compute(const Bits* answers, unsigned rounds, SmTally* tallies) {
  Bits wrong = 0;
  for (unsigned round = 0; round < rounds; ++round) {
    const unsigned problem = (threadIdx.x + blockIdx.x + round) % problems;
    wrong += solve<Number>(problem) != answers[problem];
  }
  tally_sm(tallies, threadIdx.x == 0, wrong);
}

KERNEL integer_compute(const Bits* answers, unsigned rounds, SmTally* tallies) {
  compute<unsigned>(answers, rounds, tallies);
}

KERNEL fp32_compute(const Bits* answers, unsigned rounds, SmTally* tallies) {
  compute<float>(answers, rounds, tallies);
}

KERNEL fp64_compute(const Bits* answers, unsigned rounds, SmTally* tallies) {
  compute<double>(answers, rounds, tallies);
}
