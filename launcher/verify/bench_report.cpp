#include <fmt/core.h>

#include <algorithm>

#include "launcher/verify/bandwidth.hpp"
#include "launcher/verify/bench.hpp"
#include "runtime/base/text.hpp"
#include "runtime/json/codec.hpp"

namespace gpulaunch {
namespace {

using verifier::Sample;

/// As nccl-tests prints it, which has a sum for sendrecv too.
std::string_view operation_of(verifier::Collective collective) {
  using enum verifier::Collective;
  const bool sums = collective == all_reduce || collective == reduce_scatter;
  return sums || collective == sendrecv ? "sum" : "none";
}

double mean_bus_bandwidth(const BenchSeries& series) {
  double sum = 0;
  for (const Sample& sample : series.samples) sum += bus_bandwidth(sample, series.ranks.size());
  return sum / static_cast<double>(series.samples.size());
}

std::string format_heading(const Bench& bench) {
  std::string text = bench.simulated ? "# SIMULATED: times are modelled, not measured\n" : "";
  text += fmt::format("# gpulaunch bench: NCCL {} from {}\n# warmup iters: {} iters: {}\n#\n",
                      bench.nccl_version, printable(bench.nccl_path), bench.request.sweep.warmup,
                      bench.request.sweep.iterations);
  text +=
      fmt::format("# Collective: {}\n# Using devices\n", name_of(bench.request.sweep.collective));
  for (const RankInfo& info : bench.table) {
    const Device& gpu = info.gpus.at(0);
    text += printable(fmt::format("#  Rank {:2} on {} {} [{}] {} {}", info.rank, info.host,
                                  name_device(gpu), gpu.pci, gpu.name, short_uuid(gpu.uuid))) +
            "\n";
  }
  return text + "#\n";
}

std::string format_sweep(const Bench& bench, const BenchSeries& series) {
  constexpr std::string_view left = "#{:>11}  {:>12}  {:>8}  {:>6}  {:>6}";
  std::string text = fmt::format("#{:>73}{:>31}\n", "out-of-place", "in-place");
  text += fmt::format(left, "size", "count", "type", "redop", "root") +
          "     time   algbw   busbw  #wrong     time   algbw   busbw  #wrong\n";
  text += fmt::format(left, "(B)", "(elements)", "", "", "") +
          "     (us)  (GB/s)  (GB/s)             (us)  (GB/s)  (GB/s)";
  uint64_t wrong = 0;
  for (const Sample& sample : series.samples) {
    wrong += sample.wrong;
    if (!sample.in_place) {
      text += fmt::format("\n{:12}  {:12}  {:>8}  {:>6}  {:6}", sample.bytes, sample.count,
                          sample.type, operation_of(sample.collective),
                          sample.collective == verifier::Collective::broadcast ? 0 : -1);
    }
    const double time_us = sample.call_s * 1e6;
    text += fmt::format("  {:7.{}f}  {:6.2f}  {:6.2f}  {:>6}", time_us,
                        time_us >= 1e5   ? 0
                        : time_us >= 1e4 ? 1
                                         : 2,
                        algorithm_bandwidth(sample), bus_bandwidth(sample, series.ranks.size()),
                        sample.checked ? std::to_string(sample.wrong) : "N/A");
  }
  text += fmt::format("\n# Out of bounds values : {} {}\n# Avg bus bandwidth    : {:g}\n", wrong,
                      wrong == 0 ? "OK" : "FAILED", mean_bus_bandwidth(series));
  if (series.transports.empty()) return text;

  text += "# Transport            : " + printable(join(series.transports, " and "));
  const uint64_t bytes = series.samples.back().bytes;
  const auto expected = expect_bandwidth(bench.table, series.ranks, series.transports, bytes);
  if (expected && bench.request.sweep.collective == verifier::Collective::all_reduce) {
    text += fmt::format("; {} at {}", expected->text(), format_size(bytes));
  }
  return text + "\n";
}

std::string format_matrix(const Bench& bench) {
  const size_t ranks = bench.table.size();
  std::vector<std::vector<std::string>> cells(ranks, std::vector<std::string>(ranks, "?"));
  std::map<std::string, std::vector<std::string>> pairs_by_transport;
  for (const BenchSeries& series : bench.series) {
    const Sample& sample = series.samples.back();
    const bool wrong = std::ranges::any_of(series.samples, &Sample::wrong);
    const int one = series.ranks[0];
    const int other = series.ranks[1];
    cells[one][other] = cells[other][one] =
        wrong ? "WRONG" : fmt::format("{:.2f}", bus_bandwidth(sample, 2));
    if (series.transports.empty()) continue;
    pairs_by_transport[join(series.transports, " and ")].push_back(
        fmt::format("{}+{}", one, other));
  }
  for (const std::vector<int>& pair : bench.failed_pairs)
    cells[pair[0]][pair[1]] = cells[pair[1]][pair[0]] = "FAILED";

  std::string text = fmt::format("# Bus bandwidth of each pair alone, in GB/s at {}\n# rank",
                                 format_size(bench.request.sweep.sizes.back()));
  for (size_t rank = 0; rank < ranks; ++rank) text += fmt::format(" {:>7}", rank);
  for (size_t rank = 0; rank < ranks; ++rank) {
    cells[rank][rank] = "-";
    text += fmt::format("\n{:>6}", rank);
    for (const std::string& cell : cells[rank]) text += fmt::format(" {:>7}", cell);
  }
  for (const auto& [transport, pairs] : pairs_by_transport) {
    const bool is_all = pairs.size() == ranks * (ranks - 1) / 2;
    text +=
        fmt::format("\n# {}: {}", printable(transport), is_all ? "all pairs" : join(pairs, " "));
  }
  return text + "\n";
}

Json series_json(const BenchSeries& series) {
  Json::Array samples;
  for (const Sample& sample : series.samples) {
    if (!sample.checked) continue;
    samples.emplace_back()
        .set("bytes", encode(sample.bytes))
        .set("count", encode(sample.count))
        .set("type", encode(sample.type))
        .set("in_place", encode(sample.in_place))
        .set("time_us", encode(sample.call_s * 1e6))
        .set("algorithm_gbps", encode(algorithm_bandwidth(sample)))
        .set("bus_gbps", encode(bus_bandwidth(sample, series.ranks.size())))
        .set("wrong", encode(sample.wrong));
  }
  return Json()
      .set("ranks", encode(series.ranks))
      .set("transports", encode(series.transports))
      .set("mean_bus_gbps", encode(mean_bus_bandwidth(series)))
      .set("samples", Json(std::move(samples)));
}

}  // namespace

std::string format_bench(const Bench& bench) {
  if (bench.series.empty()) return "";
  return format_heading(bench) +
         (bench.request.pairs ? format_matrix(bench) : format_sweep(bench, bench.series.front()));
}

Json with_bench(Json document, const Bench& bench) {
  Json::Array ranks;
  for (const RankInfo& info : bench.table) {
    ranks.emplace_back()
        .set("rank", encode(info.rank))
        .set("host", encode(info.host))
        .set("gpus", encode(info.gpus));
  }
  Json::Array series;
  for (const BenchSeries& each : bench.series) series.push_back(series_json(each));
  return document.set("collective", encode(bench.request.sweep.collective))
      .set("nccl_version", encode(bench.nccl_version))
      .set("nccl_path", encode(bench.nccl_path))
      .set("warmup", encode(bench.request.sweep.warmup))
      .set("iterations", encode(bench.request.sweep.iterations))
      .set("ranks", Json(std::move(ranks)))
      .set("series", Json(std::move(series)))
      .set("failed_pairs", encode(bench.failed_pairs));
}

}  // namespace gpulaunch
