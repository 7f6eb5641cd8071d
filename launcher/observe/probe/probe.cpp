#include "launcher/observe/probe/probe.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <set>

#include "launcher/model/words.hpp"
#include "launcher/observe/probe/message.hpp"
#include "launcher/observe/probe/shared_probe.hpp"
#include "launcher/system/process/accounts.hpp"
#include "launcher/system/process/allowed_cpus.hpp"
#include "launcher/system/process/capture.hpp"
#include "launcher/system/process/installation.hpp"
#include "runtime/base/error.hpp"
#include "runtime/base/files.hpp"
#include "runtime/base/text.hpp"
#include "runtime/machine/mask.hpp"

namespace gpulaunch {
namespace {

/// Runs gpulaunch-probe. A hang or a crash in a driver call becomes the message's fault.
ProbeMessage run_probe(const char* question, const Environment& env, const ProbeRequest& request,
                       TimePoint start) {
  CaptureRequest child{.argv = {private_path("gpulaunch-probe"), question},
                       .env = env,
                       .deadline = start + request.deadline - Clock::now()};
  if (request.on_waiting) {
    child.on_waiting = [&](const std::string& output, Duration waited) {
      // The call is named in the last lines. Reading all of them each second would be quadratic.
      constexpr size_t tail_bytes = 16 << 10;
      const size_t tail =
          output.size() > tail_bytes ? output.find('\n', output.size() - tail_bytes) : 0;
      const ProbeMessage so_far = merge_messages(output.substr(std::min(tail, output.size())));
      request.on_waiting(so_far.call && !so_far.finished ? *so_far.call : "the host's settings",
                         waited);
    };
  }
  const Captured captured = capture(child);
  ProbeMessage answer = merge_messages(captured.out);
  if (answer.finished) return answer;
  if (!answer.call && !captured.timed_out) {
    throw Failure(fmt::format("cannot run {}: status {}: {}", child.argv[0], captured.status,
                              trim(captured.err)));
  }
  answer.fault = DriverFault{
      .call = answer.call.value_or("gpulaunch-probe"),
      .message = captured.timed_out ? "no answer in " + format_duration(request.deadline)
                                    : fmt::format("crashed, with status {}", captured.status),
      .timed_out = captured.timed_out,
      .crashed = !captured.timed_out};
  return answer;
}

/// A wait for another task's answer that never came moves `start`: it was not the driver's.
ProbeMessage ask(const char* question, const Environment& env, const ProbeRequest& request,
                 TimePoint& start) {
  const TimePoint entered = Clock::now();
  return ask_together(question, env, request, [&] {
    start += Clock::now() - entered;
    return run_probe(question, env, request, start);
  });
}

/// Starting the child and loading hwloc would be a quarter of a short CPU job's time.
std::optional<ProbeMessage> read_cores_from_sysfs() {
  const CpuSet allowed = read_allowed_cpus();
  std::vector<Core> cores;
  std::set<int> seen;
  for (const int cpu : allowed) {
    if (seen.contains(cpu)) continue;
    const auto text =
        read_file(fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu));
    const auto siblings = text ? parse_ranges(trim(*text)) : std::nullopt;
    if (!siblings || std::ranges::count(*siblings, cpu) == 0) return std::nullopt;
    seen.insert(siblings->begin(), siblings->end());
    cores.push_back({.cpus = *siblings});
  }
  return ProbeMessage{.cores = cores, .allowed_cpus = allowed};
}

Machine to_machine(const ProbeMessage& answer) {
  Machine machine{.hostname = own_host_name()};
  (answer.gpus ? machine.health_fault : machine.nvml_fault) = answer.fault;
  if (answer.driver) machine.driver = *answer.driver;
  if (answer.cuda) machine.cuda = *answer.cuda;
  if (answer.gpus) machine.gpus = *answer.gpus;
  if (answer.cores) machine.cores = *answer.cores;
  if (answer.allowed_cpus) machine.allowed_cpus = *answer.allowed_cpus;
  if (answer.host) machine.host = *answer.host;
  machine.call_times = answer.call_times;
  if (answer.library) machine.host.libraries["libnvidia-ml.so.1"] = *answer.library;
  return machine;
}

/// CUDA's UUIDs are bare, and do not say whether they are a card's or a slice's.
std::string spell_as_nvml(const Machine& machine, const std::string& device) {
  for (const Gpu& gpu : machine.gpus) {
    if (gpu.pci == device) return gpu.uuid;
    for (const MigSlice& slice : gpu.mig_slices) {
      if (slice.uuid.ends_with(device)) return slice.uuid;
    }
  }
  return "GPU-" + device;
}

void add_cuda_view(Machine& machine, const ProbeMessage& answer) {
  CudaView view{.fault = answer.fault};
  if (answer.cuda) view.version = *answer.cuda;
  for (const std::string& device : answer.devices.value_or(std::vector<std::string>{})) {
    view.uuids.push_back(spell_as_nvml(machine, device));
  }
  machine.cuda_view = std::move(view);
  std::ranges::copy(answer.call_times, std::back_inserter(machine.call_times));
  if (answer.library) machine.host.libraries["libcuda.so.1"] = *answer.library;
}

/// Whether something stands ahead of the driver's own libcuda on the library path.
bool libcuda_may_be_shadowed(const Environment& env) {
  return std::ranges::any_of(folders_of(env, "LD_LIBRARY_PATH"), [](const std::string& entry) {
    return (contains(entry, "stub") || contains(entry, "compat")) &&
           path_exists(entry + "/libcuda.so.1");
  });
}

}  // namespace

Machine probe_machine(const Environment& env, const ProbeRequest& request) {
  TimePoint start = Clock::now();
  const bool full = request.depth == ProbeDepth::full;
  const char* question = request.depth <= ProbeDepth::cpus ? "cpus" : full ? "full" : "quick";
  const auto cores = request.depth == ProbeDepth::cores ? read_cores_from_sysfs() : std::nullopt;
  Machine machine = to_machine(cores ? *cores : ask(question, env, request, start));
  const bool hung = Clock::now() - start >= request.deadline;
  const bool in_doubt =
      !machine.gpus.empty() && (mask_needs_cuda(machine.gpus, env) || libcuda_may_be_shadowed(env));
  if (!hung && (full || in_doubt)) add_cuda_view(machine, ask("cuda", env, request, start));
  replay_host(machine, env);

  // Firmware names no node where there is only one.
  const std::vector<int> nodes = numa_nodes(machine);
  for (Gpu& gpu : machine.gpus) {
    if (known(gpu.numa_node) == nullptr && nodes.size() == 1) gpu.numa_node = nodes.front();
  }
  return machine;
}

}  // namespace gpulaunch
