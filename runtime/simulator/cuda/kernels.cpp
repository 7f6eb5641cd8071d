// libcuda: the deep check's kernels, which are modelled and not run. No other module loads.

#include <algorithm>
#include <array>
#include <utility>

#include "runtime/base/text.hpp"
#include "runtime/simulator/cuda/driver_state.hpp"
#include "runtime/simulator/speeds.hpp"
#include "runtime/verifier/deep/kernel_data.hpp"

namespace gpulaunch::cuda {

struct ModuleHandle {};

struct FunctionHandle {
  std::string_view test;  // As a fault names it.
  std::string_view action;
};

namespace {

using verifier::Bits;

template <class T>
T& argument(void** arguments, size_t place) {
  return *static_cast<T*>(arguments[place]);
}

template <class T>
T* device_object(Pointer pointer, size_t count = 1) {
  return allocation_at(pointer, count * sizeof(T)) ? reinterpret_cast<T*>(pointer) : nullptr;
}

Result check_memory(const Allocation& buffer, Pointer start, const verifier::MemoryPass& pass,
                    Pointer tally_address) {
  auto* tally = device_object<verifier::WordTally>(tally_address);
  if (tally == nullptr) return Result::illegal_address;
  const std::optional<WrittenPattern>& held = buffer.pattern;
  const bool is_right = held && held->first_place == pass.first_place && held->key == pass.key;
  const Bits wrong = !is_right ? pass.words : held->has_bad_word ? 1 : 0;
  tally->checked += pass.words;
  tally->wrong += wrong;
  if (wrong > 0 && tally->listed < verifier::listed_words) {
    const Bits word = verifier::word_at(pass.first_place + pass.words / 2, pass.key);
    tally->list[tally->listed++] = {start + pass.words / 2 * sizeof(Bits), word, word ^ 0x40};
  }
  return Result::success;
}

/// A fault makes one word of the GPU bad: the middle one of the first buffer that gets a key other
/// than 0, which is the key of the copies.
Result walk_memory(ContextHandle& context, std::string_view action, void** arguments) {
  const auto start = argument<Pointer>(arguments, 0);
  const auto& pass = argument<verifier::MemoryPass>(arguments, 1);
  Allocation* buffer = allocation_at(start, pass.words * sizeof(Bits));
  if (buffer == nullptr) return Result::illegal_address;
  take_time(static_cast<double>(pass.words) * sizeof(Bits),
            *simulator::speeds_of(gpu_of(context)).memory_gbps);
  if (action == "check") return check_memory(*buffer, start, pass, argument<Pointer>(arguments, 2));
  if (data_faults().wrong_data && pass.key != 0 && context.bad_buffer == 0)
    context.bad_buffer = start;
  buffer->pattern = {pass.first_place, pass.key, context.bad_buffer == start};
  return Result::success;
}

/// A fault makes the middle multiprocessor wrong.
Result compute(const ContextHandle& context, std::string_view unit, unsigned blocks,
               void** arguments) {
  using namespace verifier;
  auto* tallies = device_object<SmTally>(argument<Pointer>(arguments, 2), most_sms);
  if (tallies == nullptr) return Result::illegal_address;
  const DeepResult speeds = simulator::speeds_of(gpu_of(context));
  const auto sms = static_cast<unsigned>(speeds.sms);
  for (unsigned block = 0; block < blocks; ++block) ++tallies[block % sms].blocks;
  if (data_faults().wrong_data) ++tallies[sms / 2].wrong;

  double tflops = unit == "tensor" ? *speeds.tensor_tflops
                  : unit == "fp64" ? *speeds.fp64_tflops
                                   : *speeds.fp32_tflops;
  // A limit slows arithmetic in the same proportion as it slows the memory.
  if (const auto limit = std::exchange(data_faults().bandwidth_gbs, std::nullopt))
    tflops *= std::min(1.0, *limit / *speeds.memory_gbps);
  const double operations = unit == "tensor" ? tensor_operations : scalar_operations;
  take_time(operations * blocks * argument<unsigned>(arguments, 1), tflops * 1e3);
  return Result::success;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

Result cuModuleLoadData(Module* module, const void* image) {
  return in_context(__func__, [&](ContextHandle&) {
    static ModuleHandle only;
    const std::string_view text = image != nullptr ? static_cast<const char*>(image) : "";
    const bool is_ours =
        contains(text, ".entry memory_check(") || contains(text, ".entry tensor_compute(");
    return is_ours ? give(module, &only) : Result::not_supported;
  });
}

Result cuModuleGetFunction(Function* function, Module /*module*/, const char* name) {
  return in_context(__func__, [&](ContextHandle&) {
    static auto all = std::to_array<FunctionHandle>({{"memory", "write"},
                                                     {"memory", "check"},
                                                     {"integer", "compute"},
                                                     {"fp32", "compute"},
                                                     {"fp64", "compute"},
                                                     {"tensor", "compute"}});
    for (FunctionHandle& each : all) {
      if (split(name, '_') == std::vector{each.test, each.action}) return give(function, &each);
    }
    return Result::not_found;
  });
}

Result cuLaunchKernel(Function function, unsigned blocks, unsigned /*grid_y*/, unsigned /*grid_z*/,
                      unsigned /*block_x*/, unsigned /*block_y*/, unsigned /*block_z*/,
                      unsigned /*shared_bytes*/, Stream /*stream*/, void** arguments,
                      void** /*extra*/) {
  if (function == nullptr || arguments == nullptr) return Result::invalid_handle;
  const auto run = [&](ContextHandle& context) {
    return function->test == "memory" ? walk_memory(context, function->action, arguments)
                                      : compute(context, function->test, blocks, arguments);
  };
  return in_context(__func__, run, function->test);
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace gpulaunch::cuda
