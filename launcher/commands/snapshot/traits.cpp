#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "launcher/commands/snapshot/compare.hpp"
#include "runtime/base/text.hpp"
#include "runtime/json/codec.hpp"

namespace gpulaunch {
namespace {

using Traits = std::map<std::string, std::string>;

// These always differ, or are summed up by a function below.
bool is_left_out(const std::string& place) {
  return is_one_of(
      place,
      "gpus.index gpus.uuid gpus.pci gpus.minor gpus.free_mib gpus.processes gpus.links "
      "gpus.mig_slices gpus.health.temperature_c gpus.health.utilization_percent "
      "gpus.health.rows_corrected gpus.health.rows_uncorrected "
      "gpus.health.ecc_corrected gpus.health.pcie_generation gpus.health.slowdowns "
      "gpus.processes_error gpus.memory_numa_node gpus.health.nvlinks_to_switches "
      "host.shm_free_mib host.interfaces host.hostname_addresses host.kernel_command_line "
      "host.nccl_settings host.rdma_ports host.device_nodes host.libraries host.modules "
      "environment.NCCL_HOSTID environment.NCCL_COMM_ID environment.NCCL_RAS_ADDR");
}

std::string list_of(const std::vector<std::string>& items) {
  return items.empty() ? "none" : join(items, ", ");
}

void flatten(const Json& json, const std::string& place, Traits& traits) {
  if (json.is_null() || is_left_out(place) || json.find("unknown") != nullptr) return;
  if (const auto* object = json.as<Json::Object>()) {
    for (const auto& [key, member] : *object) flatten(member, place + '.' + key, traits);
  } else {
    const auto* text = json.as<std::string>();
    traits[place] = text != nullptr ? *text : json.compact();
  }
}

/// "2 x a, 1 x b"
std::string tally(const std::vector<std::string>& items) {
  std::map<std::string, int> counts;
  for (const std::string& item : items) ++counts[item];
  std::vector<std::string> parts;
  for (const auto& [item, count] : counts) parts.push_back(fmt::format("{} x {}", count, item));
  return list_of(parts);
}

Traits gpu_traits(const Gpu& gpu) {
  Traits traits;
  flatten(encode(gpu), "gpus", traits);
  if (gpu.name.empty()) traits.erase("gpus.name");
  std::vector<std::string> links;
  for (const GpuLink& link : gpu.links) {
    links.push_back(fmt::format("{}{}{}", enum_names(link.kind)[static_cast<size_t>(link.kind)],
                                link.nvlinks > 0 ? fmt::format(" ({} links)", link.nvlinks) : "",
                                link.p2p == Reading<bool>(false) ? " without P2P" : ""));
  }
  if (!links.empty()) traits["gpus.links"] = tally(links);
  std::vector<std::string> slices;
  for (const MigSlice& slice : gpu.mig_slices) slices.push_back(slice.name);
  traits["gpus.mig_slices"] = tally(slices);
  if (const auto* slowdowns = known(gpu.health.slowdowns)) {
    std::vector<std::string> names;
    for (const Slowdown slowdown : *slowdowns) {
      if (slowdown != Slowdown::power_cap)
        names.emplace_back(enum_names(slowdown)[static_cast<size_t>(slowdown)]);
    }
    traits["gpus.health.slowdowns"] = list_of(names);
  }
  // A lost GPU answers nothing, which is one difference and not twenty.
  return gpu.lost ? Traits{} : traits;
}

void add_gpus(const std::vector<Gpu>& gpus, Traits& traits) {
  std::map<std::string, std::map<std::string, std::vector<int>>> holders;
  std::vector<int> lost;
  for (const Gpu& gpu : gpus) {
    const auto number = static_cast<int>(&gpu - gpus.data());
    if (gpu.lost) lost.push_back(number);
    for (const auto& [place, value] : gpu_traits(gpu)) holders[place][value].push_back(number);
  }
  for (const auto& [place, by_value] : holders) {
    std::map<int, std::string> parts;
    for (const auto& [value, numbers] : by_value) {
      const bool all = numbers.size() == gpus.size() - lost.size();
      parts[numbers[0]] = all ? value : fmt::format("GPU {}: {}", format_ranges(numbers), value);
    }
    std::string& text = traits[place];
    for (const auto& [first, part] : parts) text += (text.empty() ? "" : "; ") + part;
  }
  traits["gpus.count"] = std::to_string(gpus.size());
  traits["gpus.lost"] = lost.empty() ? "none" : "GPU " + format_ranges(lost);
}

void add_kernel(const Host& host, Traits& traits) {
  if (const std::string* line = known(host.kernel_command_line)) {
    for (const std::string_view word : split_words(*line)) {
      const std::string name(word.substr(0, word.find('=')));
      if (is_one_of(name, "root BOOT_IMAGE resume ip")) continue;
      std::string& value = traits["host.kernel_command_line." + name];
      value.append(value.empty() ? "" : " ").append(word);
    }
  }
  if (const auto* modules = known(host.modules)) {
    for (const std::string& name : *modules) traits["host.modules." + name] = "loaded";
  }
  if (const auto* nodes = known(host.device_nodes)) {
    for (const DeviceNode& node : *nodes) {
      if (node.error == 0 && node.path.find_first_of("0123456789") != std::string::npos) continue;
      traits["host.device_nodes." + node.path] =
          node.error == 0 ? "usable" : std::generic_category().message(node.error);
    }
  }
  // Firmware keeps a few MiB more or less on each boot.
  for (const auto& [place, reading] :
       {std::pair{"host.memory_mib", &host.memory_mib}, {"host.shm_mib", &host.shm_mib}}) {
    const uint64_t* mib = known(*reading);
    if (mib != nullptr && *mib >= 4096)
      traits[place] = fmt::format("about {} GiB", (*mib + 512) / 1024);
  }
}

void add_network(const Host& host, Traits& traits) {
  std::set<std::string> interfaces;
  for (const NetworkInterface& interface : host.interfaces) {
    std::string name = interface.name;
    for (const std::string_view random : {"veth", "br-", "cali", "enx", "wlx", "tap", "lxc"}) {
      if (name.starts_with(random)) name = std::string(random) + '*';
    }
    interfaces.insert(name + (interface.running || name.ends_with('*') ? "" : " (down)"));
  }
  traits["host.interfaces"] = list_of({interfaces.begin(), interfaces.end()});
  std::vector<std::string> ports;
  std::vector<std::string> rates;
  for (const RdmaPort& port : host.rdma_ports) {
    if (port.active && port.rate)
      rates.push_back(fmt::format("{:g} Gb/s {}", *port.rate, port.link_layer.value_or("RDMA")));
    ports.push_back(fmt::format("{}:{}{}", port.device, port.port, port.active ? "" : " (down)"));
  }
  traits["host.rdma_ports"] = list_of(ports);
  if (!rates.empty()) traits["host.rdma_ports.rate"] = tally(rates);
  if (const auto* addresses = known(host.hostname_addresses)) {
    const bool loopback = std::ranges::all_of(*addresses, [](const std::string& address) {
      return address.starts_with("127.") || address == "::1";
    });
    traits["host.hostname_addresses"] = loopback ? "loopback only" : "on the network";
  }
}

void add_variables(const MachineFile& file, Traits& traits) {
  Environment variables = file.environment;
  for (const NcclSetting& setting : file.machine.host.nccl_settings)
    variables.emplace(setting.name, setting.value);
  for (const auto& [name, value] : variables) {
    const std::string place = "environment." + name;
    if (is_left_out(place)) continue;
    const bool by_uuid = value.starts_with("GPU-") || value.starts_with("MIG-");
    traits[place] = by_uuid ? count_of(split(value, ',').size(), "UUID") : value;
  }
}

std::string fault_text(const std::optional<DriverFault>& fault) {
  if (!fault) return "none";
  return fault->timed_out ? fault->call + " hangs"
                          : fmt::format("{}: {}", fault->call, fault->message);
}

}  // namespace

std::map<std::string, std::string> traits_of(const MachineFile& file) {
  const Machine& machine = file.machine;
  Traits traits;
  flatten(encode(machine.driver), "driver", traits);
  flatten(encode(machine.cuda), "cuda", traits);
  flatten(encode(file.nccl), "nccl", traits);
  flatten(encode(machine.host), "host", traits);
  traits["nvml_fault"] = fault_text(machine.nvml_fault);
  traits["health_fault"] = fault_text(machine.health_fault);
  if (machine.cuda_view) {
    traits["cuda_view.fault"] = fault_text(machine.cuda_view->fault);
    if (machine.cuda_view->version != machine.cuda)
      flatten(encode(machine.cuda_view->version), "cuda_view.version", traits);
  }
  if (!std::ranges::is_sorted(file.cuda_order))
    flatten(encode(file.cuda_order), "cuda_order", traits);
  if (!machine.cores.empty()) {
    traits["cores"] = fmt::format("{} of {}, on {}", count_of(machine.cores.size(), "core"),
                                  count_of(machine.cores[0].cpus.size(), "thread"),
                                  count_of(numa_nodes(machine).size(), "NUMA node"));
  }
  if (!machine.allowed_cpus.empty())
    traits["allowed_cpus"] = count_of(machine.allowed_cpus.size(), "CPU");
  for (const auto& [name, library] : machine.host.libraries) {
    traits["host.libraries." + name] = library.target.empty() ? library.path : library.target;
  }
  add_gpus(machine.gpus, traits);
  add_kernel(machine.host, traits);
  add_network(machine.host, traits);
  add_variables(file, traits);
  return traits;
}

}  // namespace gpulaunch
