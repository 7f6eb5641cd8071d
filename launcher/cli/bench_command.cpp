#include <fmt/core.h>

#include <algorithm>

#include "launcher/cli/job_options.hpp"
#include "launcher/commands/bench.hpp"
#include "launcher/verify/bandwidth.hpp"
#include "launcher/verify/sweep.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

struct BenchOptions : BenchCommand {
  std::optional<uint64_t> least_bytes;
  std::optional<uint64_t> most_bytes;
  std::optional<int> iterations;
  int factor = 2;
};

void choose_sizes(BenchOptions& command) {
  verifier::Sweep& sweep = command.bench.sweep;
  // The simulator sums on the CPU, where the usual sweep takes minutes, and its times never vary.
  const bool simulated = command.job.simulate.has_value();
  sweep.iterations = command.iterations.value_or(simulated ? 1 : sweep.iterations);
  const uint64_t usual_most = uint64_t{simulated ? 4U : command.bench.pairs ? 64U : 256U} << 20;
  const uint64_t least =
      command.least_bytes.value_or(std::min<uint64_t>(8, command.most_bytes.value_or(8)));
  const uint64_t most = command.most_bytes.value_or(std::max(least, usual_most));
  if (least > most) {
    reject_usage(fmt::format("-b {} is more than -e {}", format_size(least), format_size(most)),
                 "-b is the first size and -e the last: -b 1M -e 1G");
  }
  sweep.sizes = command.bench.pairs ? std::vector{most} : sweep_sizes(least, most, command.factor);
  sweep.in_place_too = !command.bench.pairs;
  for (const std::string& type : sweep.types) {
    if (sweep.sizes.back() >= verifier::element_type(type).bytes) continue;
    reject_usage(fmt::format("{} holds no element of {}", format_size(sweep.sizes.back()), type),
                 "sizes are in bytes, unless they end in K, M or G: -e 64M");
  }
  if (command.bench.pairs && sweep.types.size() > 1) {
    reject_usage("--pairs shows one data type", "name one: -d float");
  }
}

uint64_t read_size(const std::string& typed) {
  return must_be(parse_size(typed), "a size from 1 byte to 1T, such as 8, 512K, 64M or 2G");
}

Words read_types(const std::string& typed) {
  return must_be(parse_types(typed), "all, or some of " + join(*parse_types("all"), ", "));
}

void add_sweep_options(Options& options, BenchOptions& command) {
  verifier::Sweep& sweep = command.bench.sweep;
  options.group("Sweep");
  options.choice("--collective", "What to time. Default: all-reduce.", sweep.collective);
  options.set("-b,--minbytes", "SIZE", "The first size. Default: 8.", command.least_bytes,
              read_size);
  options.set("-e,--maxbytes", "SIZE", "The last size. Default: 256M, or 64M with --pairs.",
              command.most_bytes, read_size);
  options.integer("-f,--stepfactor", "Each size is so many times the last. Default: 2.",
                  command.factor, 2);
  options.integer("--iters", "Timed calls for each size. Default: 20.", command.iterations, 1);
  options.integer("-w,--warmup", "Untimed calls before them. Default: 1.", sweep.warmup, 0);
  options.set("-d,--datatype", "LIST", "Data types, such as half,bfloat16, or all. Default: float.",
              sweep.types, read_types);
  options.flag("--pairs", "A matrix of every two ranks, at the last size.", command.bench.pairs);
  options.flag("--json", "The figures as JSON.", command.json);
  options.refuse("-g,--ngpus", "there is no -g: each GPU has a rank of its own",
                 "for 4 GPUs, -n 4; nccl-tests' -n is --iters here");
}

IgnoreRules bench_rules(const BenchOptions& command) {
  constexpr std::string_view reason = "with --pairs, which times only the last size";
  const BenchRequest& bench = command.bench;
  return {
      {bench.pairs, "--stepfactor", reason},
      {bench.pairs && command.least_bytes != bench.sweep.sizes.back(), "--minbytes", reason},
  };
}

Action define_bench(Options& options) {
  auto& command = options.make_request<BenchOptions>();
  add_sweep_options(options, command);
  add_report_option(options, command.job);
  add_placement_options(options, command.job);
  add_verify_timeout_option(options, command.job.verify);
  add_cluster_options(options, command.job);
  return [&](const Invocation& invocation) {
    command.job.argv = invocation.operands;
    if (command.job.plan.no_gpu) reject_usage("bench measures GPUs", "leave --no-gpu out");
    choose_sizes(command);
    command.job.command = "bench";
    review_job_options(invocation, command.job, bench_rules(command));
    return run_benchmark(command);
  };
}

}  // namespace

const Command bench_command{
    .name = "bench",
    .usage = "[OPTIONS] [--json] [-- PROGRAM]",
    .summary = "Measure how fast the GPUs talk, in nccl-tests' columns.",
    .examples =
        "gpulaunch bench\n"
        "gpulaunch bench -n 4 -b 1M -e 1G -f 4 -d bfloat16\n"
        "gpulaunch bench --collective all-gather\n"
        "gpulaunch bench --pairs\n"
        "gpulaunch bench -- python train.py   # with that program's NCCL; it is not run",
    .operands = Operands::program,
    .cpu_job_option = "",
    .define = define_bench,
};

}  // namespace gpulaunch
