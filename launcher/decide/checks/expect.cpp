// A node beside a good node's snapshot. Only what twins must have in common is compared.

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "launcher/decide/checks/checks.hpp"
#include "launcher/model/deep_figures.hpp"
#include "runtime/base/text.hpp"
#include "runtime/json/codec.hpp"

namespace gpulaunch {
namespace {

template <class T>
std::string value_text(const T& value) {
  const Json json = encode(value);
  return json.as<std::string>() != nullptr ? *json.as<std::string>() : json.compact();
}

/// "7 x nvlink (18 links)". Which peer has which link follows the PCI addresses.
Reading<std::string> links_text(const Gpu& gpu, const Machine& machine) {
  const auto is_gone = [](const Gpu& other) { return other.lost.has_value(); };
  if (gpu.links.size() + 1 != machine.gpus.size() || std::ranges::any_of(machine.gpus, is_gone))
    return Unavailable{};
  std::map<std::string, int> counts;
  for (const GpuLink& link : gpu.links) {
    ++counts[value_text(link.kind) +
             (link.nvlinks > 0 ? fmt::format(" ({} links)", link.nvlinks) : "") +
             (link.p2p == Reading<bool>(false) ? " without P2P" : "")];
  }
  std::vector<std::string> parts;
  for (const auto& [kind, count] : counts) parts.push_back(fmt::format("{} x {}", count, kind));
  return join(parts, ", ");
}

class Differences {
 public:
  /// What the good node did not tell is not compared. What this one does not tell is unknown.
  template <class T, class Alike = std::equal_to<>>
  bool compare(std::string_view what, const Reading<T>& own, const Reading<T>& good,
               const Gpu* gpu = nullptr, Alike alike = {}) {
    if (known(good) == nullptr) return true;
    if (known(own) == nullptr) unread_.emplace(what);
    if (known(own) == nullptr || alike(*known(own), *known(good))) return true;
    add(fmt::format("{} is {}, not {}", what, value_text(*known(own)), value_text(*known(good))),
        gpu);
    return false;
  }

  void add(const std::string& text, const Gpu* gpu = nullptr) {
    auto line = std::ranges::find(lines_, text, &Line::text);
    if (line == lines_.end()) line = lines_.insert(line, {text});
    if (gpu == nullptr) return;
    line->gpus.push_back(static_cast<int>(gpu->index));
    if (std::ranges::count(uuids_, gpu->uuid) == 0) uuids_.push_back(gpu->uuid);
  }

  [[nodiscard]] CheckAnswer answer(const Machine& machine, const std::string& file) const {
    if (lines_.empty() && unread_.empty()) return Findings{};
    if (lines_.empty())
      return Unavailable{"this node does not tell " + join({unread_.begin(), unread_.end()}, ", ")};
    Finding finding{.id = "node-differs",
                    .fix = "see all that differs: gpulaunch snapshot | gpulaunch diff " +
                           shell_quote(file) + " -",
                    .skippable = true,
                    .gpus = uuids_,
                    .hosts = std::vector{machine.hostname}};
    for (const auto& [text, gpus] : lines_) {
      finding.evidence.push_back(
          gpus.empty() ? text : fmt::format("GPU {}: {}", format_ranges(gpus), text));
    }
    finding.summary =
        fmt::format("{} differs from {}: {}", machine.hostname, file, finding.evidence.front());
    if (lines_.size() > 1) finding.summary += fmt::format(" (and {} more)", lines_.size() - 1);
    return Findings{finding};
  }

