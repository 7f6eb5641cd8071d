#include "launcher/cli/job_options.hpp"
#include "launcher/commands/gpus.hpp"

namespace gpulaunch {
namespace {

Action define_gpus(Options& options) {
  auto& chosen = options.make_request<GpusCommand>();
  options.flag("--json", "Print the list as JSON.", chosen.json);
  options.duration("--timeout", "How long to wait for the driver. Default: 180 s.",
                   chosen.job.verify.timeout);
  options.flag("--watch", "Show use, memory, power, job and rank, live. Ctrl-C ends it.",
               chosen.watch);
  add_interval_option(options, chosen.job.watch.interval);
  add_simulate_option(options, chosen.job.simulate);
  return [&](const Invocation& invocation) {
    chosen.job.findings = warn_of_ignored_options(
        invocation, {{!chosen.watch, "--watch-interval", "without --watch"}});
    return show_gpus(chosen);
  };
}

}  // namespace

const Command gpus_command{
    .name = "gpus",
    .usage = "[--json] [--watch]",
    .summary = "List the GPUs, their free memory, and who is using them.",
    .examples = "gpulaunch gpus\nCUDA_VISIBLE_DEVICES=1 gpulaunch gpus --json",
    .cpu_job_option = "",
    .define = define_gpus,
};

}  // namespace gpulaunch
