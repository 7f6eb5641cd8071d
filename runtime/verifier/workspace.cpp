#include "runtime/verifier/workspace.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <vector>

#include "runtime/verifier/calls.hpp"

namespace gpulaunch::verifier {
namespace {

constexpr const char* kernels_ptx =
#include "kernels.ptx.inc"
    ;

constexpr Bits threads_per_block = 256;
constexpr Bits most_blocks = 1024;
constexpr Bits host_chunk_elements = 1 << 17;

}  // namespace

Workspace::Workspace(const cuda::Api& cuda, int ordinal) : cuda_(cuda) {
  cuda::Device device = 0;
  cuda::Context context = nullptr;
  call(cuda_, cuda_.device, &device, ordinal);
  // NCCL's own cudart uses the primary context, so our buffers must be in that one.
  call(cuda_, cuda_.retain_primary_context, &context, device);
  call(cuda_, cuda_.set_context, context);
  call(cuda_, cuda_.create_stream, &stream_, cuda::stream_non_blocking);
}

void Workspace::load_kernels() {
  cuda::Module module = nullptr;
  if (cuda_.load_module(&module, kernels_ptx) == cuda::Result::success) {
    call(cuda_, cuda_.module_function, &fill_kernel_, module, "fill_contribution");
    call(cuda_, cuda_.module_function, &check_kernel_, module, "check_sum");
    call(cuda_, cuda_.allocate, &tally_, sizeof(Tally));
  }

  // In a world of one the contribution is the sum. Under another seed it must not be: a check
  // that cannot fail would prove nothing.
  constexpr Bits count = 1024;
  Pattern alone{.rank = 0, .ranks = 1, .seed = 0, .element_bytes = 4, .largest_sum = 1U << 30};
  reserve(count * alone.element_bytes);
  fill(input_, count, alone);
  const Tally same = check(input_, count, alone);
  alone.seed = 1;
  const Tally other = check(input_, count, alone);
  if (same.wrong != 0 || other.wrong != count) {
    throw CallFailure({"the test kernel", 0,
                       fmt::format("it misjudged {} of {} values on this GPU alone",
                                   same.wrong + (count - other.wrong), 2 * count)});
  }
}

uint64_t Workspace::free_bytes() const {
  size_t free = 0;
  size_t total = 0;
  call(cuda_, cuda_.memory_info, &free, &total);
  return free + 2 * capacity_bytes_;
}

void Workspace::reserve(uint64_t bytes) {
  if (bytes <= capacity_bytes_) return;
  for (cuda::Pointer* buffer : {&input_, &output_}) {
    if (*buffer != 0) call(cuda_, cuda_.free, *buffer);
    call(cuda_, cuda_.allocate, buffer, bytes);
  }
  capacity_bytes_ = bytes;
}

void Workspace::launch(cuda::Function kernel, Bits count, void** arguments) {
  const Bits blocks = std::min(most_blocks, count / threads_per_block + 1);
  call(cuda_, cuda_.launch_kernel, kernel, static_cast<unsigned>(blocks), 1U, 1U,
       static_cast<unsigned>(threads_per_block), 1U, 1U, 0U, stream_, arguments, nullptr);
  call(cuda_, cuda_.synchronize_stream, stream_);
}

void Workspace::fill(cuda::Pointer data, Bits count, Pattern pattern) {
  if (has_kernels()) {
    std::array<void*, 3> arguments{&data, &count, &pattern};
    return launch(fill_kernel_, count, arguments.data());
  }
  const unsigned bytes = pattern.element_bytes;
  std::vector<unsigned char> chunk(std::min(count, host_chunk_elements) * bytes);
  for (Bits start = 0; start < count; start += host_chunk_elements) {
    const Bits length = std::min(count - start, host_chunk_elements);
    for (Bits at = 0; at < length; ++at) {
      store_element(chunk.data(), bytes, at, contribution_at(pattern, start + at));
    }
    call(cuda_, cuda_.copy_to_device, data + start * bytes, chunk.data(), length * bytes);
  }
  // The copy may return before the data has arrived, and our stream does not wait for it.
  call(cuda_, cuda_.synchronize);
}

Tally Workspace::check(cuda::Pointer data, Bits count, Pattern pattern) {
  Tally tally;
  if (has_kernels()) {
    call(cuda_, cuda_.copy_to_device, tally_, &tally, sizeof tally);
    call(cuda_, cuda_.synchronize_stream, nullptr);  // As in fill.
    std::array<void*, 4> arguments{&data, &count, &pattern, &tally_};
    launch(check_kernel_, count, arguments.data());
    call(cuda_, cuda_.copy_to_host, &tally, tally_, sizeof tally);
    if (tally.checked != count) {
      throw CallFailure(
          {"the test kernel", 0, fmt::format("it read {} of {} values", tally.checked, count)});
    }
    return tally;
  }
  const unsigned bytes = pattern.element_bytes;
  std::vector<unsigned char> chunk(std::min(count, host_chunk_elements) * bytes);
  for (Bits start = 0; start < count; start += host_chunk_elements) {
    const Bits length = std::min(count - start, host_chunk_elements);
    call(cuda_, cuda_.copy_to_host, chunk.data(), data + start * bytes, length * bytes);
    for (Bits at = 0; at < length; ++at) {
      if (load_element(chunk.data(), bytes, at) == sum_at(pattern, start + at)) continue;
      if (tally.wrong++ == 0) tally.first_wrong = start + at;
    }
    tally.checked += length;
  }
  return tally;
}

}  // namespace gpulaunch::verifier
