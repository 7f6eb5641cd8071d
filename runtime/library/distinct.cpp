#include "gpulaunch/distinct.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>

#include "runtime/wire/message.hpp"

namespace gpulaunch {
namespace {

struct Holder {
  std::string host;
  std::string nccl_host;
  HeldGpu gpu;
};

std::string own_host_name() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::string list_ranks(const std::vector<int>& ranks) {
  constexpr size_t most_shown = 8;
  std::string text = ranks.size() == 1 ? "rank " : "ranks ";
  for (size_t i = 0; i < std::min(ranks.size(), most_shown); ++i) {
    if (i > 0) text += i + 1 == ranks.size() ? " and " : ", ";
    text += std::to_string(ranks[i]);
  }
  if (ranks.size() > most_shown) {
    text += " and " + std::to_string(ranks.size() - most_shown) + " more";
  }
  return text;
}

std::vector<Holder> gather_holders(World& world, const HeldGpu& held) {
  const std::string host = own_host_name();
  const char* nccl_host = std::getenv("NCCL_HOSTID");  // NOLINT(concurrency-mt-unsafe)
  // cudart may give a MIG slice its card's UUID, so the launcher's is the better name.
  const std::string& uuid = world.gpu_uuid().starts_with("MIG-") ? world.gpu_uuid() : held.uuid;
  const wire::Message own{host, nccl_host == nullptr ? host : nccl_host, uuid, held.pci};

  std::vector<Holder> holders;
  for (const std::string& packed : world.all_gather(wire::pack(own))) {
    const wire::Message fields = wire::unpack(packed);
    holders.push_back({wire::text_at(fields, 0),
                       wire::text_at(fields, 1),
                       {wire::text_at(fields, 2), wire::text_at(fields, 3)}});
  }
  return holders;
}

std::string describe_sharing(const std::vector<int>& ranks, const Holder& holder) {
  const std::string name = holder.gpu.uuid.empty() ? "the GPU" : holder.gpu.uuid;
  return "\n  " + list_ranks(ranks) + " hold " + name + " at " + holder.gpu.pci + " on " +
         holder.host;
}

std::string describe_stray(const World& world, const HeldGpu& held) {
  if (!world.gpu_uuid().starts_with("GPU-") || held.uuid.empty() || held.uuid == world.gpu_uuid()) {
    return "";
  }
  return "gpulaunch gave " + world.gpu_uuid() + ", but CUDA gives " + held.uuid +
         ": the program or its wrapper has changed CUDA_VISIBLE_DEVICES";
}

}  // namespace

std::string spell_gpu_uuid(std::string_view bytes) {
  if (bytes.find_first_not_of('\0') == std::string_view::npos) return "";
  constexpr std::string_view digits = "0123456789abcdef";
  std::string text = "GPU";
  for (size_t i = 0; i < bytes.size(); ++i) {
    if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    const auto byte = static_cast<unsigned char>(bytes[i]);
    text += {digits[byte >> 4U], digits[byte & 15U]};
  }
  return text;
}

void require_distinct_gpus(World& world, const HeldGpu& held) {
  std::vector<Holder> holders;
  try {
    holders = gather_holders(world, held);
  } catch (const wire::Malformed&) {
    throw Error("cannot compare the ranks' GPUs: not every rank called require_distinct_gpus");
  }
  std::map<std::pair<std::string, std::string>, std::vector<int>> ranks_by_gpu;
  for (int rank = 0; const Holder& holder : holders) {
    const std::string& name = holder.gpu.uuid.empty() ? holder.gpu.pci : holder.gpu.uuid;
    ranks_by_gpu[{holder.nccl_host, name}].push_back(rank++);
  }
  std::string shared;
  for (const auto& [gpu, ranks] : ranks_by_gpu) {
    if (ranks.size() > 1) shared += describe_sharing(ranks, holders[static_cast<size_t>(ranks[0])]);
  }
  if (!shared.empty()) {
    throw DuplicateGpu("each rank needs a GPU of its own, but" + shared +
                       "\n  fix: start no more ranks on a node than it has GPUs, and let "
                       "gpulaunch alone set CUDA_VISIBLE_DEVICES; or share them with "
                       "gpulaunch --oversubscribe");
  }
  require_no_problem(world, describe_stray(world, held));
}

void require_no_problem(World& world, std::string_view problem) {
  std::map<std::string, std::vector<int>> ranks_by_problem;
  for (int rank = 0; const std::string& each : world.all_gather(problem)) {
    if (!each.empty()) ranks_by_problem[each].push_back(rank);
    ++rank;
  }
  std::string message;
  for (const auto& [text, ranks] : ranks_by_problem) {
    message += (message.empty() ? "" : "\n") + list_ranks(ranks) + ": " + text;
  }
  if (!message.empty()) throw Error(message);
}

}  // namespace gpulaunch
