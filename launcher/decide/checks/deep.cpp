// Wrong results, and rates that are slow beside twins, a good node or the GPU's own limits.

#include "launcher/decide/checks/deep.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "launcher/model/plan.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

constexpr size_t most_lines = 8;
constexpr const char* have_it_tested =
    "do not train on it; an administrator can confirm with `dcgmi diag -r 3`, and replace it";

struct Yardsticks {
  Twins twins;
  Twins good_node;
};

Finding about(const DeepResult& result, FindingId id, Fix fix) {
  return {.id = id,
          .severity = Severity::note,
          .fix = std::move(fix),
          .skippable = true,
          .gpus = std::vector{result.uuid},
          .hosts = std::vector{result.host}};
}

/// The first line of the worst severity is also the summary.
void add_line(Finding& finding, Severity severity, const std::string& heading,
              const std::string& line) {
  if (severity < finding.severity) {
    finding.severity = severity;
    finding.summary = heading + ": " + line;
  }
  if (finding.evidence.size() < most_lines) finding.evidence.push_back(line);
}

/// One figure, and what it is held against.
struct Comparison {
  std::string figure;  // "memory"
  std::string_view unit;
  double value = 0;
  std::optional<Severity> severity;
  std::vector<std::string> shortfalls;

  void against(std::optional<double> other, Margin margin, std::string_view whose) {
    if (!other || value >= margin.warn_below * *other) return;
    const Severity own = value < margin.fail_below * *other ? Severity::error : Severity::warning;
    severity = std::min(own, severity.value_or(own));
    shortfalls.push_back(fmt::format("{} {}", whose, format_figure(*other)));
  }

  void add_to(Finding& finding, const std::string& heading) const {
    if (!severity) return;
    add_line(finding, *severity, heading,
             fmt::format("{} {} {}, where {}", figure, format_figure(value), unit,
                         join(shortfalls, " and ")));
  }
};

Finding find_corruption(const DeepResult& result) {
  Finding finding = about(result, "gpu-memory-corrupt", have_it_tested);
  const std::string heading = name_tested(result) + " corrupts data";
  if (result.bad_words > 0) {
    add_line(finding, Severity::error, heading,
             fmt::format("{} in the {} MiB of its memory that were tested",
                         count_of(result.bad_words, "bad word"), result.tested_mib));
  } else if (result.bad_host_words > 0) {
    add_line(finding, Severity::error, heading,
             count_of(result.bad_host_words, "bad word") + " after a copy to the host and back");
  }
  for (const BadWord& word : result.first_bad_words) {
    finding.evidence.push_back(
        fmt::format("at {}: {} was written, and {} read", word.address, word.expected, word.found));
  }
  return finding;
}

Finding find_wrong_sms(const DeepResult& result) {
  Finding finding = about(result, "gpu-miscomputes", have_it_tested);
  std::set<int> sms;
  for (const WrongSm& wrong : result.wrong_sms) {
    sms.insert(wrong.sm);
    if (finding.evidence.size() == most_lines) continue;
    finding.evidence.push_back(fmt::format(
        "SM {}: {}", wrong.sm, count_of(wrong.wrong, fmt::format("wrong {} result", wrong.unit))));
  }
  // The answers lie in the GPU's memory, so a bad word there makes every SM look wrong.
  if (sms.empty() || (result.bad_words > 0 && std::ssize(sms) == result.tested_sms)) return finding;
  finding.severity = Severity::error;
  finding.summary =
      fmt::format("{} computes wrongly on SM{} {}, of {}", name_tested(result),
                  sms.size() > 1 ? "s" : "", format_ranges({sms.begin(), sms.end()}), result.sms);
  return finding;
}

/// `of_link` is the margin for the host's link, where those are the rates to add.
void add_rates(Finding& finding, const std::string& heading, const DeepResult& result,
               const Yardsticks& others, std::optional<Margin> of_link) {
  for (const DeepRate& rate : deep_rates()) {
    const std::optional<double> value = result.*rate.value;
    if (!value || (rate.part == DeepPart::host_link) != of_link.has_value()) continue;
    const Margin margin = of_link.value_or(margin_beside_twins(result, rate));
    Comparison comparison{std::string(rate.name), rate.unit, *value};
    comparison.against(others.twins.usual(result, rate, 2), margin, "its twins give");
    comparison.against(others.good_node.usual(result, rate, 1), margin, "the good node gave");
    const OwnLimit limit = own_limit(result, rate);
    comparison.against(limit.value, limit.margin, limit.whose);
    comparison.add_to(finding, heading);
  }
}

