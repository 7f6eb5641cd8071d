#pragma once

// One format is snapshot's output, diff's input, --simulate's input and the tests' fixture.
// docs/simulator.md is its reference.

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/environment.hpp"
#include "runtime/machine/deep_result.hpp"
#include "runtime/machine/machine.hpp"

namespace gpulaunch {

enum class TimeSpent { waiting, user, system };

/// The deep check's tests, as a fault names them.
inline constexpr std::string_view simulated_kernels = "memory integer fp32 fp64 tensor";

/// Something that goes wrong in one driver call.
struct Fault {
  std::string call;  // Without its _v2: "cuInit", "ncclAllReduce", "dlopen libcuda.so.1".

  // When. Every condition that is given must hold.
  std::optional<int> gpu;   // By nvidia-smi's number: the call concerns this GPU.
  std::optional<int> peer;  // The communicator has this GPU too.
  std::optional<int> rank;  // The caller's GPULAUNCH_RANK.
  int min_ranks = 0;        // The communicator has at least so many.
  int after_calls = 0;      // So many such calls of each process go well first.
  std::string unless;       // "NCCL_P2P_DISABLE=1": the setting that cures it.
  std::string kernel;       // cuLaunchKernel is for this one of simulated_kernels.

  // What.
  int error = 0;
  std::string message;  // What dlerror or ncclGetLastError says.
  double delay_s = 0;
  TimeSpent spent = TimeSpent::waiting;
  bool hang = false;
  bool crash = false;
  bool missing = false;     // The library lacks this symbol; `call` is then its exact name.
  bool wrong_data = false;  // One element of the call's result is off.
  std::optional<double> bandwidth_gbs;  // The most that a link or a GPU's memory gives.
  std::optional<int> xid;               // Delivered once by nvmlEventSetWait.
};

/// How long one step of starting CUDA took.
struct StartupTime {
  std::string phase;
  std::optional<int> gpu;
  double wall_s = 0;
  double user_s = 0;
  double system_s = 0;
};

struct MachineFile {
  Machine machine;
  std::vector<int> cuda_order;  // nvidia-smi's numbers in CUDA's order, fastest first.
  Reading<std::string> nccl;    // "2.28.3"
  Environment environment;      // The CUDA and NCCL variables.
  std::vector<StartupTime> startup;
  std::vector<DeepResult> deep;
  std::vector<Fault> faults;
  bool p2p = true;  // For the pairs of GPUs whose link does not say.
  /// What CUDA takes CUDA_VISIBLE_DEVICES to be, whatever it is, as with a library that picks GPUs.
  std::optional<std::string> forced_mask;
  int pid_offset = 0;      // Added to the pids that NVML lists, as in a pid namespace.
  int tensor_percent = 0;  // What GPM reads on a GPU that has a context.
};

std::span<const std::string_view> enum_names(TimeSpent spent);
void describe(Fields& field, Fault& fault);
void describe(Fields& field, StartupTime& time);
void describe(Fields& field, MachineFile& file);

inline constexpr size_t max_machine_file_bytes = 4 << 20;
inline constexpr size_t max_machine_gpus = 64;

/// What the text says and no more. Throws Failure, naming the place.
MachineFile parse_machine_file(std::string_view text);
/// Likewise, of a built-in machine or a path. The message does not repeat the name.
MachineFile read_machine_file(const std::string& name_or_path);

/// Fills in all that the file leaves out with the values of a healthy, idle machine. A machine
/// with no name takes `hostname`, and UUIDs follow from the name: one file can play many nodes.
MachineFile with_defaults(MachineFile file, const std::string& hostname);
/// read_machine_file, then with_defaults on this host: the machine that the simulator plays.
MachineFile load_machine_file(const std::string& name_or_path);

std::vector<std::string> built_in_machine_names();
std::optional<MachineFile> built_in_machine(std::string_view name);

/// What a fault's `call` is matched by: "cuMemcpyHtoD", of "cuMemcpyHtoDAsync_v2".
std::string_view plain_call_name(std::string_view call);

/// {9, 0} of "9.0" and {2, 28, 3} of "2.28.3". Empty if it is no such text.
std::vector<int> version_numbers(std::string_view text);

}  // namespace gpulaunch
