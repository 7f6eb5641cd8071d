#include "launcher/cli/help.hpp"

#include <fmt/core.h>

#include <cctype>
#include <map>
#include <vector>

#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

// A term and, in a column beside it, its wrapped description.
std::string describe_term(const std::string& term, std::string_view description, size_t column) {
  constexpr size_t width = 100;
  const std::string new_line = '\n' + std::string(column, ' ');
  const std::string head = fmt::format("  {:{}}", term, column - 2);
  return (head.ends_with("  ") ? head : "  " + term + new_line) +
         wrap(description, width - column, new_line);
}

std::string examples(const Command& command) {
  std::string text = "\nExamples:\n";
  for (const auto line : split(trim(command.examples), '\n')) text += fmt::format("  {}\n", line);
  return text;
}

// Left alone, roff turns these into typographer's marks, which a shell does not understand.
std::string roff(std::string_view text) {
  static const std::map<char, std::string> escapes{{'\\', "\\e"},  {'-', "\\-"},   {'\'', "\\(aq"},
                                                   {'`', "\\(ga"}, {'"', "\\(dq"}, {'~', "\\(ti"}};
  std::string escaped = text.starts_with('.') ? "\\&" : "";
  for (const char c : text) escaped += escapes.contains(c) ? escapes.at(c) : std::string(1, c);
  return escaped;
}

std::string roff_item(std::string_view term, std::string_view text, std::string_view value = "") {
  return fmt::format(".TP\n\\fB{}\\fR{}\n{}\n", roff(term),
                     value.empty() ? "" : " \\fI" + roff(value) + "\\fR", roff(text));
}

std::string manual_opening(std::string_view version) {
  std::string page = fmt::format(R"(.TH GPULAUNCH 1 "" "gpulaunch {}" "User Commands"
.nh
.ad l
.SH NAME
gpulaunch \- give each worker its own GPU, verify the GPUs, then start and watch the job
.SH SYNOPSIS
\fBgpulaunch\fR {}
)",
                                 version, roff(run_command.usage));
  for (const Command& command : all_commands()) {
    page += fmt::format(".br\n\\fBgpulaunch {}\\fR {}\n", command.name, roff(command.usage));
  }
  return page + R"(.SH DESCRIPTION
gpulaunch gives each rank of a job a GPU of its own, proves that the GPUs are distinct and can
all\-reduce, starts the ranks and watches them.
When something is wrong it says what, on which rank, and what to type next.
It needs no root, no daemon and no change to the program.
.PP
A rank is one copy of the program.
Everything from PROGRAM on belongs to the program, and so does stdout.
A DURATION reads as 90, 90s, 5m, 1h30m or 01:30:00.
)" + roff_item("-h, --help", "Show the commands or, after a command, its options.") +
         roff_item("--version", "Show the version.") +
         roff_item("--man", "Print this page, in roff.") +
         roff_item("--completion", "Print that shell's completion script.", "bash|zsh");
}

std::string manual_term(const Option& option) {
  return roff_item(join(option.names, ", "), option.description(), option.value_name);
}

// An option that is just as in `shared`, which are run's, is only named.
std::string manual_section(const Command& command, const Options& options, const Options& shared) {
  std::string title(command.name);
  for (char& c : title) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  std::string page = fmt::format(".SH GPULAUNCH {}\n{}\n", title, roff(command.summary));
  std::vector<std::string> as_in_run;
  for (const auto& [group, members] : options.groups()) {
    std::string items;
    for (const Option* option : members) {
      const Option* same = shared.find(option->names.front());
      if (command.name != "run" && same != nullptr && manual_term(*same) == manual_term(*option)) {
        as_in_run.push_back(join(option->names, ", "));
      } else {
        items += manual_term(*option);
      }
    }
    if (!items.empty()) page += fmt::format(".SS {}\n{}", roff(group), items);
  }
  if (!as_in_run.empty()) page += ".SS As for run\n" + roff(join(as_in_run, ", ")) + '\n';
  page += ".SS Examples\n";
  for (const auto line : split(trim(command.examples), '\n')) page += roff(line) + "\n.br\n";
  return page;
}

std::string manual_statuses() {
  const auto item = [](int status, std::string_view text) {
    return roff_item(std::to_string(status), text);
  };
  return ".SH EXIT STATUS\n"
         "When a rank fails, the status is that of the rank that caused the failure. Otherwise:\n" +
         item(0, "Success. For check, warnings too, unless --strict is given.") +
         item(exit_status::check_failed,
              "check found an error, a job of queue failed, or diff --exit-code found a "
              "difference.") +
         item(exit_status::usage, "Bad usage.") + item(exit_status::timeout, "A timeout.") +
         item(exit_status::refused, "gpulaunch refused the job, or failed itself.") +
         item(exit_status::not_executable, "PROGRAM cannot be run.") +
         item(exit_status::not_found, "PROGRAM was not found.") +
         roff_item(fmt::format("{}+N", exit_status::signal_base), "Signal N ended the job.");
}

