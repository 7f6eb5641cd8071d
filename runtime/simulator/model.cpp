#include "runtime/simulator/model.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <cstdio>
#include <forward_list>
#include <mutex>
#include <tuple>

#include "runtime/base/environment.hpp"
#include "runtime/base/error.hpp"

namespace gpulaunch::simulator {
namespace {

void replay(const std::optional<DriverFault>& recorded, std::vector<Fault>& faults) {
  if (!recorded) return;
  Fault fault{.call = recorded->call, .error = recorded->code, .message = recorded->message};
  fault.hang = recorded->timed_out;
  if (!fault.hang && fault.error == 0) {
    (fault.call.starts_with("dlopen") && !recorded->crashed ? fault.missing : fault.crash) = true;
  }
  faults.push_back(std::move(fault));
}

// A start that was slow in a snapshot is slow again, in the same step and in the same way.
void replay(const std::vector<StartupTime>& times, std::vector<Fault>& faults) {
  const std::map<std::string, std::string> calls{{"library load", "dlopen libcuda.so.1"},
                                                 {"NVML", "nvmlInit"},
                                                 {"cuInit", "cuInit"},
                                                 {"NCCL load", "dlopen libnccl.so.2"},
                                                 {"context", "cuDevicePrimaryCtxRetain"},
                                                 {"first kernel", "cuModuleLoadData"},
                                                 {"ncclCommInitRank", "ncclCommInitRank"}};
  std::map<std::pair<std::string, std::optional<int>>, StartupTime> slowest;
  for (const StartupTime& time : times) {
    const auto call = calls.find(time.phase);
    if (call == calls.end() || time.wall_s < 2) continue;
    const bool per_gpu =
        time.phase == "context" || time.phase == "first kernel" || time.phase == "ncclCommInitRank";
    StartupTime& kept = slowest[{call->second, per_gpu ? time.gpu : std::nullopt}];
    if (time.wall_s > kept.wall_s) kept = time;
  }
  for (const auto& [where, time] : slowest) {
    const double user_s = std::clamp(time.user_s, 0.0, time.wall_s);
    const double system_s = std::clamp(time.system_s, 0.0, time.wall_s - user_s);
    for (const auto& [spent, seconds] : {std::pair{TimeSpent::user, user_s},
                                         {TimeSpent::system, system_s},
                                         {TimeSpent::waiting, time.wall_s - user_s - system_s}}) {
      faults.push_back(
          {.call = where.first, .gpu = where.second, .delay_s = seconds, .spent = spent});
    }
  }
}

MachineFile playable(MachineFile file) {
  const Machine& machine = file.machine;
  replay(file.startup, file.faults);
  replay(machine.nvml_fault, file.faults);
  replay(machine.health_fault, file.faults);
  if (machine.cuda_view) {
    // "No device" and "invalid device" under a mask are the mask's doing, which is worked out anew.
    const auto& fault = machine.cuda_view->fault;
    const bool masked = file.environment.contains("CUDA_VISIBLE_DEVICES");
    if (!(fault && masked && (fault->code == 100 || fault->code == 101)))
      replay(fault, file.faults);
  }
  return file;
}

MachineFile without_driver(const std::string& reason) {
  MachineFile file;
  for (const char* call : {"dlopen libnvidia-ml.so.1", "dlopen libcuda.so.1"}) {
    file.faults.push_back({.call = call, .message = reason, .missing = true});
  }
  file.faults.push_back({.call = "nvmlInit", .error = 9});
  return file;
}

}  // namespace

const MachineFile& model() {
  struct State {
    std::mutex mutex;
    std::forward_list<MachineFile> versions;
    std::tuple<ino_t, off_t, time_t, long> stamp;
  };
  static State& state = *new State;  // Never destroyed: programs call CUDA from exit handlers.

  const std::string name = variable("GPULAUNCH_SIMULATE");
  struct stat file {};
  // Every driver call comes through here, and a built-in machine has no file that could change.
  static const bool is_built_in = std::ranges::count(built_in_machine_names(), name) > 0;
  if (!is_built_in) ::stat(name.c_str(), &file);
  const decltype(state.stamp) stamp{file.st_ino, file.st_size, file.st_mtim.tv_sec,
                                    file.st_mtim.tv_nsec};
  const std::lock_guard lock(state.mutex);
  if (state.versions.empty() || stamp != state.stamp) {
    state.stamp = stamp;
    try {
      MachineFile next = playable(load_machine_file(name));
      // Handles are positions in the list of GPUs, which must therefore stay.
      if (state.versions.empty() ||
          next.machine.gpus.size() == state.versions.front().machine.gpus.size()) {
        state.versions.push_front(std::move(next));
      }
    } catch (const Failure& failure) {
      if (state.versions.empty()) {
        state.versions.push_front(
            without_driver("GPULAUNCH_SIMULATE=" + name + ": " + failure.what()));
      }
    }
  }
  return state.versions.front();
}

std::string variable(const char* name) { return own_variable(name).value_or(""); }

int cuda_version_code(const Reading<std::string>& version) {
  if (known(version) == nullptr) return 0;
  const std::vector<int> numbers = version_numbers(*known(version));
  return numbers[0] * 1000 + numbers[1] * 10;
}

void copy_text(const std::string& text, char* buffer, size_t size) {
  std::snprintf(buffer, size, "%s", text.c_str());
}

}  // namespace gpulaunch::simulator
