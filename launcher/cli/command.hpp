#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "launcher/cli/options.hpp"
#include "launcher/model/finding.hpp"

namespace gpulaunch {

struct Invocation {
  Words operands;
  std::vector<Setting> typed;
  std::vector<Setting> site_defaults;  // Those that were taken from the environment.
};

/// Returns the exit status, or throws Refusal or Failure.
using Action = std::function<int(const Invocation&)>;

enum class Operands {
  none,
  anywhere,  // Options may follow them.
  program,   // The first one ends the options.
};

struct Command {
  std::string_view name;
  std::string_view usage;    // What follows the name: "[OPTIONS] [--] PROGRAM [ARGS]".
  std::string_view summary;  // At most 68 columns, for the list of commands.
  std::string_view examples;
  std::string_view first_options;  // What most people need, which --help shows before the rest.
  Operands operands = Operands::none;
  std::string_view cpu_job_option = "--no-gpu";  // For fixes. Empty where it has no CPU jobs.
  Action (*define)(Options&) = nullptr;
  /// For a command that takes another tool's command line.
  ParsedWords (*grammar)(const Options&, Words) = nullptr;
};

// Each is defined beside its options.
extern const Command run_command, plan_command, gpus_command, check_command, bench_command,
    queue_command, jobs_command, torchrun_command, explain_command, snapshot_command, diff_command;

inline constexpr std::string_view job_verbs = "list show logs stacks stop wait";

/// Every command, `run` first.
std::span<const Command> all_commands();
/// Null if there is none of that name.
const Command* find_command(std::string_view name);

/// Applies site defaults, then the words that follow the command's name, which it also adds to
/// own_command_line(). Nothing means that --help was asked for. Throws a Refusal for bad usage.
std::optional<Invocation> apply_command_line(const Command& command, const Options& options,
                                             const Words& words);

/// An option that can have no effect says so. Each command lists the cases in a table of rules.
struct IgnoreRule {
  bool applies = false;
  /// With spaces between them, each by its last name in --help: "--grace" with any value,
  /// "--verify=ids" with that one. "*" is every option, less those written as "!--json".
  std::string_view options;
  std::string_view reason;  // Follows "has no effect".
  Severity severity = Severity::warning;
};
using IgnoreRules = std::vector<IgnoreRule>;

/// Warns of the typed options that a rule covers, each under the first such rule. A default from
/// the environment draws no word, since it serves many command lines. Returns the findings.
Findings warn_of_ignored_options(const Invocation& invocation, const IgnoreRules& rules);

/// All that has been said of the command line, for the JSON of a refusal.
Findings& command_line_warnings();

}  // namespace gpulaunch