std::string manual_environment(const std::map<std::string, std::string>& option_by_variable) {
  std::string page = R"(.SH ENVIRONMENT
.SS Site defaults
Each of these gives an option's default, which the command line overrides.
For an option without a value, set it to 1 or 0.
\fBgpulaunch plan\fR shows those that it took.
)";
  for (const auto& [variable, option] : option_by_variable) page += roff_item(variable, option);
  return page + ".SS Also read\n" +
         roff_item("CUDA_VISIBLE_DEVICES", "The job gets no GPU outside it.") +
         roff_item("GPULAUNCH_TOKEN", "The secret that nodes prove at a --rendezvous.") +
         roff_item("GPULAUNCH_RENDEZVOUS_DIR", "A shared folder where nodes find each other.") +
         roff_item("GPULAUNCH_LEASE_SCOPE", "Leases count only among jobs with the same value.") +
         roff_item("GPULAUNCH_STATE_DIR",
                   "Where jobs are recorded. Default: $XDG_STATE_HOME/gpulaunch.") +
         ".SS Set for each rank\n" +
         roff_item("CUDA_VISIBLE_DEVICES", "The GPUs that the rank sees.") +
         roff_item("RANK, WORLD_SIZE, LOCAL_WORLD_SIZE, GROUP_RANK, MASTER_ADDR, MASTER_PORT",
                   "As torchrun sets them.") +
         roff_item("LOCAL_RANK, GPULAUNCH_DEVICE", "The CUDA ordinal of the rank's GPU.") +
         roff_item("GPULAUNCH_RANK, GPULAUNCH_WORLD_SIZE, GPULAUNCH_LOCAL_RANK, GPULAUNCH_GPU_UUID",
                   "The rank's true place in the job, and its GPU.") +
         roff_item("OMP_NUM_THREADS", "Unless it is set: the rank's share of the cores.");
}

}  // namespace

std::string wrap(std::string_view text, size_t width, std::string_view new_line) {
  std::string wrapped;
  size_t column = 0;
  for (const std::string_view word : split_words(text)) {
    const bool fits = column + 1 + word.size() <= width;
    if (column > 0) wrapped += fits ? " " : new_line;
    column = (fits && column > 0 ? column + 1 : 0) + word.size();
    wrapped += word;
  }
  return wrapped + '\n';
}

std::string general_help() {
  std::string text =
      "gpulaunch starts a job on free GPUs, watches it, and says why it fails or hangs.\n\n"
      "Usage: gpulaunch [OPTIONS] [--] PROGRAM [ARGS]\n       gpulaunch COMMAND ...\n\n"
      "Commands:\n";
  for (const Command& command : all_commands()) {
    text += describe_term(std::string(command.name), command.summary, 12);
  }
  return text + R"(
Examples:
  gpulaunch torchrun --nproc_per_node=4 train.py
  gpulaunch -n 4 --detach python train.py

More: gpulaunch COMMAND --help, --version, --man, --completion bash|zsh
)";
}

std::string command_help(const Command& command, const Options& options) {
  std::string text =
      fmt::format("{}\n\nUsage: gpulaunch {} {}\n", command.summary, command.name, command.usage);
  auto groups = options.groups();
  std::vector<const Option*> first;
  for (const std::string_view name : split_words(command.first_options)) {
    const Option* option = options.find(name);
    for (auto& group : groups) {
      if (std::erase(group.second, option) > 0) first.push_back(option);
    }
  }
  groups.insert(groups.begin(), {"Most often needed", first});
  for (const auto& [title, members] : groups) {
    if (!members.empty()) text += fmt::format("\n{}:\n", title);
    for (const Option* option : members) {
      const std::string term(trim(join(option->names, ", ") + ' ' + option->value_name));
      text += describe_term(term, option->description(), 31);
    }
  }
  return text + examples(command);
}

std::string manual_page(std::string_view version) {
  std::string page = manual_opening(version);
  std::map<std::string, std::string> option_by_variable;
  Options of_run;
  run_command.define(of_run);
  for (const Command& command : all_commands()) {
    Options options;
    command.define(options);
    page += manual_section(command, options, of_run);
    for (const Option& option : options.all) {
      if (option.variable.starts_with("GPULAUNCH_")) {
        option_by_variable.emplace(option.variable, option.names.back());
      }
    }
  }
  return page + manual_statuses() + manual_environment(option_by_variable) + R"(.SH SEE ALSO
.BR nvidia\-smi (1),
.BR srun (1),
.BR mpirun (1)
.PP
\fBgpulaunch explain \-\-list\fR names every finding.
The full manual is in share/doc/gpulaunch, beside the folder that holds gpulaunch.
Start with docs/walkthrough.md there.
)";
}

}  // namespace gpulaunch
