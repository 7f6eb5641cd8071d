#include "runtime/machine/machine_file_rules.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "runtime/base/error.hpp"
#include "runtime/base/text.hpp"
#include "runtime/json/codec.hpp"

namespace gpulaunch {
namespace {

constexpr int64_t max_cpu = 8191;
constexpr int64_t max_numa_node = 1023;
constexpr int64_t max_mib = int64_t{1} << 30;

template <class T>
void require(bool holds, const std::string& place, const T& value, std::string_view wanted) {
  if (!holds) reject_json(encode(value), place, wanted);
}

template <class T>
void require_within(const std::string& place, T value, int64_t least, int64_t most) {
  const auto number = static_cast<double>(value);
  require(number >= static_cast<double>(least) && number <= static_cast<double>(most), place, value,
          fmt::format("from {} to {}", least, most));
}

template <class T>
void require_within(const std::string& place, const Reading<T>& value, int64_t least,
                    int64_t most) {
  if (const T* number = known(value)) require_within(place, *number, least, most);
}

void require_gpu(const std::string& place, std::optional<int> number, size_t gpus) {
  require(!number || (*number >= 0 && static_cast<size_t>(*number) < gpus), place, number,
          fmt::format("a GPU's number, from 0: the file has {}", count_of(gpus, "GPU")));
}

void require_version(const std::string& place, const Reading<std::string>& version,
                     std::string_view example) {
  if (const auto* text = known(version)) {
    require(version_numbers(*text).size() >= 2, place, *text, fmt::format("like \"{}\"", example));
  }
}

// In `shape`, x stands for a hexadecimal digit.
bool has_shape(std::string_view text, std::string_view shape) {
  return std::ranges::equal(text, shape, [](unsigned char seen, unsigned char wanted) {
    return wanted == 'x' ? std::isxdigit(seen) != 0 : seen == wanted;
  });
}

// An identifier may be left out, but one that is given is well formed and given once.
void require_identifier(const std::string& place, const std::string& text, const std::string& shape,
                        std::set<std::string>& seen) {
  if (text.empty()) return;
  require(has_shape(text, shape), place, text, "like " + shape);
  require(seen.insert(to_lower(text)).second, place, text, "unlike every other GPU's");
}

void check_gpus(const std::vector<Gpu>& gpus) {
  const std::string uuid_shape = "-xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
  std::set<std::string> seen;
  for (size_t i = 0; i < gpus.size(); ++i) {
    const Gpu& gpu = gpus[i];
    const std::string place = fmt::format("gpus[{}].", i);
    require_identifier(place + "uuid", gpu.uuid, "GPU" + uuid_shape, seen);
    const size_t domain_digits = std::clamp<size_t>(gpu.pci.find(':'), 4, 8);
    require_identifier(place + "pci", gpu.pci, std::string(domain_digits, 'x') + ":xx:xx.x", seen);
    require_version(place + "compute_capability", gpu.compute_capability, "9.0");
    require_within(place + "memory_mib", gpu.memory_mib, 0, max_mib);
    const uint64_t* total = known(gpu.memory_mib);
    require_within(place + "free_mib", gpu.free_mib, 0,
                   total ? static_cast<int64_t>(*total) : max_mib);
    require_within(place + "numa_node", gpu.numa_node, 0, max_numa_node);
    for (size_t j = 0; j < gpu.links.size(); ++j) {
      const std::string link = fmt::format("{}links[{}].", place, j);
      const auto peer = static_cast<int>(gpu.links[j].peer);
      require_gpu(link + "peer", peer, gpus.size());
      require(peer != static_cast<int>(i), link + "peer", peer, "another GPU's number");
      require_within(link + "nvlinks", gpu.links[j].nvlinks, 0, 64);
    }
    require_within(place + "health.nvlinks_up", gpu.health.nvlinks_up, 0, 64);
    require_within(place + "health.nvlinks_to_switches", gpu.health.nvlinks_to_switches, 0, 64);
    require_within(place + "health.pcie_slot_width", gpu.health.pcie_slot_width, 1, 32);
    require_within(place + "memory_numa_node", gpu.memory_numa_node, 0, max_numa_node);
    require(gpu.mig_slices.size() <= 64, place + "mig_slices", gpu.mig_slices, "64 slices at most");
    for (size_t j = 0; j < gpu.mig_slices.size(); ++j) {
      const std::string slice = fmt::format("{}mig_slices[{}].", place, j);
      const std::string& uuid = gpu.mig_slices[j].uuid;
      // Drivers before 470 name a slice by its card and two instance numbers.
      if (!uuid.starts_with("MIG-GPU-")) {
        require_identifier(slice + "uuid", uuid, "MIG" + uuid_shape, seen);
      }
      require_within(slice + "memory_mib", gpu.mig_slices[j].memory_mib, 0, max_mib);
    }
  }
}

void check_cpus(const Machine& machine) {
  std::set<int> cpus;
  for (size_t i = 0; i < machine.cores.size(); ++i) {
    const Core& core = machine.cores[i];
    const std::string place = fmt::format("cores[{}].", i);
    require(!core.cpus.empty(), place + "cpus", std::string(), "at least one CPU");
    require_within(place + "numa_node", core.numa_node, 0, max_numa_node);
    require_within(place + "socket", core.socket, 0, max_numa_node);
    for (const int cpu : core.cpus) {
      require_within(place + "cpus", cpu, 0, max_cpu);
      require(cpus.insert(cpu).second, place + "cpus", cpu, "in one core only");
    }
  }
  for (const int cpu : machine.allowed_cpus) require_within("allowed_cpus", cpu, 0, max_cpu);
}

void check_fault(const Fault& fault, const std::string& place, size_t gpus) {
  const std::string& call = fault.call;
  // "cuinit" would never strike, and the rehearsal would pass.
  const std::string prefix = call.substr(0, call.find_first_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ"));
  const bool is_function = prefix != call && (prefix == "cu" || prefix == "cuda" ||
                                              prefix == "nvml" || prefix == "nccl");
  require(is_function || call.starts_with("dlopen lib"), place + ".call", call,
          R"(a call like "cuInit" or "dlopen libcuda.so.1")");
  require_gpu(place + ".gpu", fault.gpu, gpus);
  require_gpu(place + ".peer", fault.peer, gpus);
  require_within(place + ".delay_s", fault.delay_s, 0, 86400);
  require(fault.unless.empty() || contains(fault.unless, "="), place + ".unless", fault.unless,
          "NAME=VALUE");
  require(fault.bandwidth_gbs.value_or(1) >= least_bandwidth_gbs, place + ".bandwidth_gbs",
          fault.bandwidth_gbs, "0.001 or more");
  constexpr std::string_view moves_data =
      "ncclAllReduce ncclAllGather ncclReduceScatter ncclBroadcast ncclSend ncclRecv "
      "cuLaunchKernel cuMemcpyHtoD cuMemcpyDtoH cuMemcpyDtoD cuMemcpyPeer";
  require(
      is_one_of(plain_call_name(call), moves_data) || !(fault.wrong_data || fault.bandwidth_gbs),
      place + ".call", call,
      fmt::format("one of these for wrong_data and bandwidth_gbs: {}", moves_data));
  require(fault.kernel.empty() ||
              (call == "cuLaunchKernel" && is_one_of(fault.kernel, simulated_kernels)),
          place + ".kernel", fault.kernel,
          fmt::format("for cuLaunchKernel, and one of: {}", simulated_kernels));
  require(call == "nvmlEventSetWait" || !fault.xid, place + ".call", call,
          R"("nvmlEventSetWait" for an xid)");
  if (fault.error == 0 && fault.delay_s == 0 && !fault.hang && !fault.crash && !fault.missing &&
      !fault.wrong_data && !fault.bandwidth_gbs && !fault.xid) {
    throw Failure(place + " does nothing: it needs error, delay_s, hang, crash, missing, " +
                  "wrong_data, bandwidth_gbs or xid");
  }
}

void check_deep(const DeepResult& result, const std::string& place, size_t gpus) {
  require_gpu(place + "gpu", result.gpu, gpus);
  require_within(place + "sms", result.sms, 0, 1024);
  for (const PeerCopy& copy : result.peers) require_gpu(place + "peers[].gpu", copy.gpu, gpus);
}

}  // namespace

void check_machine_file(const MachineFile& file) {
  const Machine& machine = file.machine;
  require_version("driver", machine.driver, "580.178.04");
  require_version("cuda", machine.cuda, "13.0");
  require_version("nccl", file.nccl, "2.28.3");
  if (machine.cuda_view) require_version("cuda_view.version", machine.cuda_view->version, "13.0");
  check_gpus(machine.gpus);
  check_cpus(machine);
  std::set<int> ordered;
  for (size_t i = 0; i < file.cuda_order.size(); ++i) {
    const std::string place = fmt::format("cuda_order[{}]", i);
    require_gpu(place, file.cuda_order[i], machine.gpus.size());
    require(ordered.insert(file.cuda_order[i]).second, place, file.cuda_order[i], "listed once");
  }
  for (size_t i = 0; i < file.faults.size(); ++i) {
    check_fault(file.faults[i], fmt::format("faults[{}]", i), machine.gpus.size());
  }
  for (size_t i = 0; i < file.startup.size(); ++i) {
    const std::string place = fmt::format("startup[{}].", i);
    require_gpu(place + "gpu", file.startup[i].gpu, machine.gpus.size());
    require_within(place + "wall_s", file.startup[i].wall_s, 0, 86400);
  }
  for (size_t i = 0; i < file.deep.size(); ++i) {
    check_deep(file.deep[i], fmt::format("deep[{}].", i), machine.gpus.size());
  }
  require_within("pid_offset", file.pid_offset, 0, 1 << 30);
  require_within("tensor_percent", file.tensor_percent, 0, 100);
}

}  // namespace gpulaunch