 private:
  struct Line {
    std::string text;
    std::vector<int> gpus;
  };
  std::vector<Line> lines_;
  std::vector<std::string> uuids_;
  std::set<std::string> unread_;
};

void compare_gpu(Differences& found, const Gpu& own, const Gpu& good) {
  using Text = Reading<std::string>;
  // Another model differs in everything, which is one difference.
  if (!good.name.empty() && !found.compare("the model", Text(own.name), Text(good.name), &own))
    return;
  found.compare("the memory in MiB", own.memory_mib, good.memory_mib, &own, is_about_as_large);
  found.compare("the VBIOS", own.vbios, good.vbios, &own);
  const auto mode = [](const Reading<bool>& on) {
    return known(on) != nullptr ? Text(*known(on) ? "on" : "off") : Text();
  };
  found.compare("ECC", mode(own.ecc), mode(good.ecc), &own);
  found.compare("MIG", mode(own.mig_enabled), mode(good.mig_enabled), &own);
  const GpuHealth& is = own.health;
  const GpuHealth& was = good.health;
  found.compare("the power limit in W", is.power_limit_w, was.power_limit_w, &own);
  // The generation in use is left out: it falls while a GPU is idle.
  found.compare("the PCIe width", is.pcie_width, was.pcie_width, &own, std::greater_equal<>());
  found.compare("the highest PCIe generation", is.pcie_max_generation, was.pcie_max_generation,
                &own);
  found.compare("the count of NVLinks up", is.nvlinks_up, was.nvlinks_up, &own);
  found.compare("the NVLink fabric's state", is.fabric, was.fabric, &own);
}

void compare_all_gpus(Differences& found, const Machine& own, const Machine& good) {
  const bool as_many = own.gpus.size() == good.gpus.size();
  if (!as_many) {
    found.add(fmt::format("it has {}, not {}", count_of(own.gpus.size(), "GPU"), good.gpus.size()));
  }
  for (size_t i = 0; i < own.gpus.size(); ++i) {
    const Gpu& gpu = own.gpus[i];
    // With one missing the numbers have moved, so any of its model will do.
    auto twin = as_many ? good.gpus.begin() + static_cast<ptrdiff_t>(i)
                        : std::ranges::find(good.gpus, gpu.name, &Gpu::name);
    if (twin == good.gpus.end()) twin = good.gpus.begin();
    if (!gpu.lost && !twin->lost) compare_gpu(found, gpu, *twin);
  }
  // One GPU's NVLinks show in the links of all.
  const auto nvlinks_of = [](const Gpu& gpu) { return gpu.health.nvlinks_up; };
  if (!as_many || !std::ranges::equal(own.gpus, good.gpus, {}, nvlinks_of, nvlinks_of)) return;
  for (size_t i = 0; i < own.gpus.size(); ++i) {
    const Reading<std::string> links = links_text(own.gpus[i], own);
    if (known(links) != nullptr)
      found.compare("the way to its peers", links, links_text(good.gpus[i], good), &own.gpus[i]);
  }
}

/// Each active port of the good node needs one like it. Twins may name their cards differently.
void compare_ports(Differences& found, const Host& own, const Host& good) {
  std::vector<RdmaPort> spare = own.rdma_ports;
  std::vector<RdmaPort> wanted = good.rdma_ports;
  const auto is_namesake = [](const RdmaPort& one, const RdmaPort& other) {
    return one.device == other.device && one.port == other.port;
  };
  for (const bool by_name : {true, false}) {
    std::erase_if(wanted, [&](const RdmaPort& port) {
      if (!port.active) return true;
      const auto match = std::ranges::find_if(spare, [&](const RdmaPort& other) {
        return is_port_up(other) && (!by_name || is_namesake(port, other)) &&
               (!port.rate || other.rate.value_or(*port.rate) == *port.rate) &&
               (!port.link_layer ||
                other.link_layer.value_or(*port.link_layer) == *port.link_layer);
      });
      if (match == spare.end()) return false;
      spare.erase(match);
      return true;
    });
  }
  for (const RdmaPort& port : wanted) {
    const auto same = std::ranges::find_if(
        spare, [&](const RdmaPort& other) { return is_namesake(port, other); });
    found.add(fmt::format("{} port {} is {}, not {}", port.device, port.port,
                          same != spare.end() ? port_state(*same) : "missing", port_state(port)));
  }
}

}  // namespace

CheckAnswer check_expected(const Machine& machine, const Machine& good, const std::string& file) {
  Differences found;
  // Where the driver fails, that is the finding.
  if (!machine.nvml_fault) compare_all_gpus(found, machine, good);
  compare_ports(found, machine.host, good.host);
  found.compare("the driver", machine.driver, good.driver);
  found.compare("the host's memory in MiB", machine.host.memory_mib, good.host.memory_mib, nullptr,
                is_about_as_large);
  return found.answer(machine, file);
}

}  // namespace gpulaunch
