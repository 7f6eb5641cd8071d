#include "runtime/simulator/visible_devices.hpp"

#include <algorithm>
#include <cstdlib>

#include "runtime/base/text.hpp"

namespace gpulaunch::simulator {
namespace {

template <class CardOrSlice>
VisibleDevice device_of(size_t gpu, const CardOrSlice& part) {
  const uint64_t* total = known(part.memory_mib);
  const uint64_t* free = known(part.free_mib);
  const uint64_t memory_mib = total != nullptr ? *total : 16384;
  return {gpu, part.uuid, part.name, memory_mib, free != nullptr ? *free : memory_mib};
}

// A card in MIG mode stands for its first slice.
std::optional<VisibleDevice> card_device(const Machine& machine, size_t index) {
  const Gpu& gpu = machine.gpus[index];
  if (gpu.lost || (gpu.mig_enabled && gpu.mig_slices.empty())) return std::nullopt;
  return gpu.mig_enabled ? device_of(index, gpu.mig_slices.front()) : device_of(index, gpu);
}

bool is_uuid(std::string_view entry) {
  return entry.starts_with("GPU-") || entry.starts_with("MIG-");
}

std::string hex_digits(std::string_view uuid) {
  std::string digits = to_lower(uuid.substr(uuid.starts_with("MIG-GPU-") ? 8 : 4));
  std::erase(digits, '-');
  return digits.substr(0, std::min<size_t>(digits.find_first_not_of("0123456789abcdef"), 32));
}

std::optional<VisibleDevice> by_uuid(const Machine& machine, std::string_view entry) {
  const std::string digits = hex_digits(entry);
  if (digits.empty()) return std::nullopt;
  std::vector<std::optional<VisibleDevice>> matches;
  for (size_t i = 0; i < machine.gpus.size(); ++i) {
    const Gpu& gpu = machine.gpus[i];
    if (hex_digits(gpu.uuid).starts_with(digits)) matches.push_back(card_device(machine, i));
    for (const MigSlice& slice : gpu.mig_slices) {
      if (slice.uuid == entry) return device_of(i, slice);
      if (!slice.uuid.starts_with("MIG-GPU-") && hex_digits(slice.uuid).starts_with(digits)) {
        matches.emplace_back(device_of(i, slice));
      }
    }
  }
  return matches.size() == 1 ? matches.front() : std::nullopt;
}

std::optional<VisibleDevice> by_number(const Machine& machine, const std::vector<int>& order,
                                       const std::string& entry) {
  char* end = nullptr;
  const auto number = static_cast<uint32_t>(std::strtoull(entry.c_str(), &end, 10));
  if (end == entry.c_str() || number >= order.size()) return std::nullopt;
  return card_device(machine, static_cast<size_t>(order[number]));
}

}  // namespace

Visibility visible_devices(const MachineFile& file, const Environment& env) {
  const Machine& machine = file.machine;
  std::vector<int> order = file.cuda_order;
  if (lookup(env, "CUDA_DEVICE_ORDER") == "PCI_BUS_ID") std::ranges::sort(order);

  std::vector<VisibleDevice> devices;
  if (const auto mask = file.forced_mask ? file.forced_mask : lookup(env, "CUDA_VISIBLE_DEVICES")) {
    for (const std::string_view entry : split(*mask, ',')) {
      if (is_uuid(entry) != is_uuid(*mask)) break;
      const auto device =
          is_uuid(entry) ? by_uuid(machine, entry) : by_number(machine, order, std::string(entry));
      if (!device) break;
      if (std::ranges::count(devices, device->uuid, &VisibleDevice::uuid) > 0) {
        return {cuda::Result::invalid_device, {}};
      }
      devices.push_back(*device);
    }
  } else {
    for (const int index : order) {
      if (auto device = card_device(machine, static_cast<size_t>(index)))
        devices.push_back(*device);
    }
  }
  // A process that can see a MIG slice sees that one device and no other.
  const auto slice = std::ranges::find_if(
      devices, [](const VisibleDevice& device) { return device.uuid.starts_with("MIG-"); });
  if (slice != devices.end()) return {cuda::Result::success, {*slice}};
  return {devices.empty() ? cuda::Result::no_device : cuda::Result::success, devices};
}

}  // namespace gpulaunch::simulator
