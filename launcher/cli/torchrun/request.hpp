#pragma once

#include <optional>
#include <string>

#include "launcher/cli/options.hpp"
#include "launcher/commands/torchrun_workers.hpp"

namespace gpulaunch {

/// What --nproc-per-node counts.
enum class WorkerCount { number, gpus, cpus, gpus_or_cpus };

/// Those of torchrun's options that have no direct twin in a JobRequest.
struct TorchrunRequest {
  WorkerCount counted = WorkerCount::number;
  std::optional<int> workers;
  std::optional<int> node_rank;
  bool is_c10d = false;  // Else the rendezvous is static.
  std::string endpoint;
  std::string rendezvous_settings;
  std::optional<std::string> master_addr;
  std::optional<int> master_port;
  std::optional<std::string> local_addr;
  bool standalone = false;
  bool module = false;
  bool no_python = false;
  bool run_path = false;
  bool virtual_local_rank = false;
  bool passes_local_rank = false;
  std::optional<std::string> completion_shell;
  WorkerLogs logs;
};

/// torchrun's options, each with its PET_ variable. `options` must have no others yet.
void add_torchrun_options(Options& options, TorchrunRequest& torchrun, JobRequest& job);

/// torchrun also takes underscores, and any beginning of a name that fits only one of its options.
ParsedWords parse_torchrun_words(const Options& options, Words words);

/// Sets where the job's nodes meet, and where PyTorch's store is.
void translate_rendezvous(const TorchrunRequest& torchrun, const Environment& env, JobRequest& job);

/// Refuses something of torchrun's by name, as bad usage.
[[noreturn]] void reject_unsupported(const std::string& what, std::string instead);

}  // namespace gpulaunch
