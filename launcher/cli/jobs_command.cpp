#include <fmt/core.h>

#include "launcher/cli/job_options.hpp"
#include "launcher/commands/jobs/jobs.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

struct JobsOptions {
  bool all = false;
  bool json = false;
  bool follow = false;
  std::optional<int> rank;
};

[[noreturn]] void reject_verb(const std::string& typed) {
  const auto verbs = split_words(job_verbs);
  auto meant = closest_word(typed, {verbs.begin(), verbs.end()});
  if (is_one_of(typed, "kill cancel")) meant = "stop";
  reject_usage(fmt::format("gpulaunch jobs has no '{}'", typed),
               meant ? fmt::format("did you mean gpulaunch jobs {}?", *meant)
                     : "gpulaunch jobs show " + shell_quote(typed));
}

int run_jobs(const JobsOptions& chosen, const Invocation& invocation) {
  const Words& words = invocation.operands;
  const std::string verb = words.empty() ? "list" : words.front();
  if (!is_one_of(verb, job_verbs)) reject_verb(verb);
  const bool lists = verb == "list";
  if (lists ? words.size() > 1 : words.size() != 2) {
    reject_usage(fmt::format("gpulaunch jobs {} takes {}", verb,
                             lists ? "no job" : "one job: a number, a name or last"),
                 lists ? "gpulaunch jobs show last" : "gpulaunch jobs lists them");
  }
  warn_of_ignored_options(invocation,
                          {{!lists, "--all", "but in a list"},
                           {!lists && verb != "show", "--json", "but with list and show"},
                           {verb != "logs", "--follow --rank", "but with logs"}});
  const JobFolder folder(current_environment());
  if (lists) return list_jobs(folder, chosen.all, chosen.json);
  const FoundJob job = find_job(folder, words[1]);
  if (verb == "show") return show_job(folder, job, chosen.json);
  if (verb == "logs") return print_output(folder, job, chosen.follow, chosen.rank);
  if (verb == "stacks") return print_stacks(job);
  return verb == "stop" ? stop_job(folder, job) : wait_for_job(folder, job);
}

Action define_jobs(Options& options) {
  auto& chosen = options.make_request<JobsOptions>();
  options.flag("--all", "List every job that is kept, not only the active and the latest.",
               chosen.all);
  options.flag("--json", "Print the list, or the job, as JSON.", chosen.json);
  options.flag("-f,--follow", "With logs: go on printing until the job ends.", chosen.follow);
  options.integer("--rank", "With logs: only this rank's lines.", chosen.rank, 0);
  return [&](const Invocation& invocation) { return run_jobs(chosen, invocation); };
}

std::string read_job_name(const std::string& typed) {
  constexpr size_t longest_name = 64;
  if (typed.find_first_not_of("0123456789") == std::string::npos || typed == "last" ||
      typed.starts_with('-') || typed.size() > longest_name || printable(typed) != typed) {
    throw Failure("a name of up to 64 bytes, such as bert, that is neither a number nor last");
  }
  return typed;
}

}  // namespace

void add_recording_options(Options& options, RecordingRequest& request) {
  options.flag("--detach", "Run in the background, keep the output, and print the job's number.",
               request.detach);
  options.set("--name", "NAME", "What gpulaunch jobs calls it.", request.name, read_job_name);
}

const Command jobs_command{
    .name = "jobs",
    .usage = "[list] | show|logs|stacks|stop|wait JOB [OPTIONS]",
    .summary = "List your jobs; see one's output or stacks; stop or wait for it.",
    .examples =
        "gpulaunch jobs\n"
        "gpulaunch jobs show last\n"
        "gpulaunch jobs logs bert -f",
    .operands = Operands::anywhere,
    .define = define_jobs,
};

}  // namespace gpulaunch
