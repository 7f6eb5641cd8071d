#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>

#include "launcher/cli/help.hpp"
#include "launcher/model/words.hpp"
#include "launcher/report/json_document.hpp"
#include "launcher/system/notices.hpp"
#include "launcher/system/print.hpp"
#include "launcher/system/process/installation.hpp"
#include "launcher/system/process/spawn.hpp"
#include "runtime/base/files.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

// With one of these closed, a pipe of our own would take its number and be given to the ranks.
void open_standard_descriptors() {
  for (int fd = 0; fd < 3; ++fd) {
    if (::fcntl(fd, F_GETFD) < 0) ::open("/dev/null", O_RDWR);
  }
}

// Takes the command's name off `words`. Without one, the command is `run`.
const Command& take_command(Words& words) {
  const std::string& first = words.front();
  if (const Command* command = find_command(first)) {
    own_command_line().head.push_back(first);
    words.erase(words.begin());
    return *command;
  }
  Words names;
  for (const Command& command : all_commands()) names.emplace_back(command.name);
  const auto meant = first.starts_with('-') ? std::nullopt : closest_word(first, names);
  if (meant && !contains(first, "/") && !path_exists(first) &&
      !find_program(first, current_environment())) {
    reject_usage(fmt::format("'{}' is neither a command nor a program", first),
                 fmt::format("did you mean gpulaunch {}?", *meant));
  }
  return run_command;
}

// What a refusal must know of a command line, even of one that cannot be parsed.
struct RefusalFormat {
  bool json = false;
  bool simulated = false;
  bool can_skip = false;  // The command has --skip-check.
};

RefusalFormat refusal_format(const Command& command, const Options& options, const Words& words) {
  RefusalFormat format{.simulated = !own_variable("GPULAUNCH_SIMULATE").value_or("").empty(),
                       .can_skip = options.find("--skip-check") != nullptr};
  for (size_t i = 0; i < words.size() && words[i] != "--"; ++i) {
    const Option* option = options.find(words[i]);
    format.json = format.json || (option != nullptr && words[i] == "--json");
    format.simulated = format.simulated || words[i].starts_with("--simulate");
    if (option != nullptr && option->takes_value()) {
      ++i;
    } else if (command.operands == Operands::program && command.grammar == nullptr &&
               !words[i].starts_with('-') && options.find("--json") == nullptr) {
      break;
    }
  }
  return format;
}

int dispatch(Words words, RefusalFormat& format) {
  if (words.empty()) {
    tell(general_help());
    return exit_status::usage;
  }
  if (words.front() == "help" && words.size() > 1) words = {words[1], "--help"};
  if (is_one_of(words.front(), "help --help -h")) return print(general_help());
  if (words.front() == "--version") return print("gpulaunch " VERSION "\n");
  if (words.front() == "--man") return print(manual_page(VERSION));
  if (words.front() == "--completion") return print(completion_script(words.back()));
  if (words.front() == "--complete") {
    return print(complete_command_line({words.begin() + 1, words.end()}));
  }

  const Command& command = take_command(words);
  own_command_line().cpu_job_option = command.cpu_job_option;
  Options options;
  const Action action = command.define(options);
  format = refusal_format(command, options, words);
  const auto invocation = apply_command_line(command, options, words);
  return invocation ? action(*invocation) : print(command_help(command, options));
}

Finding own_failure(const std::exception& failure) {
  int code = 0;
  if (const auto* own = dynamic_cast<const Failure*>(&failure)) code = own->code;
  if (const auto* other = dynamic_cast<const std::system_error*>(&failure)) {
    code = other->code().value();
  }
  Finding finding{.id = "launcher-failed", .summary = failure.what()};
  if (code == EMFILE) {
    finding.fix = "start fewer ranks, or ask for a higher limit on open files (ulimit -Hn)";
  } else if (code == EAGAIN) {
    finding.fix = "start fewer ranks, or raise the limit on processes (ulimit -u)";
  }
  return finding;
}

// The command that goes on, if every error allows that.
void offer_to_skip(const Findings& findings) {
  Words ids;
  for (const Finding& finding : findings) {
    if (finding.severity != Severity::error) continue;
    if (!finding.skippable) return;
    ids = concatenate(ids, {to_text(finding.id)}, finding.skip_with.value_or(Words{}));
  }
  if (ids.empty()) return;
  // As one word it is added to an earlier --skip-check, and does not replace it.
  const Fix command = Fix::this_command({"--skip-check=" + join(ids, ",")});
  tell("    as in: " + printable(command.text()) + '\n');
}

int report(const Refusal& refusal, RefusalFormat format) {
  Findings findings = refusal.findings();
  if (format.json) {
    for (const Finding& warning : command_line_warnings()) {
      if (!has_finding(refusal.findings(), warning.id)) findings.push_back(warning);
    }
    write_all(STDOUT_FILENO, json_document(format.simulated, findings).pretty());
    return refusal.status();
  }
  const bool is_about_machine =
      refusal.status() == exit_status::refused || refusal.status() == exit_status::timeout;
  if (format.simulated && is_about_machine) tell("gpulaunch: this machine is SIMULATED\n");
  tell(findings);
  if (format.can_skip) offer_to_skip(findings);
  return refusal.status();
}

}  // namespace
}  // namespace gpulaunch

int main(int argc, char** argv) {
  using namespace gpulaunch;
  open_standard_descriptors();
  RefusalFormat format;
  try {
    own_command_line().head = {argc > 0 ? argv[0] : "gpulaunch"};
    own_arguments().assign(argv + std::min(argc, 1), argv + argc);
    return dispatch(own_arguments(), format);
  } catch (const Refusal& refusal) {
    return report(refusal, format);
  } catch (const std::exception& failure) {
    return report(Refusal(own_failure(failure)), format);
  }
}
