#pragma once

// gpulaunch-probe prints one message a line, as JSON, as soon as it knows it. What it had learnt
// before a hang or a crash is then not lost, and its last `call` says where it was.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "runtime/machine/machine.hpp"

namespace gpulaunch {

struct ProbeMessage {
  std::optional<std::string> call;  // The driver call that is about to be made.
  std::optional<DriverFault> fault;
  std::optional<std::string> driver;
  std::optional<std::string> cuda;
  std::optional<std::vector<Gpu>> gpus;  // Sent again once their health is known.
  /// What CUDA sees, by ordinal: a bare UUID, or a PCI address where CUDA is too old for that.
  std::optional<std::vector<std::string>> devices;
  std::optional<SystemLibrary> library;
  std::optional<std::vector<Core>> cores;
  std::optional<CpuSet> allowed_cpus;
  std::optional<Host> host;
  std::optional<bool> finished;  // No driver call is in progress any more.
  /// Wall, user and system seconds. send_message adds them to a `call` and to `finished`.
  std::optional<std::vector<double>> clocks;
  std::vector<CallTime> call_times;  // merge_messages works them out.
};

void describe(Fields& field, ProbeMessage& message);

/// Safe from several threads.
void send_message(int fd, const ProbeMessage& message);
/// All the whole messages in `output` as one, the later winning.
ProbeMessage merge_messages(std::string_view output);

}  // namespace gpulaunch
