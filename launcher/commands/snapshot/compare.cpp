#include "launcher/commands/snapshot/compare.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <span>

#include "launcher/report/json_document.hpp"
#include "launcher/system/print.hpp"
#include "launcher/system/table.hpp"
#include "runtime/base/duration.hpp"
#include "runtime/base/files.hpp"
#include "runtime/base/text.hpp"
#include "runtime/json/codec.hpp"

namespace gpulaunch {
namespace {

struct LikelyCause {
  std::string_view prefix;
  std::string_view why;
};

// What stops a job comes first, then what slows its start, then what slows its work.
constexpr auto likely_causes = std::to_array<LikelyCause>({
    {"nvml_fault", "the driver does not start"},
    {"cuda_view.fault", "CUDA does not start"},
    {"health_fault", "the driver stopped answering"},
    {"gpus.lost", "a lost GPU can fail jobs on the others too"},
    {"gpus.count", "a GPU may have dropped off the bus"},
    {"gpus.health.remap", "faulty GPU memory"},
    {"gpus.health.retirement", "faulty GPU memory"},
    {"gpus.health.ecc", "faulty GPU memory"},
    {"gpus.health.recovery", "the driver asks for a reset"},
    {"host.device_nodes", "CUDA needs these device files"},
    {"driver", "the driver decides which CUDA runs, and how it starts"},
    {"nccl", "ranks with different NCCL versions can fail to connect"},
    {"host.libraries", "another copy of the library is loaded"},
    {"environment.", "it changes what CUDA or NCCL does"},
    {"gpus.persistence", "without persistence, each first use starts the GPU anew"},
    {"host.iommu", "address translation slows mapping memory, and can break P2P"},
    {"host.module_parameters", "a setting of the driver's kernel module"},
    {"host.kernel_command_line", "a boot parameter"},
    {"host.modules", "a kernel module that GPUs or RDMA use"},
    {"gpus.compute_mode", "it limits who may use the GPU"},
    {"gpus.mig", "MIG splits the GPU and turns P2P off"},
    {"gpus.name", "another model of GPU"},
    {"gpus.health.slowdowns", "the GPU's clocks are held down"},
    {"gpus.health.pcie", "it sets the bandwidth to the host"},
    {"gpus.health.nvlinks", "it sets the bandwidth between GPUs"},
    {"gpus.links", "it sets the bandwidth between GPUs"},
    {"gpus.health.power_limit", "a lower limit lowers the clocks under load"},
    {"gpus.vbios", "the GPU's firmware"},
    {"host.kernel", "the driver's memory management depends on the kernel"},
    {"host.shm_mib", "NCCL and data loaders use shared memory"},
    {"host.locked_memory", "RDMA needs locked memory"},
    {"host.rdma_ports", "without RDMA, NCCL uses TCP between nodes"},
    {"host.libibverbs", "without RDMA, NCCL uses TCP between nodes"},
    {"host.hostname_addresses", "other nodes cannot reach a loopback address"},
    {"host.numa_balancing", "the kernel moves pages while the job runs"},
    {"host.transparent_huge_pages", "it changes the cost of mapping memory"},
});

auto likely_cause_of(const std::string& name) {
  return std::ranges::find_if(
      likely_causes, [&](const LikelyCause& cause) { return name.starts_with(cause.prefix); });
}

std::string time_text(const StartupTime& time) {
  const auto span = [](double seconds) {
    return format_duration(from_seconds(std::clamp(seconds, 0.0, 1e6)));
  };
  return fmt::format("{}{} (user {}, system {}, waiting {})", span(time.wall_s),
                     time.gpu ? fmt::format(" on GPU {}", *time.gpu) : "", span(time.user_s),
                     span(time.system_s), span(time.wall_s - time.user_s - time.system_s));
}

// Times always differ a little. Each machine is represented by its slowest GPU.
void add_startup_times(const std::vector<MachineFile>& machines, std::vector<Difference>& found) {
  std::map<std::string, std::map<size_t, StartupTime>> slowest;
  for (size_t i = 0; i < machines.size(); ++i) {
    for (const StartupTime& time : machines[i].startup) {
      StartupTime& kept = slowest[time.phase][i];
      if (time.wall_s >= kept.wall_s) kept = time;
    }
  }
  for (const auto& [phase, by_machine] : slowest) {
    const auto [least, most] = std::ranges::minmax_element(
        by_machine, {}, [](const auto& entry) { return entry.second.wall_s; });
    if (most->second.wall_s < 2 * least->second.wall_s + 1) continue;
    Difference difference{"startup." + phase, DifferenceKind::startup_time};
    difference.values.resize(machines.size());
    for (const auto& [machine, time] : by_machine) difference.values[machine] = time_text(time);
    found.push_back(std::move(difference));
  }
}

// An entry is missing from a list that was read. Anything else that a machine lacks is only
// unknown.
bool is_surely_absent(std::string_view name, const Host& host) {
  if (name.starts_with("host.kernel_command_line."))
    return known(host.kernel_command_line) != nullptr;
  if (name.starts_with("host.modules.")) return known(host.modules) != nullptr;
  if (name.starts_with("host.device_nodes.")) return known(host.device_nodes) != nullptr;
  return name.starts_with("environment.");
}

std::vector<TableRow> value_rows(const Difference& difference,
                                 const std::vector<std::string>& names) {
  std::vector<std::pair<std::string, std::vector<std::string>>> groups;
  for (size_t i = 0; i < names.size(); ++i) {
    const bool absent = std::ranges::count(difference.absent_on, i) > 0;
    std::string value = difference.values[i].value_or(absent ? "(not there)" : "(unknown)");
    if (value.empty()) value = "(empty)";
    auto group = std::ranges::find(groups, value, [](const auto& other) { return other.first; });
    if (group == groups.end()) group = groups.insert(group, {value, {}});
    group->second.push_back(names[i]);
  }
  std::ranges::stable_sort(groups, std::greater{},
                           [](const auto& group) { return group.second.size(); });
  std::vector<TableRow> rows;
  for (const auto& [value, holders] : groups) {
    const bool crowd = holders.size() > 3 && rows.empty();
    rows.push_back({crowd ? fmt::format("{} and {} more", holders[0], holders.size() - 1)
                          : join(holders, ", "),
                    value});
  }
  return rows;
}

std::string format_differences(const std::vector<Difference>& differences,
                               const std::vector<std::string>& names) {
  static constexpr std::array headings{"Likely causes (a difference is a lead, not a proof)",
                                       "Start-up times", "Other differences"};
  if (differences.empty())
    return "No difference, apart from names, addresses and passing readings.\n";
  std::string text;
  std::optional<DifferenceKind> section;
  for (const Difference& difference : differences) {
    if (std::exchange(section, difference.kind) != difference.kind) {
      text += fmt::format("{}{}\n", text.empty() ? "" : "\n",
                          headings[static_cast<size_t>(difference.kind)]);
    }
    text += fmt::format("  {}{}{}\n", printable(difference.name),
                        difference.why.empty() ? "" : ": ", difference.why);
    text += format_table(value_rows(difference, names), "    ");
  }
  return text;
}

}  // namespace

std::span<const std::string_view> enum_names(DifferenceKind /*kind*/) {
  static constexpr std::array<std::string_view, 3> names{"likely_cause", "startup_time", "other"};
  return names;
}

void describe(Fields& field, Difference& difference) {
  field("name", difference.name);
  field("kind", difference.kind);
  field("why", difference.why);
  field("values", difference.values);
}

std::vector<Difference> compare_machines(const std::vector<MachineFile>& machines) {
  std::map<std::string, std::vector<std::optional<std::string>>> table;
  for (size_t i = 0; i < machines.size(); ++i) {
    for (auto& [name, value] : traits_of(machines[i])) {
      table.try_emplace(name, machines.size()).first->second[i] = std::move(value);
    }
  }
  std::vector<Difference> found;
  for (auto& [name, values] : table) {
    if (std::ranges::count(values, values.front()) == std::ssize(values)) continue;
    // That one machine did not answer is no evidence that it differs.
    const auto first =
        *std::ranges::find_if(values, [](const auto& value) { return value.has_value(); });
    std::vector<size_t> absent_on;
    for (size_t i = 0; i < machines.size(); ++i) {
      if (!values[i] && is_surely_absent(name, machines[i].machine.host)) absent_on.push_back(i);
    }
    const bool evident = !absent_on.empty() || std::ranges::any_of(values, [&](const auto& value) {
      return value && value != first;
    });
    Difference difference{.name = name, .values = std::move(values), .absent_on = absent_on};
    if (const auto cause = likely_cause_of(name); evident && cause != likely_causes.end()) {
      difference.kind = DifferenceKind::likely_cause;
      difference.why = cause->why;
    }
    found.push_back(std::move(difference));
  }
  add_startup_times(machines, found);
  std::ranges::stable_sort(found, {}, [](const Difference& difference) {
    return std::pair(difference.kind, likely_cause_of(difference.name) - likely_causes.begin());
  });
  return found;
}

MachineFile read_snapshot(const std::string& name) {
  try {
    if (built_in_machine(name)) return load_machine_file(name);
    return read_machine_file(name == "-" ? "/dev/stdin" : name);
  } catch (const Failure& failure) {
    throw Refusal(Finding{.id = name == "-" || path_exists(name) ? FindingId("machine-file-invalid")
                                                                 : FindingId("machine-unknown"),
                          .summary = fmt::format("{}: {}", name, failure.what()),
                          .fix = "on that machine: gpulaunch snapshot -o " + shell_quote(name)});
  }
}

int show_differences(const DiffCommand& command) {
  const std::vector<std::string>& names = command.machines;
  std::vector<MachineFile> machines;
  std::vector<std::string> simulated;
  for (const std::string& name : names) {
    machines.push_back(read_snapshot(name));
    if (machines.back().machine.simulated) simulated.push_back(printable(name));
  }
  const std::vector<Difference> differences = compare_machines(machines);
  const int status = command.exit_code && !differences.empty() ? 1 : 0;
  if (command.json) {
    Json document = json_document(!simulated.empty(), {});
    document.set("machines", encode(names)).set("differences", encode(differences));
    return print(document.pretty(), status);
  }
  const std::string mark = simulated.empty() ? "" : "SIMULATED: " + join(simulated, ", ") + '\n';
  return print(mark + format_differences(differences, names), status);
}

}  // namespace gpulaunch
