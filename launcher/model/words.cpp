#include "launcher/model/words.hpp"

#include <algorithm>

#include "runtime/base/text.hpp"

namespace gpulaunch {

Words slice(const Words& words, size_t first, size_t last) {
  Words part;
  for (size_t i = first; i < std::min(last, words.size()); ++i) part.push_back(words[i]);
  return part;
}

Words concatenate(Words words, const Words& more, const Words& last) {
  for (const Words* part : {&more, &last}) words.insert(words.end(), part->begin(), part->end());
  return words;
}

std::string within(const std::string& folder, const std::string& path) {
  return path.starts_with('/') ? path : folder + "/" + path;
}

std::string with_folder_first(const std::string& list, const std::string& folder) {
  if (list.empty()) return folder;
  return split(list, ':').front() == folder ? list : folder + ':' + list;
}

Words folders_of(const Environment& env, std::string_view variable) {
  const std::string list = lookup(env, variable).value_or("");
  const auto entries = split(list, ':');
  return {entries.begin(), entries.end()};
}

size_t skip_options(const Words& words, size_t first, const OptionSyntax& syntax) {
  size_t next = first;
  while (next < words.size() && words[next].starts_with('-')) {
    const std::string& option = words[next++];
    if (option == "--") break;
    if (contains(option, "=")) continue;
    if (is_one_of(option, syntax.with_two_values)) {
      next += 2;
    } else if (is_one_of(option, syntax.exceptions) != syntax.takes_value) {
      ++next;
    }
  }
  return std::min(next, words.size());
}

Words option_values(const Words& options, std::string_view names) {
  Words values;
  for (size_t i = 0; i < options.size(); ++i) {
    const std::string& word = options[i];
    for (const std::string_view name : split_words(names)) {
      if (!word.starts_with(name)) continue;
      const std::string rest = word.substr(name.size());
      if (rest.empty()) {
        if (i + 1 < options.size()) values.push_back(options[i + 1]);
      } else if (rest.starts_with('=')) {
        values.push_back(rest.substr(1));
      } else if (name.size() == 2) {
        values.push_back(rest);
      }
    }
  }
  return values;
}

std::optional<Words> split_plain_command(std::string_view text) {
  Words words;
  bool in_word = false;
  char quote = 0;
  for (const char c : trim(text)) {
    const std::string_view special = quote == 0 ? "$`\\;&|<>(){}*?[~#!\n" : "$`\\";
    if (quote != '\'' && special.find(c) != std::string_view::npos) return std::nullopt;
    if (quote == 0 && (c == ' ' || c == '\t')) {
      in_word = false;
      continue;
    }
    if (!in_word) words.emplace_back();
    in_word = true;
    if (quote == 0 && (c == '\'' || c == '"')) {
      quote = c;
    } else if (quote != 0 && c == quote) {
      quote = 0;
    } else {
      words.back() += c;
    }
  }
  if (quote != 0 || words.empty()) return std::nullopt;
  return words;
}

}  // namespace gpulaunch
