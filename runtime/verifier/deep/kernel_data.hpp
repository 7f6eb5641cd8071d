#pragma once

// What the deep check's kernels take and give, for the GPU, the host and the simulator alike.

#include "runtime/verifier/pattern.hpp"

namespace gpulaunch::verifier {

inline constexpr unsigned block_threads = 256;

/// A block takes so many words of 8 bytes at a time. Every buffer holds whole tiles.
inline constexpr unsigned pairs_per_thread = 4;
inline constexpr unsigned tile_words = block_threads * pairs_per_thread * 2;

/// No two places get the same word, so a write that lands elsewhere shows. `~key` gives the
/// inverse.
GPULAUNCH_ANYWHERE Bits word_at(Bits place, Bits key) {
  const Bits mixed = place * 0x9E3779B97F4A7C15ULL;
  return mixed ^ (mixed >> 32) ^ key;
}

/// One walk over a buffer, which writes each word or checks it.
struct MemoryPass {
  Bits words;
  Bits first_place;
  Bits key;
};

inline constexpr unsigned listed_words = 8;

struct WordTally {
  Bits checked;  // Proof that the kernel ran at all.
  Bits wrong;
  Bits listed;  // It may count past the end of the list.
  struct Word {
    Bits address;
    Bits expected;
    Bits found;
  } list[listed_words];  // NOLINT(modernize-avoid-c-arrays): the GPU has no std::array.
};

/// By the multiprocessor's own number, which may have gaps.
inline constexpr unsigned most_sms = 1024;

struct SmTally {
  Bits blocks;
  Bits wrong;
};

// In each round a thread solves one of these problems, whose answers the host has worked out. Each
// step is exact, or rounds as IEEE 754 says, and the iteration is chaotic: one wrong bit grows
// until the answer is another.
inline constexpr unsigned problems = block_threads;
inline constexpr unsigned chains = 8;
inline constexpr unsigned chain_steps = 512;
/// Of one block in one round.
inline constexpr double scalar_operations = 2.0 * block_threads * chains * chain_steps;

GPULAUNCH_ANYWHERE unsigned next_value(unsigned x) { return (x ^ (x >> 15)) * 0x2C1B3C6DU + 1; }
GPULAUNCH_ANYWHERE float next_value(float x) { return __builtin_fmaf(x, x, -1.9F); }
GPULAUNCH_ANYWHERE double next_value(double x) { return __builtin_fma(x, x, -1.9); }

#ifdef __CUDA__
#define GPULAUNCH_UNROLL(times) _Pragma(GPULAUNCH_QUOTE(unroll times))
#define GPULAUNCH_QUOTE(words) #words
#else
#define GPULAUNCH_UNROLL(times)
#endif

template <class Number>
GPULAUNCH_ANYWHERE Bits solve(unsigned problem) {
  Number values[chains];  // NOLINT(modernize-avoid-c-arrays)
  GPULAUNCH_UNROLL(8)
  for (unsigned chain = 0; chain < chains; ++chain) {
    values[chain] = static_cast<Number>(problem * chains + chain + 1);
    // A float starts between 0 and 1, from where it stays between -2 and 2.
    if (Number{1} / 2 != 0) values[chain] /= 4096;
  }
  GPULAUNCH_UNROLL(16)
  for (unsigned step = 0; step < chain_steps; ++step) {
    GPULAUNCH_UNROLL(8)
    for (Number& value : values) value = next_value(value);
  }
  Bits answer = 0;
  GPULAUNCH_UNROLL(8)
  for (const Number value : values) {
    Bits bits = 0;
    __builtin_memcpy(&bits, &value, sizeof value);
    answer = answer * 3 + bits;
  }
  return answer;
}

// In each round a warp adds up the products of two left and two right matrices, again and again.
// Their entries are whole numbers and every sum stays under 2^23, so nothing is ever rounded.
inline constexpr unsigned matrix_side = 16;
inline constexpr unsigned matrix_size = matrix_side * matrix_side;
inline constexpr unsigned matrix_problems = 16;
inline constexpr unsigned matrix_steps = 128;
inline constexpr double tensor_operations =
    block_threads / 32.0 * 4 * matrix_steps * 2 * matrix_size * matrix_side;

// NOLINTBEGIN(modernize-avoid-c-arrays)
struct MatrixProblem {
  unsigned short left[2][matrix_size];   // In half precision, by rows.
  unsigned short right[2][matrix_size];  // By columns.
  float answers[2][2][matrix_size];      // By rows.
};
// NOLINTEND(modernize-avoid-c-arrays)

#ifdef __CUDA__
/// Every thread of the block calls it at its end.
__attribute__((device)) inline void tally_sm(SmTally* tallies, bool is_first_thread, Bits wrong) {
  SmTally& tally = tallies[__nvvm_read_ptx_sreg_smid() % most_sms];
  if (is_first_thread) __nvvm_atom_add_gen_ll(reinterpret_cast<long long*>(&tally.blocks), 1);
  if (wrong > 0) __nvvm_atom_add_gen_ll(reinterpret_cast<long long*>(&tally.wrong), wrong);
}
#endif

}  // namespace gpulaunch::verifier
