#include "runtime/verifier/deep/tested_gpu.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace gpulaunch::verifier {
namespace {

constexpr const char* deep_ptx =
#include "deep.ptx.inc"
    ;
constexpr const char* tensor_ptx =
#include "tensor.ptx.inc"
    ;

/// With fewer tiles, the blocks queue for the tally. With more, they drift apart in the memory.
unsigned blocks_for(const MemoryPass& pass) {
  constexpr Bits tiles_per_block = 2;
  return static_cast<unsigned>(pass.words / tile_words / tiles_per_block);
}

}  // namespace

TestedGpu::TestedGpu(const cuda::Api& api, int ordinal) : cuda(api) {
  call(cuda, cuda.device, &device, ordinal);
  call(cuda, cuda.retain_primary_context, &context, device);
  make_current();
  call(cuda, cuda.create_stream, &stream, cuda::stream_non_blocking);
}

std::optional<std::string> TestedGpu::load(cuda::Module& module, const char* ptx) const {
  const cuda::Result result = cuda.load_module(&module, ptx);
  return result == cuda::Result::success ? std::nullopt : std::optional(error_text(cuda, result));
}

cuda::Function TestedGpu::find(cuda::Module module, const std::string& name) const {
  cuda::Function function = nullptr;
  call(cuda, cuda.module_function, &function, module, name.c_str());
  return function;
}

std::optional<std::string> TestedGpu::load_kernels() {
  if (auto error = load(module_, deep_ptx)) return error;
  write_ = find(module_, "memory_write");
  check_ = find(module_, "memory_check");
  tally_ = allocate(sizeof(WordTally)).start;
  const WordTally empty{};
  upload(tally_, &empty, sizeof empty);
  return std::nullopt;
}

std::optional<std::string> TestedGpu::load_tensor_kernel() {
  return load(tensor_module_, tensor_ptx);
}

cuda::Function TestedGpu::compute_kernel(const std::string& unit) const {
  return find(unit == "tensor" ? tensor_module_ : module_, unit + "_compute");
}

void TestedGpu::make_current() const { call(cuda, cuda.set_context, context); }

int TestedGpu::attribute(cuda::Attribute which) const {
  int value = 0;
  call(cuda, cuda.attribute, &value, which, device);
  return value;
}

Buffer TestedGpu::allocate(uint64_t bytes) const {
  Buffer buffer{.bytes = bytes};
  call(cuda, cuda.allocate, &buffer.start, bytes);
  return buffer;
}

void TestedGpu::upload(cuda::Pointer to, const void* from, size_t bytes) const {
  call(cuda, cuda.copy_to_device, to, from, bytes);
  call(cuda, cuda.synchronize);
}

void TestedGpu::download(void* to, cuda::Pointer from, size_t bytes) const {
  call(cuda, cuda.synchronize_stream, stream);
  call(cuda, cuda.copy_to_host, to, from, bytes);
}

void TestedGpu::launch(cuda::Function kernel, unsigned blocks, std::vector<void*> arguments) const {
  call(cuda, cuda.launch_kernel, kernel, blocks, 1U, 1U, block_threads, 1U, 1U, 0U, stream,
       arguments.data(), nullptr);
}

std::vector<double> TestedGpu::time(int times, const std::function<void()>& start,
                                    const std::function<void()>& meanwhile) {
  const auto count = static_cast<size_t>(times);
  while (events_.size() <= count) call(cuda, cuda.create_event, &events_.emplace_back(), 0U);
  for (size_t i = 0; i <= count; ++i) {
    if (i > 0) start();
    call(cuda, cuda.record_event, events_[i], stream);
  }
  if (meanwhile) {
    call(cuda, cuda.synchronize_event, events_[count / 2]);
    meanwhile();
  }
  call(cuda, cuda.synchronize_stream, stream);
  std::vector<double> seconds;
  for (size_t i = 0; i < count; ++i) {
    float elapsed_ms = 0;
    call(cuda, cuda.elapsed_ms, &elapsed_ms, events_[i], events_[i + 1]);
    seconds.push_back(std::max(elapsed_ms / 1e3, 1e-7));
  }
  std::ranges::sort(seconds);
  return seconds;
}

void TestedGpu::start_write(Buffer buffer, Bits key) const {
  MemoryPass pass{buffer.bytes / sizeof(Bits), buffer.start / sizeof(Bits), key};
  launch(write_, blocks_for(pass), {&buffer.start, &pass});
}

void TestedGpu::start_check(Buffer buffer, cuda::Pointer origin, Bits key) {
  MemoryPass pass{buffer.bytes / sizeof(Bits), origin / sizeof(Bits), key};
  words_to_check_ += pass.words;
  launch(check_, blocks_for(pass), {&buffer.start, &pass, &tally_});
}

WordTally TestedGpu::take_tally() {
  WordTally tally{};
  download(&tally, tally_, sizeof tally);
  if (tally.checked != words_to_check_) {
    throw CallFailure({"the test kernel", 0,
                       fmt::format("it read {} of {} words", tally.checked, words_to_check_)});
  }
  const WordTally empty{};
  upload(tally_, &empty, sizeof empty);
  words_to_check_ = 0;
  return tally;
}

}  // namespace gpulaunch::verifier