Finding find_slow_gpu(const DeepResult& result, const Yardsticks& others) {
  Finding finding = about(result, "gpu-slow",
                          fmt::format("see its clocks, power and cooling: nvidia-smi -q -d "
                                      "CLOCK,PERFORMANCE,POWER,TEMPERATURE -i {}",
                                      result.gpu));
  const std::string heading = name_tested(result) + " is slow";
  add_rates(finding, heading, result, others, std::nullopt);
  std::vector<Slowdown> reasons = result.slowdowns.value_or(std::vector<Slowdown>{});
  // Cards of 70 W run at half of their top clock by design.
  const bool is_capped = std::erase(reasons, Slowdown::power_cap) > 0;
  // A GPU that has outrun its clock was still waking up when that was read.
  const bool is_stale =
      result.fp32_peak_tflops && result.fp32_tflops > 1.25 * *result.fp32_peak_tflops;
  if (result.sm_mhz && result.sm_max_mhz && !is_capped && !is_stale) {
    Comparison clock{"clock under load", "MHz", static_cast<double>(*result.sm_mhz)};
    clock.against(*result.sm_max_mhz, {0.45, 0.35}, "it can reach");
    clock.add_to(finding, heading);
  }
  if (!reasons.empty()) {
    add_line(finding, Severity::warning, heading,
             "under load its clocks are held down by " + name_slowdowns(reasons));
    finding.caused_by = FindingId("gpu-slowdown");
  } else if (is_capped) {
    finding.evidence.emplace_back("under load it is at its power limit");
  }
  return finding;
}

Finding judge_host_link(const DeepResult& result, const Yardsticks& others, Margin margin) {
  Finding finding = about(result, "host-link-slow",
                          "have the card or its riser reseated; `nvidia-smi topo -m` shows which "
                          "CPUs are near it");
  if (Device{result.uuid}.is_slice()) return finding;
  const std::string heading = name_tested(result) + " has a slow link to the host";
  add_rates(finding, heading, result, others, margin);
  if (!pcie_limit_gbps(result)) return finding;
  const int width = result.pcie_width.value_or(0);
  const int generation = result.pcie_generation.value_or(0);
  const int card_width = result.pcie_max_width.value_or(width);
  const int best_width = std::min(card_width, result.pcie_slot_width.value_or(card_width));
  const int best_generation = result.pcie_max_generation.value_or(generation);
  if (width >= best_width && generation >= best_generation) return finding;
  const std::string line = fmt::format("under load it runs PCIe gen {} x{}, of gen {} x{}",
                                       generation, width, best_generation, best_width);
  // Where the slot cannot be seen, as in a virtual machine, it may have been built so.
  if (result.pcie_slot_width || finding.severity != Severity::note) {
    add_line(finding, Severity::warning, heading, line);
    finding.caused_by = FindingId("pcie-degraded");
    return finding;
  }
  finding = about(result, "pcie-narrow", "");
  finding.summary =
      fmt::format("{}: {}, which may be how the machine is built", name_tested(result), line);
  return finding;
}

Finding find_slow_host_link(const DeepResult& result, const Yardsticks& others,
                            const Hindrances& hindrances) {
  Finding finding = judge_host_link(result, others, link_margin);
  const auto hindrance = hindrances.find(result.uuid);
  if (hindrance == hindrances.end() || finding.severity == Severity::note) return finding;
  if (!judge_host_link(result, others, {0.35, 0.35}).summary.empty()) return finding;
  finding.severity = Severity::note;
  finding.evidence = {"that may be no fault: " + hindrance->second};
  finding.fix = "";
  finding.caused_by.reset();
  return finding;
}

using Node = std::map<int, const DeepResult*>;
using Pairs = std::vector<std::pair<int, int>>;

/// The one GPU that is in every bad pair, if there is one, and else all that are in any.
void blame_pairs(Finding& finding, const Pairs& pairs, const Node& node) {
  std::map<int, size_t> counts;
  for (const auto& [from, to] : pairs) {
    ++counts[from];
    ++counts[to];
  }
  std::vector<std::string> in_all;
  std::vector<std::string> in_any;
  for (const auto& [gpu, count] : counts) {
    in_any.push_back(node.at(gpu)->uuid);
    if (count == pairs.size()) in_all.push_back(node.at(gpu)->uuid);
  }
  finding.gpus = in_all.size() == 1 ? in_all : in_any;
  if (pairs.size() < 2) return;
  std::erase_if(finding.evidence,
                [&](const std::string& line) { return finding.summary.ends_with(line); });
  finding.summary += fmt::format(" (and {} more)", pairs.size() - 1);
}

