#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <cerrno>
#include <string_view>
#include <thread>

#include "runtime/base/descriptor.hpp"
#include "runtime/base/duration.hpp"
#include "runtime/verifier/deep/deep.hpp"

namespace gpulaunch::verifier {
namespace {

constexpr uint64_t host_copy_bytes = 32 << 20;
constexpr uint64_t peer_copy_bytes = 128 << 20;
constexpr int copies = 4;

/// GPUs share PCIe switches and the host's memory, unevenly, so they are timed one at a time. The
/// lock is a name in the abstract namespace, which ends with its holder. Nobody waits long for it.
Descriptor wait_for_turn_on_node() {
  constexpr std::string_view name = "gpulaunch/host-copies";
  sockaddr_un address{.sun_family = AF_UNIX};
  std::ranges::copy(name, address.sun_path + 1);
  Descriptor lock(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const TimePoint deadline = Clock::now() + std::chrono::seconds(3);
  while (::bind(lock.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 &&
         errno == EADDRINUSE && Clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return lock;
}

/// The best of a few, since other jobs use the same paths.
double best_gbps(TestedGpu& gpu, uint64_t bytes, const std::function<void()>& start,
                 const std::function<void()>& meanwhile = nullptr) {
  return static_cast<double>(bytes) / 1e9 / gpu.time(copies, start, meanwhile).front();
}

}  // namespace

void test_host_copies(TestedGpu& gpu, const Gauges& gauges, DeepResult& result) {
  const cuda::Api& cuda = gpu.cuda;
  void* pinned = nullptr;
  call(cuda, cuda.allocate_pinned, &pinned, host_copy_bytes);
  const Buffer from = gpu.allocate(host_copy_bytes);
  const Buffer to = gpu.allocate(host_copy_bytes);
  gpu.start_write(from, 0);
  const auto to_host = [&] {
    call(cuda, cuda.start_copy_to_host, pinned, from.start, from.bytes, gpu.stream);
  };
  const auto from_host = [&] {
    call(cuda, cuda.start_copy_to_device, to.start, pinned, to.bytes, gpu.stream);
  };
  {
    const Descriptor turn = wait_for_turn_on_node();
    result.to_host_gbps = best_gbps(gpu, from.bytes, to_host);
    result.from_host_gbps = best_gbps(gpu, to.bytes, from_host, [&] { gauges.read_link(result); });
  }
  gpu.start_check(to, from.start, 0);
  result.bad_host_words = gpu.take_tally().wrong;
  for (const Buffer& buffer : {from, to}) call(cuda, cuda.free, buffer.start);
}

void test_peer_copies(std::vector<TestedGpu>& gpus, std::vector<DeepResult>& results,
                      const std::function<void()>& on_pair) {
  const cuda::Api& cuda = gpus.front().cuda;
  std::vector<Buffer> sources;
  std::vector<Buffer> targets;
  for (TestedGpu& gpu : gpus) {
    gpu.make_current();
    sources.push_back(gpu.allocate(peer_copy_bytes));
    targets.push_back(gpu.allocate(peer_copy_bytes));
    gpu.start_write(sources.back(), 0);
    call(cuda, cuda.synchronize_stream, gpu.stream);
  }
  for (size_t one = 0; one < gpus.size(); ++one) {
    for (size_t other = 0; other < gpus.size(); ++other) {
      TestedGpu& from = gpus[one];
      TestedGpu& to = gpus[other];
      int has_p2p = 0;
      if (one != other) call(cuda, cuda.can_access_peer, &has_p2p, from.device, to.device);
      if (has_p2p == 0) continue;
      // A copy without a rate tells the launcher which pair has hung or failed.
      PeerCopy& copy = results[one].peers.emplace_back(PeerCopy{.gpu = static_cast<int>(other)});
      on_pair();
      // Without access the driver would copy through the host. A GPU may have 8 peers at a time.
      to.make_current();
      call(cuda, cuda.enable_peer_access, from.context, 0U);
      from.make_current();
      call(cuda, cuda.enable_peer_access, to.context, 0U);
      const double gbps = best_gbps(from, peer_copy_bytes, [&] {
        call(cuda, cuda.start_peer_copy, targets[other].start, to.context, sources[one].start,
             from.context, peer_copy_bytes, from.stream);
      });
      call(cuda, cuda.disable_peer_access, to.context);
      to.make_current();
      call(cuda, cuda.disable_peer_access, from.context);
      to.start_check(targets[other], sources[one].start, 0);
      copy.bad_words = to.take_tally().wrong;
      copy.gbps = gbps;
    }
  }
}

}  // namespace gpulaunch::verifier
