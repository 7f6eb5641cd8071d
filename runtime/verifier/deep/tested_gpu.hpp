#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "runtime/verifier/calls.hpp"
#include "runtime/verifier/deep/kernel_data.hpp"

namespace gpulaunch::verifier {

struct Buffer {
  cuda::Pointer start = 0;
  uint64_t bytes = 0;
};

/// A context on one GPU, with the deep check's kernels and the means to time them. Like Workspace,
/// it releases nothing. Throws CallFailure.
class TestedGpu {
 public:
  /// Its context becomes the thread's.
  TestedGpu(const cuda::Api& api, int ordinal);

  const cuda::Api& cuda;
  cuda::Device device = 0;
  cuda::Context context = nullptr;
  cuda::Stream stream = nullptr;

  /// Each gives the driver's error if it cannot load them.
  std::optional<std::string> load_kernels();
  std::optional<std::string> load_tensor_kernel();
  /// `unit` is "integer", "fp32", "fp64" or "tensor".
  [[nodiscard]] cuda::Function compute_kernel(const std::string& unit) const;

  void make_current() const;
  [[nodiscard]] int attribute(cuda::Attribute which) const;
  [[nodiscard]] Buffer allocate(uint64_t bytes) const;
  /// Both return once the data has arrived.
  void upload(cuda::Pointer to, const void* from, size_t bytes) const;
  void download(void* to, cuda::Pointer from, size_t bytes) const;
  void launch(cuda::Function kernel, unsigned blocks, std::vector<void*> arguments) const;

  /// Calls `start`, which puts work on the stream, `times` times, and gives the seconds that each
  /// took on the GPU, least first. `meanwhile` is called with half of them done.
  std::vector<double> time(int times, const std::function<void()>& start,
                           const std::function<void()>& meanwhile = nullptr);

  void start_write(Buffer buffer, Bits key) const;
  /// Against the words that were written at `origin`, which in a copy is not the buffer's start.
  void start_check(Buffer buffer, cuda::Pointer origin, Bits key);
  /// What the checks since the last call have found.
  WordTally take_tally();

 private:
  std::optional<std::string> load(cuda::Module& module, const char* ptx) const;
  [[nodiscard]] cuda::Function find(cuda::Module module, const std::string& name) const;

  cuda::Module module_ = nullptr;
  cuda::Module tensor_module_ = nullptr;
  cuda::Function write_ = nullptr;
  cuda::Function check_ = nullptr;
  cuda::Pointer tally_ = 0;
  Bits words_to_check_ = 0;
  std::vector<cuda::Event> events_;
};

}  // namespace gpulaunch::verifier
