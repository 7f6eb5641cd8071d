#pragma once

#include <cstdint>

#include "runtime/driver/cuda.hpp"
#include "runtime/verifier/pattern.hpp"

namespace gpulaunch::verifier {

/// A context on one GPU, with two buffers and the means to fill and check them. It releases
/// nothing: the verifier ends by exiting, which is faster and cannot hang. Throws CallFailure.
class Workspace {
 public:
  Workspace(const cuda::Api& cuda, int ordinal);

  /// Loads the kernels and proves that they run. If the driver cannot load them, the host stands
  /// in.
  void load_kernels();
  [[nodiscard]] bool has_kernels() const { return check_kernel_ != nullptr; }

  [[nodiscard]] uint64_t free_bytes() const;
  /// Makes each buffer at least this large. Their contents may be lost.
  void reserve(uint64_t bytes);
  [[nodiscard]] cuda::Pointer input() const { return input_; }
  [[nodiscard]] cuda::Pointer output() const { return output_; }
  [[nodiscard]] cuda::Stream stream() const { return stream_; }
  [[nodiscard]] const cuda::Api& api() const { return cuda_; }

  /// Both wait for the stream, so it must hold no collective that could hang.
  void fill(cuda::Pointer data, Bits count, Pattern pattern);
  Tally check(cuda::Pointer data, Bits count, Pattern pattern);

 private:
  void launch(cuda::Function kernel, Bits count, void** arguments);

  const cuda::Api& cuda_;
  cuda::Stream stream_ = nullptr;
  cuda::Function fill_kernel_ = nullptr;
  cuda::Function check_kernel_ = nullptr;
  cuda::Pointer tally_ = 0;
  cuda::Pointer input_ = 0;
  cuda::Pointer output_ = 0;
  uint64_t capacity_bytes_ = 0;
};

}  // namespace gpulaunch::verifier
