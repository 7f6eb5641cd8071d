#include <fmt/core.h>

#include "launcher/cli/help.hpp"
#include "launcher/cli/job_options.hpp"
#include "launcher/cli/torchrun/request.hpp"
#include "launcher/decide/placement/mask_advice.hpp"
#include "launcher/job/job.hpp"
#include "launcher/observe/program/inspect.hpp"
#include "launcher/observe/program/interpreter.hpp"
#include "launcher/observe/program/python.hpp"
#include "launcher/system/print.hpp"
#include "launcher/system/process/allowed_cpus.hpp"
#include "runtime/base/files.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

Words worker_command(const TorchrunRequest& torchrun, Words script, const Environment& env,
                     const std::optional<std::string>& python) {
  if (script.empty()) {
    reject_usage("no script was given",
                 "name it after the options: gpulaunch torchrun --nproc-per-node 4 train.py");
  }
  const bool as_module = torchrun.module && !torchrun.run_path;
  if (torchrun.no_python && as_module) {
    reject_usage("--no-python and --module contradict each other", "leave one of them out");
  }
  if (torchrun.passes_local_rank) script.insert(script.begin() + 1, "--local-rank=${local_rank}");
  if (torchrun.no_python && !torchrun.run_path) return script;
  if (!as_module && !script.front().starts_with('-') && !path_exists(script.front())) {
    Fix fix = suggest_file(script.front())
                  .value_or("for a module add -m; for a program on PATH, --no-python");
    if (is_python_name(script.front()) && script.size() > 1)
      fix = "torchrun starts Python itself, so leave out " + script.front();
    throw Refusal(Finding{.id = "program-not-found",
                          .summary = shell_quote(script.front()) + ": no such script",
                          .fix = fix},
                  exit_status::not_found);
  }
  if (as_module) script.insert(script.begin(), "-m");
  script.insert(script.begin(), {torchrun_interpreter(env, python), "-u"});
  return script;
}

void count_workers(const TorchrunRequest& torchrun, JobRequest& job) {
  PlanRequest& plan = job.plan;
  std::optional<int> workers = torchrun.workers;
  if (torchrun.counted == WorkerCount::cpus) {
    plan.no_gpu = true;
    workers = count_allowed_cpus();
  }
  if (torchrun.counted == WorkerCount::gpus && plan.no_gpu) {
    reject_usage("--nproc-per-node gpu and --no-gpu contradict each other",
                 "--nproc-per-node cpu, or a number");
  }
  if (torchrun.counted != WorkerCount::gpus) {
    plan.ranks_without_gpus = torchrun.counted == WorkerCount::number ? 1 : count_allowed_cpus();
  }
  if (torchrun.counted == WorkerCount::number && !workers && !plan.ranks) workers = 1;
  job.cluster.ranks_per_node = workers;
}

// Without torchrun, --gpu-ids alone starts a rank on each.
void warn_of_unused_gpu_ids(const TorchrunRequest& torchrun, JobRequest& job) {
  const PlanRequest& plan = job.plan;
  if (torchrun.counted != WorkerCount::number || torchrun.workers || plan.ranks || !plan.gpu_ids ||
      plan.gpus_per_rank != 1)
    return;
  if (plan.gpu_ids != "all" && split_gpu_list(*plan.gpu_ids).size() < 2) return;
  warn_of_command_line(
      job, {{.id = "gpus-unused",
             .severity = Severity::warning,
             .summary = "torchrun's default is one worker, which gets just one of --gpu-ids",
             .fix = "for a worker on each: " + Fix::this_command({"--nproc-per-node", "gpu"})}});
}

std::optional<Duration> grace_from_variable(const Environment& env) {
  const std::string value = lookup(env, "TORCH_ELASTIC_SHUTDOWN_TIMEOUT").value_or("");
  const auto grace = parse_duration(value);
  if (!grace && !value.empty()) {
    reject_usage(fmt::format("TORCH_ELASTIC_SHUTDOWN_TIMEOUT is '{}', but must be seconds", value),
                 "export TORCH_ELASTIC_SHUTDOWN_TIMEOUT=30");
  }
  return grace;
}

/// Completes `job`, which holds gpulaunch's own options, so that it runs `script` as torchrun
/// would.
void translate_torchrun(const TorchrunRequest& torchrun, const Words& script,
                        const Environment& env, JobRequest& job) {
  count_workers(torchrun, job);
  translate_rendezvous(torchrun, env, job);
  job.cluster.without_mpi = true;
  job.argv = worker_command(torchrun, script, env, job.python);
  job.plan.needs_all_visible = "torchrun's default";
  if (torchrun.virtual_local_rank) {
    if (job.plan.visible == Visibility::all) {
      reject_usage("--virtual-local-rank and --visible all contradict each other",
                   "leave one of them out");
    }
    if (job.plan.visible == Visibility::automatic) job.plan.visible = Visibility::own;
  }
  if (!job.grace) job.grace = grace_from_variable(env);
  if (!job.output.tag) job.output.tag = false;
  const bool unnamed = job.identity.run_id == JobIdentity{}.run_id && !torchrun.standalone;
  Environment variables;
  if (unnamed) variables["TORCHELASTIC_RUN_ID"] = job.identity.run_id;
  if (torchrun.virtual_local_rank) variables["LOCAL_RANK"] = "0";
  start_workers_as_torchrun(job, torchrun.logs, variables);
}