/// `blamed` have a finding that would explain a bad copy too.
Findings find_bad_peers(const Node& node, const Yardsticks& others,
                        const std::map<FindingId, std::set<const DeepResult*>>& blamed) {
  const DeepResult& any = *node.begin()->second;
  Finding wrong =
      about(any, "peer-copy-corrupt",
            "export NCCL_P2P_DISABLE=1; an administrator can check PCI ACS and the IOMMU");
  Finding slow = about(any, "peer-link-slow",
                       "`nvidia-smi topo -m` and `nvidia-smi nvlink -s` show the links");
  Pairs wrong_pairs;
  Pairs slow_pairs;
  for (const auto& [gpu, from] : node) {
    for (const PeerCopy& copy : from->peers) {
      const auto has = [&, &source = from](FindingId id) {
        const auto found = blamed.find(id);
        return found != blamed.end() &&
               (found->second.contains(source) || found->second.contains(node.at(copy.gpu)));
      };
      const std::string pair = fmt::format("GPU {} to GPU {}", gpu, copy.gpu);
      if (copy.bad_words > 0 && !has("gpu-memory-corrupt")) {
        add_line(wrong, Severity::error, "a copy between GPUs corrupts data",
                 fmt::format("{} from {}", count_of(copy.bad_words, "bad word"), pair));
        wrong_pairs.emplace_back(gpu, copy.gpu);
      }
      if (has("gpu-slow") || (copy.nvlinks == 0 && has("host-link-slow"))) continue;
      // Over PCIe, healthy pairs differ with the way through the CPUs.
      const Margin margin = copy.nvlinks > 0 ? link_margin : Margin{0.5, 0};
      Comparison comparison{pair + " at", "GB/s", copy.gbps};
      comparison.against(others.twins.usual(*from, copy, 2), margin, "like pairs give");
      comparison.against(others.good_node.usual(*from, copy, 1), margin, "the good node gave");
      // No NVLink carries less than 14 GB/s.
      comparison.against(14.0 * copy.nvlinks, {0.5, 0.25}, "its NVLinks allow at least");
      // Between sockets, some CPUs pass such copies slowly by design.
      if (copy.nvlinks == 0 && copy.kind != LinkKind::system) {
        comparison.against(std::min(from->to_host_gbps, node.at(copy.gpu)->from_host_gbps),
                           {0.25, 0}, "their links to the host give");
      }
      comparison.add_to(slow, "a copy between GPUs is slow");
      if (comparison.severity) slow_pairs.emplace_back(gpu, copy.gpu);
    }
  }
  blame_pairs(wrong, wrong_pairs, node);
  blame_pairs(slow, slow_pairs, node);
  return {wrong, slow};
}

}  // namespace

Findings judge_deep_results(const DeepResults& results, const DeepResults& expected,
                            const Hindrances& hindrances) {
  const Yardsticks others{Twins(results), Twins(expected)};
  Findings findings;
  const auto keep = [&](Finding finding) {
    if (finding.summary.empty()) return false;
    std::erase_if(finding.evidence,
                  [&](const std::string& line) { return finding.summary.ends_with(line); });
    findings.push_back(std::move(finding));
    return true;
  };
  std::map<std::string, Node> nodes;
  std::map<FindingId, std::set<const DeepResult*>> blamed;
  for (const DeepResult& result : results) {
    nodes[result.host][result.gpu] = &result;
    for (const Finding& finding :
         {find_corruption(result), find_wrong_sms(result), find_slow_gpu(result, others),
          find_slow_host_link(result, others, hindrances)}) {
      if (keep(finding)) blamed[finding.id].insert(&result);
    }
  }
  for (const auto& [host, node] : nodes) {
    for (const Finding& finding : find_bad_peers(node, others, blamed)) keep(finding);
  }
  return findings;
}

Findings with_crowds_merged(const Findings& all) {
  Findings kept;
  std::map<std::pair<FindingId, Severity>, std::vector<const Finding*>> by_kind;
  for (const Finding& finding : all) {
    auto& alike = by_kind[{finding.id, finding.severity}];
    alike.push_back(&finding);
    if (alike.size() <= most_lines) kept.push_back(finding);
  }
  for (const auto& [kind, alike] : by_kind) {
    if (alike.size() <= most_lines) continue;
    Finding rest{.id = kind.first, .severity = kind.second, .skippable = true};
    std::set<std::string> hosts;
    std::vector<std::string>& gpus = rest.gpus.emplace();
    for (const Finding* finding : std::span(alike).subspan(most_lines)) {
      hosts.insert(finding->hosts->front());
      gpus.insert(gpus.end(), finding->gpus->begin(), finding->gpus->end());
    }
    rest.hosts.emplace(hosts.begin(), hosts.end());
    rest.summary = fmt::format("the same goes for {}, on {}", count_of(gpus.size(), "more GPU"),
                               count_of(hosts.size(), "node"));
    rest.fix = "--json lists them";
    kept.push_back(std::move(rest));
  }
  return kept;
}

}  // namespace gpulaunch
