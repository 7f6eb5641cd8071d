#include <fmt/core.h>

#include <algorithm>

#include "launcher/cli/help.hpp"
#include "launcher/model/catalog.hpp"
#include "runtime/base/text.hpp"
#include "runtime/machine/machine_file.hpp"

namespace gpulaunch {
namespace {

struct Offers {
  std::string typed;
  std::string kept;  // The start of `typed` that is already complete: "--bind=".
  std::string_view from_shell = "nothing";
  std::string lines;

  void add(std::string_view word, std::string_view meaning = "") {
    const std::string whole = kept + std::string(word);
    if (whole.starts_with(typed)) lines += fmt::format("{}\t{}\n", whole, meaning);
  }
};

void offer_findings(Offers& offers) {
  for (const CatalogEntry& entry : catalog()) offers.add(entry.id, entry.title);
}

void offer_commands(Offers& offers) {
  for (const Command& command : all_commands()) offers.add(command.name, command.summary);
}

void offer_values(Offers& offers, const Option& option) {
  // In a name such as "nsys|PATH", what is in lower case stands for itself.
  for (const std::string_view form : split(option.value_name, '|')) {
    if (form == "FILE" || form == "PATH") offers.from_shell = "files";
    if (form == "DIR") offers.from_shell = "folders";
    if (!form.empty() && form == to_lower(form)) offers.add(form);
  }
  if (option.names.back() == "--simulate") {
    for (const std::string& name : built_in_machine_names()) offers.add(name);
  } else if (is_one_of(option.names.back(), "--skip-check --restart-on")) {
    const size_t comma = offers.typed.rfind(',');
    if (comma != std::string::npos) offers.kept = offers.typed.substr(0, comma + 1);
    if (option.names.back() == "--skip-check") return offer_findings(offers);
    for (const char* cause : {"any", "machine", "hang"}) offers.add(cause);
  }
}

void offer_options(Offers& offers, const Options& options, bool takes_underscores) {
  const size_t equals = offers.typed.find('=');
  std::string typed = offers.typed.substr(0, equals);
  const bool has_underscores = takes_underscores && contains(typed, "_");
  if (has_underscores) std::ranges::replace(typed, '_', '-');
  if (const Option* option = options.find(typed);
      option != nullptr && equals != std::string::npos) {
    offers.kept = offers.typed.substr(0, equals + 1);
    offer_values(offers, *option);
    return;
  }
  for (const Option& option : options.all) {
    if (option.help.empty()) continue;
    for (std::string name : option.names) {
      if (has_underscores) std::replace(name.begin() + 2, name.end(), '-', '_');
      offers.add(name, option.help);
    }
  }
  offers.add("--help", "Show the options, with examples.");
}

void offer_operands(Offers& offers, const Command& command, bool first) {
  if (command.operands == Operands::none) return;
  if (command.name == "jobs") {
    for (const std::string_view word : split_words(first ? job_verbs : "last")) offers.add(word);
    return;
  }
  const bool is_program = command.operands == Operands::program && command.grammar == nullptr;
  offers.from_shell = is_program && first ? "programs" : "files";
  if (command.name == "explain") offer_findings(offers);
}

void offer_after(Offers& offers, const Command& command, Words words) {
  Options options;
  command.define(options);
  // queue's options may follow its JOB=1:4, and torchrun's may have underscores.
  for (std::string& word : words) {
    const bool is_range = command.grammar != nullptr && contains(word, "=") && word[0] != '-';
    if (is_range) word.insert(0, "--");
    std::ranges::replace(word, '_', '-');
  }
  const bool ends_at_operand = command.operands != Operands::anywhere;
  const auto [settings, operands] = parse_words(options, words, ends_at_operand);
  const auto dashes = std::ranges::count(operands, "--");
  const bool options_ended = ends_at_operand ? !operands.empty() : dashes > 0;
  const Option* last = settings.empty() ? nullptr : settings.back().option;
  if (last != nullptr && last->takes_value() && !settings.back().value) {
    offer_values(offers, *last);
  } else if (!options_ended &&
             (offers.typed.starts_with('-') || command.operands == Operands::none)) {
    offer_options(offers, options, command.name == "torchrun");
  } else {
    offer_operands(offers, command, std::ssize(operands) == dashes);
  }
}

void offer_first_word(Offers& offers) {
  offer_commands(offers);
  // Before a letter is typed, every program on PATH would bury the commands.
  if (offers.typed.empty()) return;
  offers.add("--version", "Show the version.");
  offers.add("--man", "Print the man page.");
  offers.add("--completion", "Print a shell's completion script.");
  offer_after(offers, run_command, {});
}

}  // namespace

std::string_view completion_script(std::string_view shell) {
  constexpr std::string_view for_bash =
#include "completion.bash.inc"
      ;
  constexpr std::string_view for_zsh =
#include "completion.zsh.inc"
      ;
  if (shell != "bash" && shell != "zsh") {
    reject_usage("--completion must be followed by bash or zsh",
                 "eval \"$(gpulaunch --completion bash)\"");
  }
  return shell == "bash" ? for_bash : for_zsh;
}

std::string complete_command_line(Words words) {
  Offers offers;
  if (!words.empty()) {
    offers.typed = words.back();
    words.pop_back();
  }

  if (words.empty()) {
    offer_first_word(offers);
  } else if (words == Words{"help"}) {
    offer_commands(offers);
  } else if (words == Words{"--completion"}) {
    offers.add("bash");
    offers.add("zsh");
  } else if (const Command* named = find_command(words.front())) {
    offer_after(offers, *named, {words.begin() + 1, words.end()});
  } else {
    offer_after(offers, run_command, words);
  }
  return fmt::format("{}\n{}", offers.from_shell, offers.lines);
}

}  // namespace gpulaunch
