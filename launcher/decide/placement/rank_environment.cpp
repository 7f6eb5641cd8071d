#include <fmt/core.h>

#include <algorithm>

#include "launcher/decide/placement/place.hpp"
#include "launcher/decide/placement/wrapped_line.hpp"
#include "launcher/model/words.hpp"
#include "runtime/base/text.hpp"
#include "runtime/machine/mask.hpp"

namespace gpulaunch {
namespace {

Environment torchrun_variables(const Plan& plan, const RankPlan& rank, const JobIdentity& job) {
  using std::to_string;
  Environment env{
      {"RANK", to_string(rank.rank)},
      {"WORLD_SIZE", to_string(plan.world_size)},
      // The GPU's ordinal, because programs pass it to cudaSetDevice.
      {"LOCAL_RANK",
       to_string(rank.gpus.empty() ? rank.local_rank : static_cast<int>(rank.device))},
      {"LOCAL_WORLD_SIZE", to_string(plan.local_world_size)},
      {"GROUP_RANK", to_string(job.node_rank)},
      {"GROUP_WORLD_SIZE", to_string(job.nodes)},
      {"ROLE_NAME", job.role},
      {"ROLE_RANK", to_string(rank.rank)},
      {"ROLE_WORLD_SIZE", to_string(plan.world_size)},
      {"MASTER_ADDR", job.master_addr},
      {"TORCHELASTIC_RUN_ID", job.run_id},
      {"TORCHELASTIC_RESTART_COUNT", to_string(job.restart_count)},
      {"TORCHELASTIC_MAX_RESTARTS", to_string(job.max_restarts)},
      // Rank 0 hosts PyTorch's store, since no agent of torchrun is there to do it.
      {"TORCHELASTIC_USE_AGENT_STORE", "False"},
  };
  if (job.master_port != 0) env["MASTER_PORT"] = to_string(job.master_port);
  return env;
}

Environment gpu_variables(const Plan& plan, const RankPlan& rank) {
  Environment env = mask_environment(rank.visible, plan.mask_format);
  if (rank.gpus.empty()) return env;

  std::vector<std::string> uuids;
  std::vector<std::string> ordinals;
  for (const Device& gpu : rank.gpus) {
    uuids.push_back(gpu.uuid);
    const auto place = std::ranges::find(rank.visible, gpu);
    ordinals.push_back(std::to_string(place - rank.visible.begin()));
  }
  env["GPULAUNCH_GPU_UUID"] = join(uuids, ",");
  env["GPULAUNCH_DEVICE"] = ordinals.front();
  env["NCCL_TESTS_DEVICE"] = ordinals.front();
  env["JAX_LOCAL_DEVICE_IDS"] = join(ordinals, ",");
  // NCCL refuses two ranks on one GPU of one host, so each slot poses as a host of its own.
  if (plan.shares_gpus) env["NCCL_HOSTID"] = fmt::format("{}-slot{}", rank.host, rank.slot);
  return env;
}

}  // namespace

Environment mask_environment(const std::vector<Device>& visible, MaskFormat format) {
  std::vector<std::string> entries;
  // A MIG slice has no number, and the driver stops reading where numbers and UUIDs meet.
  const bool numbered =
      format == MaskFormat::index && std::ranges::none_of(visible, &Device::is_slice);
  for (const Device& gpu : visible) {
    entries.push_back(numbered ? std::to_string(static_cast<unsigned>(gpu.index)) : gpu.uuid);
  }
  Environment env{{std::string(mask_variable), join(entries, ",")}};
  if (format == MaskFormat::index && !visible.empty()) env["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID";
  return env;
}

void add_rank_environments(Plan& plan, const JobIdentity& job, const Environment& inherited) {
  plan.world_size = job.world_size > 0 ? job.world_size : plan.local_world_size;
  int number = job.first_rank;
  for (RankPlan& rank : plan.ranks) {
    rank.rank = number++;
    rank.env = overlay(torchrun_variables(plan, rank, job), gpu_variables(plan, rank));
    rank.env["GPULAUNCH_RANK"] = std::to_string(rank.rank);
    rank.env["GPULAUNCH_WORLD_SIZE"] = std::to_string(plan.world_size);
    rank.env["GPULAUNCH_LOCAL_RANK"] = std::to_string(rank.local_rank);
    // A user's own setting overrides these.
    Environment defaults{{"OMP_NUM_THREADS", std::to_string(rank.threads)},
                         {"TORCH_NCCL_ASYNC_ERROR_HANDLING", "1"}};
    if (plan.shares_gpus && job.nodes == 1) defaults["NCCL_SOCKET_IFNAME"] = "lo";
    for (const auto& [name, value] : defaults) {
      if (lookup(inherited, name).value_or("").empty()) rank.env[name] = value;
    }
  }
  if (plan.wrapped && !plan.ranks.empty())
    plan.process = launcher_process(plan, *plan.wrapped, job, inherited);
}

Environment jax_variables(const ProgramFacts& program, const Plan& plan,
                          const Environment& rank_variables, const std::string& hook_folder) {
  const auto port = lookup(rank_variables, "MASTER_PORT");
  if (!port) return {};
  const std::string host = lookup(rank_variables, "MASTER_ADDR").value_or("");
  Environment added{
      {"JAX_COORDINATOR_ADDRESS", (contains(host, ":") ? '[' + host + ']' : host) + ':' + *port}};
  if (host == "127.0.0.1") added["JAX_COORDINATOR_BIND_ADDRESS"] = host + ':' + *port;
  // Each process would take three quarters of the GPU's memory at its start.
  if (plan.shares_gpus) added["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false";
  if (program.env.contains("JAX_COORDINATOR_ADDRESS")) added.erase("JAX_COORDINATOR_BIND_ADDRESS");
  std::erase_if(added, [&](const auto& variable) { return program.env.contains(variable.first); });

  added["PYTHONPATH"] =
      with_folder_first(lookup(program.env, "PYTHONPATH").value_or(""), hook_folder);
  return added;
}

}  // namespace gpulaunch
