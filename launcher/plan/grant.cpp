#include "launcher/plan/grant.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "launcher/plan/mask_advice.hpp"
#include "runtime/base/text.hpp"
#include "runtime/machine/mask.hpp"

namespace gpulaunch {
namespace {

std::vector<Device> devices_named(const std::vector<std::string>& uuids, const Machine& machine) {
  const std::vector<Device> all = all_devices(machine);
  std::vector<Device> devices;
  for (const std::string& uuid : uuids) {
    auto found = std::find(all.begin(), all.end(), Device{uuid});
    // Before CUDA 11.4, a slice answers with the UUID of its card.
    if (found == all.end()) {
      found = std::find_if(all.begin(), all.end(), [&](const Device& device) {
        return card_of(machine, device)->uuid == uuid;
      });
    }
    if (found != all.end()) devices.push_back(*found);
  }
  return devices;
}

Finding no_gpus(const Machine& machine) {
  Finding finding{
      .id = "no-gpus", .summary = "the NVIDIA driver lists no GPUs", .fix = advice_without_gpus()};
  if (const auto& fault = machine.nvml_fault) {
    finding.summary = "no GPU can be found, since the NVIDIA driver does not answer";
    finding.evidence = {fmt::format("{}: {}", fault->call, fault->message)};
  } else if (machine.host.container) {
    finding.evidence = {"this is a container: it needs docker's --gpus all, or apptainer's --nv"};
  }
  return finding;
}

Finding unsettled(const std::string& mask, const DriverFault& fault) {
  return {.id = "mask-unsettled",
          .summary = fmt::format("only CUDA can say which GPUs {} means, and it does not start",
                                 show_mask(mask)),
          .evidence = {fmt::format("{}: {}", fault.call, fault.message)},
          .fix = "set the mask to UUIDs, which `gpulaunch gpus` lists"};
}

Finding other_order(const std::string& mask, const std::vector<Device>& meant_by_cuda,
                    const std::vector<Device>& by_address) {
  Finding finding{
      .id = "mask-order",
      .severity = Severity::warning,
      .summary = fmt::format("{} means other GPUs to CUDA than to nvidia-smi", show_mask(mask)),
      .fix = "export CUDA_DEVICE_ORDER=PCI_BUS_ID, if nvidia-smi's numbers were meant"};
  for (size_t i = 0; i < std::min(meant_by_cuda.size(), by_address.size()); ++i) {
    finding.evidence.push_back(fmt::format(
        "CUDA's {0} is nvidia-smi's {1} ({2}), which is used; nvidia-smi's {0} is the {3}",
        static_cast<unsigned>(by_address[i].index), static_cast<unsigned>(meant_by_cuda[i].index),
        meant_by_cuda[i].name, by_address[i].name));
  }
  return finding;
}

void apply_mask(Grant& grant, const Machine& machine, const Environment& env) {
  const std::string& mask = *grant.mask;
  const MaskReading reading = read_mask(mask, machine.gpus);
  const std::vector<Device> parsed = devices_named(reading.uuids, machine);
  grant.devices = parsed;

  if (machine.cuda_view && mask_needs_cuda(machine.gpus, env)) {
    grant.devices = devices_named(machine.cuda_view->uuids, machine);
    if (machine.cuda_view->fault && !parsed.empty()) {
      grant.findings.push_back(unsettled(mask, *machine.cuda_view->fault));
      return;
    }
  }
  grant.slip = diagnose_mask(mask, reading, grant.devices, machine, env);
  const bool same =
      std::is_permutation(parsed.begin(), parsed.end(), grant.devices.begin(), grant.devices.end());
  if (!grant.slip && reading.numbered && !same) {
    grant.findings.push_back(other_order(mask, grant.devices, parsed));
  }
}

std::optional<UnusableGpu> why_unusable(const Device& device, const Gpu& card) {
  if (card.lost) return UnusableGpu{device, "is lost: " + *card.lost};
  if (card.mig_enabled && card.mig_slices.empty()) {
    return UnusableGpu{device, "is in MIG mode, but has no slices",
                       "root makes slices with nvidia-smi mig -cgi PROFILE -C"};
  }
  const ComputeMode* mode = known(card.compute_mode);
  if (mode == nullptr || *mode != ComputeMode::prohibited) return std::nullopt;
  return UnusableGpu{device, "has compute mode Prohibited",
                     "root allows compute with nvidia-smi -c DEFAULT"};
}

}  // namespace

std::string UnusableGpu::text() const { return name_device(device) + ' ' + reason; }

Grant read_grant(const Machine& machine, const Environment& env) {
  Grant grant{.mask = lookup(env, mask_variable)};
  if (grant.mask && grants_nothing(*grant.mask)) {
    grant.findings.push_back(no_gpu_granted(*grant.mask, env));
  } else if (machine.gpus.empty()) {
    grant.findings.push_back(no_gpus(machine));
  } else if (grant.mask) {
    apply_mask(grant, machine, env);
  } else {
    grant.devices = all_devices(machine);
  }
  for (const Device& device : all_devices(machine)) {
    if (std::count(grant.devices.begin(), grant.devices.end(), device) == 0) {
      grant.hidden.push_back(device);
    } else if (auto unusable = why_unusable(device, *card_of(machine, device))) {
      grant.unusable.push_back(std::move(*unusable));
    }
  }
  return grant;
}

std::vector<Device> all_devices(const Machine& machine) {
  std::vector<Device> devices;
  for (const Gpu& gpu : machine.gpus) {
    if (gpu.mig_slices.empty()) devices.push_back({gpu.uuid, gpu.index, gpu.pci, gpu.name});
    for (const MigSlice& slice : gpu.mig_slices) {
      devices.push_back({slice.uuid, gpu.index, gpu.pci, slice.name});
    }
  }
  return devices;
}

const Gpu* card_of(const Machine& machine, const Device& device) {
  for (const Gpu& gpu : machine.gpus) {
    if (gpu.index == device.index && gpu.pci == device.pci) return &gpu;
  }
  return nullptr;
}

int numa_node_of(const Machine& machine, const Device& device) {
  const Gpu* card = card_of(machine, device);
  const int* node = card != nullptr ? known(card->numa_node) : nullptr;
  return node != nullptr ? *node : -1;
}

std::vector<std::string> list_devices(const std::vector<Device>& devices) {
  size_t width = 0;
  for (const Device& device : devices) width = std::max(width, device.name.size());
  std::vector<std::string> lines;
  lines.reserve(devices.size());
  for (const Device& device : devices) {
    lines.push_back(fmt::format("GPU {}  {:{}}  {}", static_cast<unsigned>(device.index),
                                device.name, width, short_uuid(device.uuid)));
  }
  return lines;
}

}  // namespace gpulaunch
