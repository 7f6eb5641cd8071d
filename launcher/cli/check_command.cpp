#include <cmath>
#include <cstdlib>

#include "launcher/cli/job_options.hpp"
#include "launcher/commands/check.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

double read_bandwidth(const std::string& typed) {
  char* end = nullptr;
  const double value = std::strtod(typed.c_str(), &end);
  const std::string_view unit = trim(end);
  if (!std::isfinite(value) || value <= 0 || !(unit.empty() || unit == "GB/s")) {
    throw Failure("a number of GB/s above 0, such as 200");
  }
  return value;
}

void reject_contradictions(const CheckCommand& request) {
  const JobRequest& job = request.job;
  if (request.node && (!job.argv.empty() || job.wrap == true || job.plan.ranks ||
                       job.plan.gpu_ids || job.plan.no_gpu)) {
    reject_usage("--node judges the node, so it takes no program, -n, --gpu-ids or --no-gpu",
                 "leave out --node to check a job; for a count of GPUs, --expect-gpus N");
  }
  if (job.verify.min_bus_gbps && (job.plan.no_gpu || job.verify.level != VerifyLevel::all_reduce)) {
    reject_usage("--min-busbw needs the all-reduce, which --no-gpu and --verify leave out",
                 "leave out one of them");
  }
  for (const auto& [name, given] : {std::pair{"--expect-gpus", request.expected_gpus.has_value()},
                                    {"--expect", request.expected_node.has_value()},
                                    {"--expect-idle", request.expects_idle},
                                    {"--deep", request.deep}}) {
    if (given && job.plan.no_gpu)
      reject_usage(std::string(name) + " contradicts --no-gpu", "leave out one of them");
  }
}

IgnoreRules check_rules(const CheckCommand& request) {
  return {
      {request.node,
       "--gpus-per-rank --visible --mask-format --bind --oversubscribe --allow-busy "
       "--min-free-memory --wait --wait-timeout --no-wrap --python --profile=nsys",
       "with --node, which judges the node's idle GPUs and no job"},
      {request.job.plan.no_gpu, "--profile=nsys", "in a job without GPUs"},
  };
}

Action define_check(Options& options) {
  auto& request = options.make_request<CheckCommand>();
  options.group("Checking");
  options.flag("--deep", "Also test each GPU's memory, arithmetic and speed, for a few seconds.",
               request.deep);
  options.flag("--strict", "Fail on warnings too.", request.strict);
  options.set("--min-busbw", "GB/s", "Fail if the all-reduce's bus bandwidth is lower.",
              request.job.verify.min_bus_gbps, read_bandwidth);
  options.integer("--expect-gpus", "Fail unless exactly so many GPUs answer.",
                  request.expected_gpus, 1);
  options.set("--expect", "FILE", "Fail unless each node is like this snapshot of a good one.",
              request.expected_node);
  options.flag("--expect-idle", "For an epilog: fail if a process is left on a GPU.",
               request.expects_idle);
  options.duration("--timeout",
                   "For all the checks together. One that runs out of time is a result.",
                   request.job.timeout, read_positive_duration);
  options.flag("--node", "For a prolog or health check: only the node's own faults, in one line.",
               request.node);
  options.choice("--profile", "Also check that this profiler may read GPU metrics.",
                 request.profiling, {"none", "nsys"});
  options.flag("--list", "List the checks and their findings, and make none.", request.list);
  options.flag("--json", "Print the result as JSON.", request.json);
  options.flag("-v,--verbose", "Also the start-up times; with --node, the whole report on stderr.",
               request.verbose);
  add_report_option(options, request.job);
  add_placement_options(options, request.job);
  add_wrap_options(options, request.job);
  add_verify_options(options, request.job.verify);
  add_cluster_options(options, request.job);
  return [&](const Invocation& invocation) {
    if (request.node) own_command_line().cpu_job_option = "";
    if (request.list) {
      warn_of_ignored_options(invocation, {{true, "* !--list !--json", "with --list"}});
      return run_checks(request);
    }
    request.job.argv = invocation.operands;
    reject_contradictions(request);
    JobRequest& job = request.job;
    job.command = "check";
    job.cluster.standalone = job.cluster.standalone || request.node;
    // Otherwise a job that takes an idle GPU just now could hold up a prolog for days.
    if (request.node) job.wait = false;
    review_job_options(invocation, job, settle_wrapping(invocation, job, check_rules(request)));
    return run_checks(request);
  };
}

}  // namespace

const Command check_command{
    .name = "check",
    .usage = "[OPTIONS] [--json] [-- PROGRAM [ARGS]]",
    .summary = "Test the machine, and say why a job would fail on it.",
    .examples =
        "gpulaunch check -- python train.py || exit 1\n"
        "gpulaunch check --deep\n"
        "gpulaunch check --node --expect-gpus 8 --min-busbw 400 --timeout 50s",
    .operands = Operands::program,
    .define = define_check,
};

}  // namespace gpulaunch