IgnoreRules torchrun_rules(const TorchrunRequest& torchrun, const JobRequest& job) {
  const bool is_alone = job.cluster.standalone;
  const bool names_a_port = !torchrun.endpoint.empty() && !torchrun.endpoint.ends_with(":0");
  const WorkerLogs& logs = torchrun.logs;
  return {
      {true, "--monitor-interval", "here: a worker's end is seen at once"},
      {true, "--start-method", "on a script, in torchrun too"},
      {torchrun.standalone, "--rdzv-backend=static --rdzv-endpoint --master-addr --master-port",
       "with --standalone, which takes a free port"},
      {torchrun.is_c10d, "--master-addr --master-port", "with --rdzv-backend c10d"},
      {!torchrun.endpoint.empty(), "--master-addr --master-port", "beside --rdzv-endpoint"},
      {is_alone, "--rdzv-conf --local-addr", "in a job of one node"},
      {is_alone && torchrun.node_rank > 0, "--node-rank", "in a job of one node"},
      {is_alone && torchrun.is_c10d && names_a_port, "--rdzv-endpoint", "in a job of one node"},
      {torchrun.run_path, "--module --no-python", "with --run-path"},
      {logs.teed.empty(), "--log-line-prefix-template", "without --tee"},
      {logs.folder == "/dev/null" && !logs.redirected.empty(), "--redirects",
       "with --log-dir /dev/null"},
      {job.plan.no_gpu, "--numa-binding=node", "in a job without GPUs"},
  };
}

Action define_torchrun(Options& options) {
  auto& torchrun = options.make_request<TorchrunRequest>();
  auto& job = options.make_request<JobRequest>();
  add_torchrun_options(options, torchrun, job);
  add_run_options(options, job);
  options.drop_repeated();
  for (Option& option : options.all) {
    if (option.names.front() == "-n")
      option.help = "Workers in the whole job, in place of --nproc-per-node.";
  }
  return [&](const Invocation& invocation) {
    if (torchrun.completion_shell) return print(completion_script(*torchrun.completion_shell));
    translate_torchrun(torchrun, invocation.operands, current_environment(), job);
    if (job.cluster.standalone) own_command_line().count_option = "--nproc-per-node";
    warn_of_unused_gpu_ids(torchrun, job);
    settle_watch_options(job);
    review_job_options(invocation, job, torchrun_rules(torchrun, job));
    return run_job(job);
  };
}

}  // namespace

void reject_own_options_after_torchrun(const Words& line) {
  if (line.empty() || line.front() != "torchrun") return;
  Options theirs;
  add_torchrun_options(theirs, theirs.make_request<TorchrunRequest>(),
                       theirs.make_request<JobRequest>());
  Options all;
  define_torchrun(all);
  const auto [settings, script] = parse_torchrun_words(all, slice(line, 1));
  Words own;
  Words rest{line.front()};
  for (const Setting& setting : settings) {
    Words& words = setting.option != nullptr && theirs.find(setting.name) == nullptr ? own : rest;
    words = concatenate(words, setting.words);
  }
  if (own.empty()) return;
  reject_usage(fmt::format("{} would go to PyTorch's own torchrun, which runs unless the word "
                           "torchrun comes straight after gpulaunch",
                           own.front()),
               Fix::with_program(concatenate(rest, script), own));
}

void reject_unsupported(const std::string& what, std::string instead) {
  throw Refusal(Finding{.id = "torchrun-unsupported",
                        .summary = "gpulaunch torchrun does not support " + what,
                        .fix = std::move(instead)},
                exit_status::usage);
}

const Command torchrun_command{
    .name = "torchrun",
    .usage = "[OPTIONS] SCRIPT [ARGS]",
    .summary = "Start a PyTorch script, with torchrun's options and defaults.",
    .examples =
        "gpulaunch torchrun --standalone --nproc_per_node=4 train.py --epochs 10\n"
        "gpulaunch torchrun --nproc-per-node gpu --tee 3 --log-dir logs -m package.train\n"
        "gpulaunch torchrun --nnodes 2 --node-rank 0 --master-addr a train.py",
    .first_options =
        "--nproc-per-node --gpu-ids --wait --detach --name --stall-timeout "
        "--timeout --max-restarts --simulate",
    .operands = Operands::program,
    .cpu_job_option = "--nproc-per-node cpu",
    .define = define_torchrun,
    .grammar = parse_torchrun_words,
};

}  // namespace gpulaunch
