#include <fmt/core.h>

#include <algorithm>

#include "launcher/cli/job_options.hpp"
#include "launcher/cli/queue_operands.hpp"
#include "launcher/commands/queue/launcher_jobs.hpp"
#include "launcher/commands/queue/queue.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

void add_options(Options& options, QueueRequest& request,
                 std::optional<std::string>& command_file) {
  options.group("As in Kaldi's run.pl, whose other options are ignored");
  options.integer("--gpu", "GPUs for each job, which waits for them. Default: 0.", request.gpus, 0);
  options.value("-tc,--max-jobs-run", "N",
                "The most jobs at once. Default: one for each CPU, or as the GPUs allow.",
                [&](const std::string& typed) {
                  const int most = read_integer(typed, 1, 1 << 30);
                  request.most_running = std::min(most, request.most_running.value_or(most));
                });
  options.choice("--pick", "Which jobs run again, by their logs. Default: all.", request.pick,
                 {"all", "failed", "incomplete"});

  options.group("gpulaunch's own");
  options.set("--from", "FILE", "Run each line of FILE as a job. - is standard input.",
              command_file);
  options.duration("--timeout", "End a job that has run this long. It fails with status 124.",
                   request.timeout, read_positive_duration);
  options.integer("--retries", "Run a job that fails up to this many times more.", request.retries,
                  0, 1000);
  JobRequest& job = request.job;
  add_recording_options(options, job.recording);
  options.integer("--jobs-per-gpu", "Let up to this many jobs share a GPU. Default: 1.",
                  request.jobs_per_gpu, 1, 16);
  options.set("--gpu-ids", "LIST", "Use only these GPUs.", job.plan.gpu_ids);
  options.flag("--allow-busy", "Also use GPUs that other programs use.", job.plan.allow_busy);
  add_min_free_memory_option(options, job.plan);
  add_mask_format_option(options, job.plan);
  options.duration("--wait-timeout",
                   "Give up after this long with no job running for want of GPUs.",
                   job.wait_timeout);
  options
      .duration("--grace",
                "Time to end before SIGKILL. Default: 30 s after a signal, 5 s after --timeout and "
                "for what a job leaves in the background.",
                job.grace)
      .site_default();
  add_skip_check_option(options, job);
  add_simulate_option(options, job.simulate);
}

// If a slip for one of these were ignored, the jobs would crowd one GPU without a word.
std::optional<std::string> option_meant(const std::string& name) {
  constexpr std::string_view gpu_counts =
      "gp gu pu gup pgu ggpu gppu ngpu ngpus numgpu numgpus gpusperjob gpuspertask gpusperrank "
      "usegpu gpunum gpucount gpuperjob";
  std::string bare = to_lower(name);
  std::erase_if(bare, [](char c) { return c == '-' || c == '_'; });
  const bool one_letter_off =
      bare.size() == 3 && (bare[0] == 'g') + (bare[1] == 'p') + (bare[2] == 'u') >= 2;
  if (is_one_of(bare, gpu_counts) || (one_letter_off && bare != "cpu") ||
      (bare.size() == 4 && bare.starts_with("gpu"))) {
    return "--gpu";
  }
  // Not by distance: --time is slurm.pl's.
  if (is_one_of(bare, "timeout timout timeot timeouts jobtimeout")) return "--timeout";
  if (is_one_of(bare, "retries retry retires retrys maxretries")) return "--retries";
  if (bare == "nogpu") return "--gpu 0";
  if (bare == "gpuid" || bare == "gpuids") return "--gpu-ids";
  return closest_word(
      name, {"--jobs-per-gpu", "--simulate", "--wait-timeout", "--allow-busy", "--mask-format"});
}

// Whoever types an option of run or check relies on it. Those of one letter are qsub's too.
void reject_option_of_other_command(const std::string& name) {
  if (is_one_of(name, "-q -v -N -x")) return;
  for (const Command& command : {run_command, check_command}) {
    Options options;
    command.define(options);
    const Option* option = options.find(name);
    if (option == nullptr || option->help.empty()) continue;
    std::string fix = "leave it out; gpulaunch queue --help lists the options";
    if (name == "--wait") fix = "leave it out: a queue always waits for GPUs";
    if (name == "-n") fix = "for the GPUs of each job, --gpu N; for the jobs at once, -tc N";
    reject_usage(fmt::format("{} is an option of gpulaunch {}, not of queue", name, command.name),
                 fix);
  }
}

