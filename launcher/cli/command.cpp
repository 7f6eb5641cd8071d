#include "launcher/cli/command.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "launcher/cluster/role.hpp"
#include "launcher/system/notices.hpp"
#include "runtime/base/environment.hpp"
#include "runtime/base/error.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

std::string see_help(const Command& command) {
  return fmt::format("see gpulaunch {} --help", command.name);
}

[[noreturn]] void reject_unknown(const Command& command, const Options& options,
                                 const std::string& name) {
  Words names;
  for (const Option& option : options.all) {
    if (!option.help.empty()) names.insert(names.end(), option.names.begin(), option.names.end());
  }
  auto meant = name.size() > 2 ? closest_word(name, names) : std::nullopt;
  const auto longer =
      std::ranges::find_if(names, [&](const std::string& each) { return each.starts_with(name); });
  if (!meant && longer != names.end()) meant = *longer;
  std::string fix = meant ? fmt::format("did you mean {}?", *meant) : see_help(command);
  if (command.name == "run" && is_one_of(name, "--nproc_per_node --master_port --node_rank"))
    fix = "for torchrun's options, type gpulaunch torchrun; or " + fix;
  reject_usage(fmt::format("gpulaunch {} has no option {}", command.name, name), fix);
}

void apply(const Command& command, const Setting& setting) {
  const std::string value = setting.value.value_or("");
  try {
    setting.option->apply(value);
  } catch (const Failure& wanted) {
    const auto meant = closest_word(value, setting.option->choices);
    reject_usage(fmt::format("{} is '{}', but must be {}", setting.name, value, wanted.what()),
                 meant ? fmt::format("did you mean {}?", *meant) : see_help(command));
  }
}

std::vector<Setting> apply_site_defaults(const Command& command, const Options& options,
                                         const std::vector<Setting>& typed) {
  std::vector<Setting> taken;
  for (const Option& option : options.all) {
    if (option.variable.empty()) continue;
    const std::string value = own_variable(option.variable.c_str()).value_or("");
    if (value.empty() || std::ranges::count(typed, &option, &Setting::option) > 0) continue;
    if (!option.takes_value() && is_one_of(to_lower(value), "0 no false off")) continue;
    if (!option.takes_value() && !is_one_of(to_lower(value), "1 yes true on")) {
      reject_usage(fmt::format("{} is '{}', but must be 1 or 0", option.variable, value),
                   fmt::format("export {}=1", option.variable));
    }
    apply(command, taken.emplace_back(Setting{&option, option.variable, value}));
  }
  return taken;
}

/// How to name the option in the warning, if the rule covers it.
std::optional<std::string> covered_as(const IgnoreRule& rule, const Setting& typed) {
  const std::string& option = typed.option->names.back();
  const std::string value = typed.value.value_or("");
  if (is_one_of(option + '=' + value, rule.options)) return typed.name + ' ' + value;
  const bool among_all = is_one_of("*", rule.options) && !is_one_of('!' + option, rule.options);
  if (among_all || is_one_of(option, rule.options)) return typed.name;
  return std::nullopt;
}

bool is_given(const Invocation& invocation, std::string_view option, std::string_view value = "") {
  const auto gives = [&](const Setting& each) {
    return each.option->names.back() == option && contains(each.value.value_or(""), value);
  };
  return std::ranges::any_of(invocation.typed, gives) ||
         std::ranges::any_of(invocation.site_defaults, gives);
}

/// Whether this gpulaunch is the one, of those with the same command line, that comments on it.
bool prints_for_job(const Environment& env) {
  if (env.contains(hand_over_variable)) return false;
  try {
    const auto task = find_outer_task(env);
    return !task || task->rank == 0;
  } catch (const Refusal&) {
    return true;
  }
}

}  // namespace

std::span<const Command> all_commands() {
  static const std::array commands{
      run_command,     plan_command,     gpus_command, check_command,
      bench_command,   queue_command,    jobs_command, torchrun_command,
      explain_command, snapshot_command, diff_command,
  };
  return commands;
}

const Command* find_command(std::string_view name) {
  const auto found = std::ranges::find(all_commands(), name, &Command::name);
  return found != all_commands().end() ? &*found : nullptr;
}

std::optional<Invocation> apply_command_line(const Command& command, const Options& options,
                                             const Words& words) {
  auto [typed, operands] = command.grammar != nullptr
                               ? command.grammar(options, words)
                               : parse_words(options, words, command.operands == Operands::program);
  for (const Setting& setting : typed) {
    if (is_one_of(setting.words.front(), "-h --help")) return std::nullopt;
    if (setting.option == nullptr) reject_unknown(command, options, setting.name);
    own_command_line().options.push_back({setting.option->names, setting.words});
  }
  own_command_line().operands = operands;
  // A "--" after the program's name is the program's.
  const auto dashes = std::ranges::find(operands, "--");
  const bool is_ours = dashes == operands.begin() || command.operands != Operands::program;
  if (dashes != operands.end() && is_ours) operands.erase(dashes);

  Invocation invocation{operands, typed, apply_site_defaults(command, options, typed)};
  for (const Setting& setting : typed) {
    const Option& option = *setting.option;
    if (!option.takes_value() && setting.value && !option.help.empty()) {
      reject_usage(setting.name + " takes no value", "give " + setting.name + " alone");
    }
    if (option.takes_value() && !setting.value) {
      reject_usage(setting.name + " needs a value", setting.name + ' ' + option.value_name);
    }
    apply(command, setting);
  }
  if (command.operands == Operands::none && !operands.empty()) {
    reject_usage(
        fmt::format("gpulaunch {} takes only options, not '{}'", command.name, operands.front()),
        see_help(command));
  }
  return invocation;
}

Findings warn_of_ignored_options(const Invocation& invocation, const IgnoreRules& rules) {
  std::vector<Setting> left = invocation.typed;
  Findings findings;
  for (const IgnoreRule& rule : rules) {
    if (!rule.applies) continue;
    std::vector<std::string> names;
    std::erase_if(left, [&](const Setting& typed) {
      const auto name = covered_as(rule, typed);
      if (name && std::ranges::count(names, *name) == 0) names.push_back(*name);
      return name.has_value();
    });
    if (names.empty()) continue;
    const bool one = names.size() == 1;
    findings.push_back({.id = "option-ignored",
                        .severity = rule.severity,
                        .summary = fmt::format("{} {} no effect {}", join(names, ", "),
                                               one ? "has" : "have", rule.reason),
                        .fix = one ? "leave it out" : "leave them out"});
  }
  if (findings.empty() || is_given(invocation, "--skip-check", "option-ignored")) return {};
  if (prints_for_job(current_environment())) tell(findings, is_given(invocation, "--quiet"));
  append(command_line_warnings(), findings);
  return findings;
}

Findings& command_line_warnings() {
  static Findings warnings;
  return warnings;
}

}  // namespace gpulaunch
