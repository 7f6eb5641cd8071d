#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <map>

#include "runtime/verifier/deep/deep.hpp"

namespace gpulaunch::verifier {
namespace {

constexpr uint64_t mib = 1 << 20;
/// A kernel on this much ends well before a desktop's watchdog would end it.
constexpr uint64_t largest_buffer = 4096 * mib;
constexpr uint64_t least_buffer = 8 * mib;

/// Two patterns, each with its inverse: every bit holds both values, beside other neighbours.
constexpr std::array keys{Bits{0}, ~Bits{0}, Bits{0x5555555555555555}, ~Bits{0x5555555555555555}};

uint64_t bytes_to_test(const TestedGpu& gpu, const Gauges& gauges, DeepResult& result) {
  size_t free = 0;
  size_t total = 0;
  call(gpu.cuda, gpu.cuda.memory_info, &free, &total);
  result.memory_mib = total / mib;
  // An integrated GPU's memory is the host's, where taking it all would call the OOM killer.
  if (gpu.attribute(cuda::Attribute::integrated) != 0) return free / 2;
  return free - std::min<uint64_t>(free / 8, gauges.has_desktop() ? 512 * mib : 128 * mib);
}

/// The first two are of one size, for the driver's copy.
std::vector<Buffer> take_memory(const TestedGpu& gpu, uint64_t left) {
  const uint64_t pair_bytes = std::clamp(std::bit_floor(left / 4), least_buffer, 1024 * mib);
  std::vector<Buffer> buffers{gpu.allocate(pair_bytes), gpu.allocate(pair_bytes)};
  left -= std::min(left, 2 * pair_bytes);
  for (uint64_t most = largest_buffer; std::min(most, left) >= least_buffer;) {
    Buffer buffer{.bytes = std::min(most, left) / least_buffer * least_buffer};
    const cuda::Result outcome = gpu.cuda.allocate(&buffer.start, buffer.bytes);
    if (outcome == cuda::Result::success) {
      buffers.push_back(buffer);
      left -= buffer.bytes;
    } else if (outcome == cuda::Result::out_of_memory) {
      most = buffer.bytes / 2;
    } else {
      throw CallFailure(
          {gpu.cuda.allocate.name(), static_cast<int>(outcome), error_text(gpu.cuda, outcome)});
    }
  }
  return buffers;
}

/// A word that is bad in several passes counts once.
class BadWords {
 public:
  void add(const WordTally& tally) {
    most_in_a_pass_ = std::max(most_in_a_pass_, tally.wrong);
    for (Bits i = 0; i < std::min<Bits>(tally.listed, listed_words); ++i) {
      words_.try_emplace(tally.list[i].address, tally.list[i]);
    }
  }

  [[nodiscard]] bool any() const { return most_in_a_pass_ > 0; }

  void put_in(DeepResult& result) const {
    result.bad_words = std::max<uint64_t>(most_in_a_pass_, words_.size());
    for (const auto& [address, word] : words_) {
      if (result.first_bad_words.size() == listed_words) break;
      result.first_bad_words.push_back({fmt::format("{:#x}", address),
                                        fmt::format("{:#018x}", word.expected),
                                        fmt::format("{:#018x}", word.found)});
    }
  }

 private:
  Bits most_in_a_pass_ = 0;
  std::map<Bits, WordTally::Word> words_;
};

void time_drivers_copy(TestedGpu& gpu, Buffer from, Buffer to, DeepResult& result) {
  const std::vector<double> seconds = gpu.time(
      5, [&] { call(gpu.cuda, gpu.cuda.start_copy, to.start, from.start, to.bytes, gpu.stream); });
  result.copy_gbps = 2 * static_cast<double>(to.bytes) / 1e9 / seconds[seconds.size() / 2];
}

}  // namespace

void test_memory(TestedGpu& gpu, const Gauges& gauges, DeepResult& result) {
  const std::vector<Buffer> buffers = take_memory(gpu, bytes_to_test(gpu, gauges, result));
  uint64_t bytes = 0;
  for (const Buffer& buffer : buffers) bytes += buffer.bytes;

  // All of it is written before any is read, so that no word comes from a cache.
  BadWords bad;
  std::vector<double> rates;
  for (const Bits key : keys) {
    const auto pass = [&] {
      for (const Buffer& buffer : buffers) gpu.start_write(buffer, key);
      for (const Buffer& buffer : buffers) gpu.start_check(buffer, buffer.start, key);
    };
    rates.push_back(2 * static_cast<double>(bytes) / 1e9 / gpu.time(1, pass).front());
    bad.add(gpu.take_tally());
  }
  std::ranges::sort(rates);
  result.memory_gbps = rates[rates.size() / 2];
  result.tested_mib = bytes / mib;

  time_drivers_copy(gpu, buffers[0], buffers[1], result);
  gpu.start_check(buffers[1], buffers[0].start, keys.back());
  // A bad word would show again in its copy.
  if (const WordTally copied = gpu.take_tally(); !bad.any()) bad.add(copied);
  bad.put_in(result);

  // Two transfers in each cycle. An integrated GPU states its clock in other terms.
  const double peak_gbps = 2.0 * gpu.attribute(cuda::Attribute::memory_clock_khz) *
                           gpu.attribute(cuda::Attribute::memory_bus_bits) / 8 / 1e6;
  if (peak_gbps > 0 && gpu.attribute(cuda::Attribute::integrated) == 0)
    result.memory_peak_gbps = peak_gbps;
}

}  // namespace gpulaunch::verifier
