#pragma once

// The data of the collectives, for the kernels and the host alike. It includes nothing, so that
// clang can compile it for the GPU without a CUDA toolkit.
//
// Every rank gives a share that depends on the position, and one rank, chosen by the position,
// adds an extra. So a dropped, doubled or misplaced contribution changes the sum, and yet the sum
// is known without a loop over the ranks. All values are small whole numbers: their sum is exact
// in any order and in any of the types, and is compared bit for bit. A collective that only
// moves data takes the pattern of a world of one, where the contribution is the sum.

#ifdef __CUDA__
#define GPULAUNCH_ANYWHERE __attribute__((host, device, always_inline)) inline
#else
#define GPULAUNCH_ANYWHERE inline
#endif

namespace gpulaunch::verifier {

using Bits = unsigned long long;

struct Pattern {
  unsigned rank;
  unsigned ranks;
  unsigned seed;  // New for each buffer, so that an earlier result never passes.
  unsigned element_bytes;
  unsigned fraction_bits;  // 0 for an integer type.
  unsigned largest_sum;    // Every whole number up to this is exact in the type.
  Bits first = 0;          // The position of the buffer's first element.
};

GPULAUNCH_ANYWHERE unsigned scramble(Bits position, unsigned seed) {
  Bits mixed = (position + 1) * 0x9E3779B97F4A7C15ULL + seed * 0xD1B54A32D192ED03ULL;
  mixed = (mixed ^ (mixed >> 32)) * 0xBF58476D1CE4E5B9ULL;
  return static_cast<unsigned>(mixed >> 32);
}

/// From 1 to `limit`, or 0 if that is 0.
GPULAUNCH_ANYWHERE unsigned scale(unsigned random, unsigned limit) {
  return limit == 0 ? 0 : 1 + static_cast<unsigned>((Bits{random} * limit) >> 32);
}

/// A whole number in the pattern's type. For floating point, that is IEEE 754's layout.
GPULAUNCH_ANYWHERE Bits to_bits(const Pattern& pattern, unsigned number) {
  if (pattern.fraction_bits == 0 || number == 0) return number;
  const unsigned exponent_bits = pattern.element_bytes * 8 - 1 - pattern.fraction_bits;
  const auto exponent = static_cast<unsigned>(31 - __builtin_clz(number));
  const Bits biased = exponent + (1U << (exponent_bits - 1)) - 1;
  const Bits fraction = Bits{number - (1U << exponent)} << (pattern.fraction_bits - exponent);
  return biased << pattern.fraction_bits | fraction;
}

struct Terms {
  unsigned share;
  unsigned extra;
  unsigned owner;  // The rank that adds the extra.
};

GPULAUNCH_ANYWHERE Terms terms_at(const Pattern& pattern, Bits position) {
  const unsigned random = scramble(pattern.first + position, pattern.seed);
  const unsigned half = pattern.largest_sum / 2;
  return {scale(random, half / pattern.ranks), scale(random * 0x85EBCA6BU, half),
          scale(random * 0xC2B2AE35U, pattern.ranks) - 1};
}

GPULAUNCH_ANYWHERE Bits contribution_at(const Pattern& pattern, Bits position) {
  const Terms terms = terms_at(pattern, position);
  return to_bits(pattern, terms.share + (terms.owner == pattern.rank ? terms.extra : 0));
}

GPULAUNCH_ANYWHERE Bits sum_at(const Pattern& pattern, Bits position) {
  const Terms terms = terms_at(pattern, position);
  return to_bits(pattern, terms.share * pattern.ranks + terms.extra);
}

GPULAUNCH_ANYWHERE void store_element(void* data, unsigned bytes, Bits position, Bits value) {
  if (bytes == 1) static_cast<unsigned char*>(data)[position] = static_cast<unsigned char>(value);
  if (bytes == 2) static_cast<unsigned short*>(data)[position] = static_cast<unsigned short>(value);
  if (bytes == 4) static_cast<unsigned*>(data)[position] = static_cast<unsigned>(value);
  if (bytes == 8) static_cast<Bits*>(data)[position] = value;
}

GPULAUNCH_ANYWHERE Bits load_element(const void* data, unsigned bytes, Bits position) {
  if (bytes == 1) return static_cast<const unsigned char*>(data)[position];
  if (bytes == 2) return static_cast<const unsigned short*>(data)[position];
  if (bytes == 4) return static_cast<const unsigned*>(data)[position];
  return static_cast<const Bits*>(data)[position];
}

/// What a check of one buffer found.
struct Tally {
  Bits wrong = 0;
  Bits first_wrong = ~Bits{0};
  Bits checked = 0;  // Proof that the kernel ran at all.
};

}  // namespace gpulaunch::verifier
