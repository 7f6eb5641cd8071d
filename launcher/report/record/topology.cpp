#include <algorithm>
#include <map>
#include <utility>

#include "launcher/report/record/page.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

constexpr int pitch = 124;  // From one card to the next.
constexpr int card_width = 116;
constexpr int socket_bottom = 46;
constexpr int card_top = 100;
constexpr int card_bottom = 186;

struct Socket {
  std::vector<const Gpu*> gpus;
  std::vector<int> numa_nodes;
  size_t cores = 0;
};

/// By number; -1 holds the GPUs whose place is not known.
std::map<int, Socket> sockets_of(const Machine& machine) {
  std::map<int, Socket> sockets;
  for (const Core& core : machine.cores) {
    Socket& socket = sockets[core.socket];
    ++socket.cores;
    if (std::ranges::count(socket.numa_nodes, core.numa_node) == 0)
      socket.numa_nodes.push_back(core.numa_node);
  }
  for (const Gpu& gpu : machine.gpus) {
    const int* node = known(gpu.numa_node);
    const auto core =
        std::ranges::find(machine.cores, node != nullptr ? *node : -1, &Core::numa_node);
    sockets[core != machine.cores.end() ? core->socket : -1].gpus.push_back(&gpu);
  }
  return sockets;
}

std::string shorten(std::string text, size_t most) {
  return text.size() <= most ? text : text.substr(0, most - 1) + "…";
}

std::string model_name(std::string_view name) {
  for (const std::string_view brand : {"NVIDIA ", "GeForce ", "Tesla "}) {
    if (name.starts_with(brand)) name.remove_prefix(brand.size());
  }
  return shorten(std::string(name), 15);
}

const GpuLink* link_between(const Gpu& gpu, const Gpu& peer) {
  const auto link = std::ranges::find(gpu.links, peer.index, &GpuLink::peer);
  return link != gpu.links.end() ? &*link : nullptr;
}

Html draw_card(const Gpu& gpu, int centre, const Plan& plan, const std::string& host,
               std::optional<int> failed_rank) {
  std::vector<int> ranks;
  for (const RankPlan& rank : plan.ranks) {
    if (rank.host != host) continue;
    if (std::ranges::count(rank.gpus, gpu.index, &Device::index) > 0) ranks.push_back(rank.rank);
  }
  const bool failed = gpu.lost || std::ranges::count(ranks, failed_rank.value_or(-1)) > 0;
  const std::string holder = gpu.lost        ? "lost"
                             : ranks.empty() ? "not in this job"
                                             : name_ranks(ranks);
  return Html::of(
      "<g class='gpu {0}'><title>{1} {2}, {3}</title><rect x='{4}' y='{5}' width='{6}' "
      "height='{7}' rx='6'/>\n"
      "<text class='name' x='{8}' y='120'>GPU {9}{10}</text><text x='{8}' y='138'>{11}</text>"
      "<text x='{8}' y='154'>{12}</text><text class='name holder' x='{8}' "
      "y='175'>{13}</text></g>\n",
      failed          ? "failed"
      : ranks.empty() ? "unused"
                      : "used",
      gpu.name, gpu.uuid, holder, centre - card_width / 2, card_top, card_width,
      card_bottom - card_top, centre, static_cast<unsigned>(gpu.index),
      gpu.mig_enabled ? " MIG" : "", model_name(gpu.name), gpu.pci, shorten(holder, 16));
}

Html draw_box(int from, int to, int top, int height, std::string_view kind,
              std::string_view label) {
  return Html::of(
      "<g class='{}'><rect x='{}' y='{}' width='{}' height='{}' rx='6'/><text x='{}' "
      "y='{}'>{}</text></g>\n",
      kind, from, top, to - from, height, (from + to) / 2, top + std::min(height / 2 + 4, 19),
      label);
}

