#include <fmt/core.h>

#include "launcher/cli/job_options.hpp"
#include "launcher/commands/plan.hpp"
#include "launcher/job/job.hpp"
#include "launcher/observe/program/interpreter.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

void add_output_options(Options& options, OutputRequest& request) {
  options.group("Output");
  options.flag("--tag", "Start every line with [RANK], even where output goes to a file.",
               request.tag);
  options.flag("--no-tag", "Tag no line.", request.tag, false);
  options.flag("--timestamps", "Put the time before each line of output and of the logs.",
               request.timestamps);
  options.set("--log-dir", "DIR", "Also keep each rank's output in DIR/attemptA.rankR.log.",
              request.log_folder);
  options.value("--show-ranks", "LIST", "Whose output is shown: 0, 0-3,8, all or none.",
                [&](const std::string& typed) {
                  request.shown_ranks = typed == "none" ? std::vector<int>{} : parse_ranges(typed);
                  if (!request.shown_ranks && typed != "all") {
                    throw Failure("ranks such as 0 or 0-3,8, or all, or none");
                  }
                });
  options.flag("-q,--quiet", "Of gpulaunch's own words, only warnings and errors.", request.quiet);
  options.flag("-v,--verbose", "Also each rank's variables and start-up times.", request.verbose);
}

void add_supervision_options(Options& options, JobRequest& request) {
  options.group("Supervision");
  add_recording_options(options, request.recording);
  options
      .duration("--grace",
                "Time to end before SIGKILL. Default: 30 s after a signal, 5 s after a failure.",
                request.grace)
      .site_default();
  options.duration("--timeout", "End the job after this long, with status 124.", request.timeout,
                   read_positive_duration);
  add_max_restarts_option(options, request);
  options.value("--restart-on", "LIST",
                "After which failures: any (default), machine, hang, or exit statuses.",
                [&](const std::string& typed) { read_restart_causes(typed, request.restarts); });
}

void add_profile_options(Options& options, ProfileRequest& request) {
  options.group("Profiling");
  options.value("--profile", "nsys|PATH", "Run the ranks under Nsight Systems, a report for each.",
                [&](const std::string& typed) {
                  if (typed != "nsys" && !contains(typed, "/")) throw Failure("nsys, or its path");
                  request.profiler = typed;
                });
  options.value("--profile-ranks", "LIST", "Which ranks are profiled: 0, 0-3,8 or all.",
                [&](const std::string& typed) {
                  request.ranks = parse_ranges(typed);
                  if (typed != "all" && (!request.ranks || request.ranks->empty())) {
                    throw Failure("ranks such as 0 or 0-3,8, or all");
                  }
                });
  options.flag("--gpu-metrics", "Also collect the GPUs' counters, by one rank for each GPU.",
               request.gpu_metrics);
  options.set("--profile-dir", "DIR", "Where the reports go. Default: the current folder.",
              request.folder);
  options.value("--profile-arg", "WORD",
                "A word for `nsys profile`, such as --profile-arg=--trace=cuda,nvtx. Repeat it.",
                [&](const std::string& typed) { request.arguments.push_back(typed); });
}

Action define_run(Options& options) {
  auto& request = options.make_request<JobRequest>();
  add_run_options(options, request);
  add_wrap_options(options, request);
  return [&](const Invocation& invocation) {
    if (invocation.operands.empty()) {
      reject_usage("no program was given", "name it after the options: gpulaunch -n 4 ./app");
    }
    request.argv = with_interpreter(invocation.operands, current_environment(), request.python);
    settle_watch_options(request);
    review_job_options(invocation, request, settle_wrapping(invocation, request));
    warn_of_torchrun_variables(request);
    return run_job(request);
  };
}

Action define_plan(Options& options) {
  auto& command = options.make_request<PlanCommand>();
  options.flag("--json", "The mapping, with each rank's variables, as JSON.", command.json);
  // All of run's, so that a command line can be tried by adding one word to it.
  add_run_options(options, command.job);
  add_wrap_options(options, command.job);
  return [&](const Invocation& invocation) {
    command.job.argv =
        with_interpreter(invocation.operands, current_environment(), command.job.python);
    command.job.command = "plan";
    const IgnoreRules rules{
        {true, "--report", "on plan, which writes no file; plan --json prints the mapping"},
        {true,
         "--wait --wait-timeout --tag --no-tag --log-dir --show-ranks --grace --timeout "
         "--detach --name --timestamps --progress-timeout --progress --no-stacks "
         "--on-wrong-gpu --stall-timeout --watch-interval --profile --profile-ranks --gpu-metrics "
         "--profile-dir --profile-arg --verify=ids --verify=all-reduce --restart-on",
         "on plan, which starts nothing", Severity::note},
    };
    review_job_options(invocation, command.job, settle_wrapping(invocation, command.job, rules));
    warn_of_torchrun_variables(command.job);
    for (const Setting& taken : invocation.site_defaults) {
      command.site_defaults +=
          fmt::format("{} comes from {}={}\n", taken.option->names.back(), taken.name,
                      printable(shell_quote(taken.value.value_or(""))));
    }
    return show_plan(command);
  };
}

}  // namespace

void add_max_restarts_option(Options& options, JobRequest& request) {
  options.value("--max-restarts", "N", "After a failure, verify and start all ranks again.",
                [&](const std::string& typed) {
                  request.restarts.limit = request.identity.max_restarts = read_integer(typed, 0);
                });
}

void add_run_options(Options& options, JobRequest& request) {
  add_placement_options(options, request);
  add_verify_options(options, request.verify);
  add_output_options(options, request.output);
  add_report_option(options, request);
  add_supervision_options(options, request);
  add_watch_options(options, request.watch);
  add_profile_options(options, request.profile);
  add_cluster_options(options, request);
  options.integer("--spare-nodes", "So many of the nodes wait to replace one that is lost or bad.",
                  request.cluster.spare_nodes, 0);
}

const Command run_command{
    .name = "run",
    .usage = "[OPTIONS] [--] PROGRAM [ARGS]",
    .summary = "Start PROGRAM once for each GPU. The word run may be left out.",
    .examples =
        "gpulaunch -n 4 python train.py\n"
        "gpulaunch --gpu-ids 2,3 --log-dir logs python train.py --epochs 10\n"
        "gpulaunch --simulate pcie-4 printenv CUDA_VISIBLE_DEVICES",
    .first_options =
        "-n --gpu-ids --wait --detach --name --log-dir --stall-timeout --timeout "
        "--max-restarts --simulate",
    .operands = Operands::program,
    .define = define_run,
};

const Command plan_command{
    .name = "plan",
    .usage = "[OPTIONS] [--json] [[--] PROGRAM [ARGS]]",
    .summary = "Show which GPUs and CPUs run would use, and start nothing.",
    .examples =
        "gpulaunch plan -n 4\n"
        "gpulaunch plan --simulate hgx-8 --gpus-per-rank 2 --bind cores -v\n"
        "gpulaunch plan --json python train.py",
    .operands = Operands::program,
    .define = define_plan,
};

}  // namespace gpulaunch
