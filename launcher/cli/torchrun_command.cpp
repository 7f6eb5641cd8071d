#include <memory>

#include "launcher/cli/command.hpp"
#include "launcher/cli/help.hpp"
#include "launcher/cli/job_options.hpp"
#include "launcher/cli/parse.hpp"
#include "launcher/cli/print.hpp"
#include "launcher/cli/torchrun_options.hpp"
#include "launcher/cli/watch_options.hpp"
#include "launcher/job/run.hpp"

namespace gpulaunch {

Command torchrun_command();

namespace {

Action define_torchrun(Options& options) {
  auto torchrun = std::make_shared<TorchrunRequest>();
  auto job = std::make_shared<JobRequest>();
  add_torchrun_options(options, *torchrun, *job);
  add_run_options(options, *job);
  options.drop_repeated();
  return [torchrun, job, &options](const Invocation& typed) {
    Command command = torchrun_command();
    command.operands = Operands::program;
    const Environment env = current_environment();
    const auto invocation =
        parse_command_line(command, options, respell_torchrun_words(typed.words, options), env);
    if (!invocation) return print(command_help(command, options));
    translate_torchrun(*torchrun, invocation->operands, env, *job);
    settle_watch_options(job->watch, job->argv);
    job->cpu_job_option = command.cpu_job_option;
    return run_job(*job);
  };
}

}  // namespace

Command torchrun_command() {
  return {.name = "torchrun",
          .usage = "[OPTIONS] SCRIPT [ARGS]",
          .summary = "run, with torchrun's command line and defaults.",
          .examples =
              "gpulaunch torchrun --standalone --nproc_per_node=4 train.py --epochs 10\n"
              "gpulaunch torchrun --nproc-per-node gpu --tee 3 --log-dir logs -m package.train\n"
              "gpulaunch torchrun --nnodes 2 --node-rank 0 --master-addr a train.py",
          .operands = Operands::unparsed,
          .cpu_job_option = "--nproc-per-node cpu",
          .define = define_torchrun};
}

}  // namespace gpulaunch