// Neighbours that share a switch hang from it, and the others straight from their socket.
Html draw_pcie(const std::vector<const Gpu*>& gpus, int first_centre) {
  Html html;
  for (size_t start = 0, end = 1; start < gpus.size(); start = end++) {
    for (; end < gpus.size(); ++end) {
      const GpuLink* link = link_between(*gpus[start], *gpus[end]);
      if (link == nullptr ||
          (link->kind != LinkKind::pcie_switch && link->kind != LinkKind::pcie_switches))
        break;
    }
    const int from = first_centre + static_cast<int>(start) * pitch;
    const int to = first_centre + static_cast<int>(end - 1) * pitch;
    html += Html::of("<path class='pcie' d='M{} {}V73'/>", (from + to) / 2, socket_bottom);
    for (int x = from; x <= to; x += pitch)
      html += Html::of("<path class='pcie' d='M{} 73V{}'/>", x, card_top);
    if (to > from) html += draw_box(from - 12, to + 12, 63, 20, "bridge", "PCIe switch");
  }
  return html;
}

Html draw_nvlinks(const std::map<int, const Gpu*>& by_centre, int& height) {
  Html arcs;
  size_t joined = 0;
  int lanes = 0;
  int lowest = height;
  for (const auto& [from, gpu] : by_centre) {
    for (const auto& [to, peer] : by_centre) {
      const GpuLink* link = from < to ? link_between(*gpu, *peer) : nullptr;
      if (link == nullptr || link->nvlinks == 0) continue;
      ++joined;
      lanes = std::max(lanes, link->nvlinks);
      const int depth = 16 + (to - from) / 12;
      lowest = std::max(lowest, card_bottom + depth + 6);
      arcs += Html::of(
          "<path class='nvlink' d='M{0} {1}Q{2} {3} {4} {1}'><title>NVLink x{5}</title></path>\n",
          from, card_bottom, (from + to) / 2, card_bottom + 2 * depth, to, link->nvlinks);
    }
  }
  const auto answering = static_cast<size_t>(
      std::ranges::count_if(by_centre, [](const auto& entry) { return !entry.second->lost; }));
  if (answering < 3 || joined < answering * (answering - 1) / 2) {
    height = lowest;
    return arcs;
  }
  Html bar;
  for (const auto& [centre, gpu] : by_centre) {
    if (!gpu->lost) bar += Html::of("<path class='nvlink' d='M{} {}v18'/>", centre, card_bottom);
  }
  height = card_bottom + 44;
  return bar +=
         draw_box(by_centre.begin()->first - 24, by_centre.rbegin()->first + 24, card_bottom + 18,
                  22, "fabric", fmt::format("NVLink x{} between every pair", lanes));
}

}  // namespace

Html draw_topology(const Machine& machine, const Plan& plan, std::optional<int> failed_rank) {
  if (machine.gpus.empty()) return {};
  Html picture;
  std::map<int, const Gpu*> by_centre;
  int x = 2;
  for (const auto& [number, socket] : sockets_of(machine)) {
    const int width =
        std::max(static_cast<int>(socket.gpus.size()) * pitch - (pitch - card_width), 170);
    if (x > 2 && number >= 0) picture += Html::of("<path class='pcie' d='M{} 24h-16'/>", x);
    picture += draw_box(x, x + width, 2, socket_bottom - 2, "socket",
                        number < 0 ? "Socket unknown" : fmt::format("Socket {}", number));
    if (number >= 0) {
      picture += Html::of("<text x='{}' y='38'>{}, NUMA {}</text>\n", x + width / 2,
                          count_of(socket.cores, "core"), format_ranges(socket.numa_nodes));
    }
    int centre = x + (width - (static_cast<int>(socket.gpus.size()) - 1) * pitch) / 2;
    picture += draw_pcie(socket.gpus, centre);
    for (const Gpu* gpu : socket.gpus) {
      picture += draw_card(*gpu, centre, plan, machine.hostname, failed_rank);
      by_centre[std::exchange(centre, centre + pitch)] = gpu;
    }
    x += width + 16;
  }
  int height = card_bottom + 4;
  const Html nvlinks = draw_nvlinks(by_centre, height);
  picture += nvlinks;
  return Html::of(
      "<div class='wide'><svg class='topology' role='img' aria-label='Sockets, GPUs, links and "
      "ranks' "
      "width='{0}' viewBox='0 0 {0} {1}'>\n{2}</svg></div>\n"
      "<p class='aside'>Grey lines are PCIe{3}.</p>\n",
      x - 14, height, picture, nvlinks.empty() ? "" : ", and green ones NVLink");
}

}  // namespace gpulaunch