// If an ignored option took the range or the log, the command's first word would become the log.
bool is_no_value(const std::string& name, const std::string& word, const Options& options) {
  return options.find(word) != nullptr || word.starts_with("--gpu=") ||
         (word.starts_with("JOB=") && contains(word, ":")) ||
         (is_one_of(name, "-q -v") && word.ends_with(".log") && !contains(word, "="));
}

/// run.pl's: the variables may stand among the options, and an unknown option is ignored, with
/// its value. The variables become the first operands.
ParsedWords parse_run_pl_words(const Options& options, Words words) {
  Words known;
  Words operands;
  auto word = words.begin();
  while (word != words.end()) {
    if (!word->starts_with('-')) {
      if (!is_assignment(*word)) break;
      operands.push_back(*word++);
      continue;
    }
    const std::string name = word->substr(0, word->find('='));
    const Option* option = options.find(name);
    if (const auto meant = option != nullptr ? std::nullopt : option_meant(name)) {
      reject_usage("gpulaunch queue has no option " + name, "did you mean " + *meant + "?");
    }
    if (option == nullptr) reject_option_of_other_command(name);
    const bool help = name == "-h" || name == "--help";
    const bool alone = help || name == "-V" || name == "--" || name != *word ||
                       (option != nullptr && !option->takes_value());
    const ptrdiff_t values = name == "-pe" ? 2 : 1;
    const auto end = word + std::min(alone ? 1 : 1 + values, words.end() - word);
    if (option != nullptr || help) {
      known.insert(known.end(), word, end);
    } else if (!alone && is_no_value(name, end[-1], options)) {
      reject_usage(fmt::format("{} would take {} for its value", name, end[-1]),
                   fmt::format("give {} a value, or leave it out: it is ignored", name));
    } else {
      own_command_line().options.push_back({{name}, {word, end}});
    }
    word = end;
  }
  operands.insert(operands.end(), word, words.end());
  return {parse_words(options, known, false).settings, operands};
}

Action define_queue(Options& options) {
  auto& request = options.make_request<QueueRequest>();
  auto& command_file = options.make_request<std::optional<std::string>>();
  add_options(options, request, command_file);
  return [&](const Invocation& invocation) {
    own_command_line().count_option = "--gpu";
    request.sweep = read_sweep(invocation.operands, command_file);
    request.job.argv = concatenate(
        {"queue"}, command_file ? Words{"--from", *command_file} : Words{}, invocation.operands);
    warn_of_ignored_options(invocation, {{request.gpus == 0,
                                          "--jobs-per-gpu --gpu-ids --allow-busy --min-free-memory "
                                          "--mask-format --wait-timeout --simulate",
                                          "on jobs that ask for no GPU with --gpu"}});
    request.launcher_variables = prepare_for_launchers(request);
    if (request.launcher_variables &&
        std::ranges::count(invocation.typed, "--mask-format", &Setting::name) == 0)
      request.job.plan.mask_format = MaskFormat::index;
    return run_queue(request);
  };
}

}  // namespace

const Command queue_command{
    .name = "queue",
    .usage = "[OPTIONS] [NAME=FIRST:LAST|NAME=A,B,C]... LOG COMMAND...",
    .summary = "Run a sweep, or the jobs of Kaldi's run.pl, over the free GPUs.",
    .examples =
        "gpulaunch queue --gpu 1 LR=1e-3,3e-4 SEED=1:3 log/LR-SEED.log ./trial --lr LR --seed "
        "SEED\n"
        "gpulaunch queue --gpu 1 --timeout 2h --retries 1 --from commands.txt log/JOB.log\n"
        "gpulaunch queue --gpu 1 JOB=1:100 log/JOB.log ./trial JOB\n"
        "gpulaunch queue --gpu 1 --pick failed JOB=1:100 log/JOB.log ./trial JOB\n"
        "gpulaunch queue JOB=1:8 log/sort.JOB.log sort part.JOB '|' uniq '>' sorted.JOB",
    .first_options = "--gpu --pick --from --timeout --retries --detach",
    .operands = Operands::program,
    .cpu_job_option = "--gpu 0",
    .define = define_queue,
    .grammar = parse_run_pl_words,
};

}  // namespace gpulaunch
