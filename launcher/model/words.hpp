#pragma once

// Reading other tools' command lines. A list of names is one string, with spaces between them.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/environment.hpp"

namespace gpulaunch {

using Words = std::vector<std::string>;

/// From `first` up to `last`, both cut to what there is.
Words slice(const Words& words, size_t first, size_t last = std::string::npos);
Words concatenate(Words words, const Words& more, const Words& last = {});

/// `path`, as a command that starts in `folder` means it.
std::string within(const std::string& folder, const std::string& path);
/// The entries of a variable such as PATH, with any empty ones.
Words folders_of(const Environment& env, std::string_view variable);
/// The value of such a variable with `folder` as its first entry.
std::string with_folder_first(const std::string& list, const std::string& folder);

/// How many values each of a tool's options takes. `--name=value` never takes another.
struct OptionSyntax {
  std::string_view exceptions;  // The options that differ from `takes_value`.
  bool takes_value = false;
  std::string_view with_two_values;
};

/// The place of the first word from `first` on that is no option, or words.size().
size_t skip_options(const Words& words, size_t first, const OptionSyntax& syntax);
/// Every value given to one of `names`, as `-e V`, `-eV`, `--env V` or `--env=V`.
Words option_values(const Words& options, std::string_view names);
/// The words of a shell command, if it is one command with nothing for the shell to expand.
std::optional<Words> split_plain_command(std::string_view text);

}  // namespace gpulaunch
