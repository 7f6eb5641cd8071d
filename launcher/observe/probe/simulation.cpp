#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <set>

#include "launcher/model/finding.hpp"
#include "launcher/model/words.hpp"
#include "launcher/observe/probe/probe.hpp"
#include "launcher/system/process/installation.hpp"
#include "runtime/base/error.hpp"
#include "runtime/base/files.hpp"
#include "runtime/base/text.hpp"
#include "runtime/machine/machine_file.hpp"

namespace gpulaunch {
namespace {

[[noreturn]] void refuse(FindingId id, std::string summary, std::string fix) {
  throw Refusal(
      Finding{.id = id,
              .summary = std::move(summary),
              .evidence = {"the built-in machines are " + join(built_in_machine_names(), ", ")},
              .fix = std::move(fix)});
}

/// A built-in machine's name, or a path that holds in any working directory.
std::string locate(const std::string& name_or_file) {
  if (std::ranges::count(built_in_machine_names(), name_or_file) > 0) return name_or_file;
  struct stat status {};
  if (::stat(name_or_file.c_str(), &status) != 0) {
    const std::string reason = describe_errno();
    refuse("machine-unknown",
           fmt::format("'{}' is neither a built-in machine nor a file ({})", name_or_file, reason),
           "--simulate " + closest_word(name_or_file, built_in_machine_names()).value_or("pcie-4"));
  }
  if (!S_ISREG(status.st_mode)) {
    refuse("machine-unknown", name_or_file + " is not a plain file, which each rank could read",
           "save the machine's JSON in a file, and give --simulate its path");
  }
  return real_path(name_or_file).value_or(name_or_file);
}

/// A snapshot comes from a stranger, so it sets nothing that names a file to write or to load.
bool is_replayed(const std::string& name, const std::string& value) {
  if (name == "CUDA_VISIBLE_DEVICES" || name == "CUDA_DEVICE_ORDER") return true;
  return name.starts_with("NCCL_") && parse_integer<int>(value) && !contains(name, "FILE") &&
         !contains(name, "PLUGIN") && !contains(name, "=");
}

void replay_processes(std::vector<GpuProcess>& seen, const std::vector<GpuProcess>& described) {
  for (GpuProcess& process : seen) {
    const auto found = std::ranges::find(described, process.pid, &GpuProcess::pid);
    if (found != described.end()) process = *found;
  }
}

void replay_gpu(Gpu& gpu, const Gpu& described) {
  gpu.health.pcie_slot_width = described.health.pcie_slot_width;
  replay_processes(gpu.processes, described.processes);
  for (size_t i = 0; i < std::min(gpu.mig_slices.size(), described.mig_slices.size()); ++i) {
    replay_processes(gpu.mig_slices[i].processes, described.mig_slices[i].processes);
  }
}

/// NCCL's settings and the profiler belong to the user, so those of this shell count too.
Host replay_facts(const Host& real, Host described) {
  std::set<std::string_view> names;
  for (const NcclSetting& setting : real.nccl_settings) names.insert(setting.name);
  std::vector<NcclSetting>& settings = described.nccl_settings;
  std::erase_if(settings, [&](const NcclSetting& setting) { return names.contains(setting.name); });
  settings.insert(settings.end(), real.nccl_settings.begin(), real.nccl_settings.end());
  if (known(described.nsys) == nullptr) described.nsys = real.nsys;
  return described;
}

}  // namespace

Environment simulation_environment(const std::string& name_or_file, Environment env) {
  const std::string machine = locate(name_or_file);
  try {
    // Inside a simulated job, the mask is the rank's own or has been unset on purpose.
    const bool nested = env.contains("GPULAUNCH_DRIVER_DIR");
    for (const auto& [name, value] : read_machine_file(machine).environment) {
      if (!nested && is_replayed(name, value)) env.emplace(name, value);
    }
  } catch (const Failure& failure) {
    throw Refusal(Finding{
        .id = "machine-file-invalid",
        .summary = fmt::format("{}: {}", name_or_file, failure.what()),
        .fix = "correct the file; `gpulaunch snapshot --simulate pcie-4` prints a valid one"});
  }
  const std::string folder = private_path("simulator");
  env["GPULAUNCH_SIMULATE"] = machine;
  env["GPULAUNCH_DRIVER_DIR"] = folder;
  env["LD_LIBRARY_PATH"] = with_folder_first(env["LD_LIBRARY_PATH"], folder);
  return env;
}

void replay_host(Machine& machine, const Environment& env) {
  const std::string name = lookup(env, "GPULAUNCH_SIMULATE").value_or("");
  if (name.empty()) return;
  const MachineFile written = read_machine_file(name);
  const MachineFile completed = with_defaults(written, machine.hostname);
  const Machine& described = completed.machine;
  machine.simulated = true;
  machine.nccl = completed.nccl;
  machine.hostname = described.hostname;
  machine.host = replay_facts(machine.host, described.host);
  if (machine.nvml_fault) machine.driver = written.machine.driver;
  for (size_t i = 0; i < std::min(machine.gpus.size(), described.gpus.size()); ++i) {
    Gpu& gpu = machine.gpus[i];
    // A file that is silent on a GPU's node leaves it to an exported topology that has the GPU.
    const bool exported = env.contains("HWLOC_XMLFILE") && known(gpu.numa_node) != nullptr &&
                          known(written.machine.gpus[i].numa_node) == nullptr;
    if (!exported) gpu.numa_node = described.gpus[i].numa_node;
    replay_gpu(gpu, described.gpus[i]);
  }

  // A file that is silent on CPUs gets this computer's, if they have the NUMA nodes that it needs.
  const bool silent = written.machine.cores.empty() && written.machine.allowed_cpus.empty();
  if (silent && std::ranges::includes(numa_nodes(machine), numa_nodes(described))) return;
  machine.cores = described.cores;
  machine.allowed_cpus = described.allowed_cpus;
}

}  // namespace gpulaunch
