#include "runtime/simulator/nccl/arithmetic.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace gpulaunch::nccl {
namespace {

struct Bfloat16 {
  uint16_t bits;

  explicit Bfloat16(float value) {
    const auto wide = std::bit_cast<uint32_t>(value);
    bits = static_cast<uint16_t>((wide + 0x7fff + ((wide >> 16) & 1)) >> 16);
  }
  explicit operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
};

// Scaling by 2^112 moves an exponent between the two formats' biases, subnormal numbers too.
struct Float16 {
  uint16_t bits;

  explicit Float16(float value) {
    const auto wide = std::bit_cast<uint32_t>(std::fabs(value) * 0x1p-112F);
    const uint32_t rounded = std::min<uint32_t>((wide + 0xfff + ((wide >> 13) & 1)) >> 13, 0x7c00);
    bits = static_cast<uint16_t>((std::isnan(value) ? 0x7e00 : rounded) |
                                 (std::signbit(value) ? 0x8000 : 0));
  }
  explicit operator float() const {
    const uint32_t magnitude = (bits & 0x7fffU) << 13;
    const float value = (bits & 0x7c00) == 0x7c00 ? std::bit_cast<float>(magnitude | 0x7f800000)
                                                  : std::bit_cast<float>(magnitude) * 0x1p112F;
    return (bits & 0x8000) != 0 ? -value : value;
  }
};

/// Calls `visit` with a null pointer to the stored type, and a value of the type to compute in.
template <class Visit>
void with_type(DataType type, Visit visit) {
  switch (type) {
    case DataType::int8:
      return visit(std::add_pointer_t<int8_t>{}, int64_t{});
    case DataType::uint8:
      return visit(std::add_pointer_t<uint8_t>{}, uint64_t{});
    case DataType::int32:
      return visit(std::add_pointer_t<int32_t>{}, int64_t{});
    case DataType::uint32:
      return visit(std::add_pointer_t<uint32_t>{}, uint64_t{});
    case DataType::int64:
      return visit(std::add_pointer_t<int64_t>{}, int64_t{});
    case DataType::uint64:
      return visit(std::add_pointer_t<uint64_t>{}, uint64_t{});
    case DataType::float16:
      return visit(std::add_pointer_t<Float16>{}, float{});
    case DataType::float32:
      return visit(std::add_pointer_t<float>{}, float{});
    case DataType::float64:
      return visit(std::add_pointer_t<double>{}, double{});
    case DataType::bfloat16:
      return visit(std::add_pointer_t<Bfloat16>{}, float{});
  }
}

}  // namespace

size_t element_bytes(DataType type) {
  size_t bytes = 0;
  with_type(type, [&]<class Stored>(Stored*, auto) { bytes = sizeof(Stored); });
  return bytes;
}

void accumulate(std::span<std::byte> total, const std::byte* part, DataType type,
                Operation operation) {
  with_type(type, [&]<class Stored, class Wide>(Stored*, Wide) {
    // Integers wrap, as they do on a GPU.
    using Wrapping = std::conditional_t<std::is_integral_v<Wide>, uint64_t, Wide>;
    auto* to = reinterpret_cast<Stored*>(total.data());
    const auto* from = reinterpret_cast<const Stored*>(part);
    const size_t count = total.size() / sizeof(Stored);
    if (operation == Operation::product) {
      for (size_t i = 0; i < count; ++i) to[i] = Stored(Wrapping(to[i]) * Wrapping(from[i]));
    } else if (operation == Operation::max) {
      for (size_t i = 0; i < count; ++i) to[i] = Stored(std::max(Wide(to[i]), Wide(from[i])));
    } else if (operation == Operation::min) {
      for (size_t i = 0; i < count; ++i) to[i] = Stored(std::min(Wide(to[i]), Wide(from[i])));
    } else {
      for (size_t i = 0; i < count; ++i) to[i] = Stored(Wrapping(to[i]) + Wrapping(from[i]));
    }
  });
}

void finish_reduction(std::span<std::byte> total, DataType type, Operation operation, int ranks) {
  if (operation != Operation::average) return;
  with_type(type, [&]<class Stored, class Wide>(Stored*, Wide) {
    for (Stored& value :
         std::span(reinterpret_cast<Stored*>(total.data()), total.size() / sizeof(Stored))) {
      value = Stored(Wide(value) / Wide(ranks));
    }
  });
}

}  // namespace gpulaunch::nccl
