#include "runtime/verifier/identity.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "runtime/base/environment.hpp"
#include "runtime/base/text.hpp"
#include "runtime/verifier/calls.hpp"

namespace gpulaunch::verifier {
namespace {

PlannedGpu ask_cuda(const cuda::Api& cuda, int ordinal, bool is_slice) {
  cuda::Device device = 0;
  call(cuda, cuda.device, &device, ordinal);
  std::array<char, 32> pci{};
  call(cuda, cuda.pci_bus_id, pci.data(), static_cast<int>(pci.size()) - 1, device);
  PlannedGpu gpu{.pci = to_lower(pci.data())};

  // For a MIG slice the older call gives the card's UUID, which would pass for a wrong GPU.
  if (cuda.uuid_v2 || (cuda.uuid_v1 && !is_slice)) {
    cuda::Uuid uuid{};
    call(cuda, cuda.uuid_v2 ? cuda.uuid_v2 : cuda.uuid_v1, &uuid, device);
    gpu.uuid = (is_slice ? "MIG-" : "GPU-") + cuda::format_uuid(uuid);
  }
  return gpu;
}

bool is_same(const PlannedGpu& seen, const PlannedGpu& planned) {
  if (seen.uuid.empty()) return seen.pci == to_lower(planned.pci);
  return seen.uuid == planned.uuid;
}

std::string name_of(const Identity& identity, const PlannedGpu& gpu) {
  return gpu.uuid.empty() ? identity.host + " " + gpu.pci : gpu.uuid;
}

}  // namespace

Identity identify(const cuda::Api& cuda, const Task& task) {
  Identity identity{.rank = task.rank,
                    .host = task.host,
                    .nccl_host_id = own_variable("NCCL_HOSTID").value_or("")};
  const PlannedGpu& first = task.gpus.at(0);
  const bool is_slice = first.uuid.starts_with("MIG-");
  identity.gpus.push_back(ask_cuda(cuda, task.ordinal, is_slice));
  identity.as_planned = is_same(identity.gpus.front(), first);
  if (task.gpus.size() == 1) return identity;

  // Only the first GPU has a promised ordinal. The others need just be visible.
  int count = 0;
  call(cuda, cuda.device_count, &count);
  std::vector<PlannedGpu> visible;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    visible.push_back(ask_cuda(cuda, ordinal, is_slice));
  }
  for (const PlannedGpu& planned : std::span(task.gpus).subspan(1)) {
    const auto found = std::find_if(visible.begin(), visible.end(),
                                    [&](const PlannedGpu& seen) { return is_same(seen, planned); });
    if (found != visible.end()) identity.gpus.push_back(*found);
  }
  identity.as_planned = identity.as_planned && identity.gpus.size() == task.gpus.size();
  return identity;
}

std::vector<SharedGpu> find_duplicates(std::span<const Identity> identities) {
  std::map<std::pair<std::string, std::string>, std::vector<int>> holders;
  for (const Identity& identity : identities) {
    for (const PlannedGpu& gpu : identity.gpus) {
      std::vector<int>& ranks = holders[{name_of(identity, gpu), identity.nccl_host_id}];
      if (ranks.empty() || ranks.back() != identity.rank) ranks.push_back(identity.rank);
    }
  }
  std::vector<SharedGpu> shared;
  for (const auto& [key, ranks] : holders) {
    if (ranks.size() > 1) shared.push_back({key.first, ranks});
  }
  return shared;
}

int count_distinct_gpus(std::span<const Identity> identities) {
  std::set<std::string> names;
  for (const Identity& identity : identities) {
    for (const PlannedGpu& gpu : identity.gpus) names.insert(name_of(identity, gpu));
  }
  return static_cast<int>(names.size());
}

}  // namespace gpulaunch::verifier
