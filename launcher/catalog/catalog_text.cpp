#include "launcher/catalog/catalog_text.hpp"

#include <fmt/core.h>

#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

std::string wrap(std::string_view text, size_t width) {
  std::string wrapped;
  size_t column = 0;
  for (const std::string_view word : split_words(text)) {
    const bool fits = column + 1 + word.size() <= width;
    if (column > 0) wrapped += fits ? ' ' : '\n';
    column = (fits && column > 0 ? column + 1 : 0) + word.size();
    wrapped += word;
  }
  return wrapped + '\n';
}

std::string escape_markdown(std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    if (contains("*<\\", {&letter, 1})) escaped += '\\';
    escaped += letter;
  }
  return escaped;
}

}  // namespace

std::string format_entry(const CatalogEntry& entry) {
  return fmt::format("{}: {}\n\n{}", entry.id, entry.title, wrap(entry.text, 80));
}

std::string catalog_list() {
  std::string text;
  for (const CatalogSection& section : catalog()) {
    text += fmt::format("{}{}\n", text.empty() ? "" : "\n", section.title);
    for (const CatalogEntry& entry : section.entries)
      text += fmt::format("  {:28} {}\n", entry.id, entry.title);
  }
  return text;
}

std::string catalog_markdown() {
  std::string text =
      "# Findings\n\n"
      "<!-- Made from launcher/catalog: gpulaunch explain --markdown > docs/findings.md -->\n\n"
      "Every problem that gpulaunch reports has one of these ids, which do not change between\n"
      "versions. `gpulaunch explain ID` prints the same text.\n";
  for (const CatalogSection& section : catalog()) {
    text += fmt::format("\n## {}\n", section.title);
    for (const CatalogEntry& entry : section.entries) {
      text += fmt::format("\n### {}\n\n", entry.id);
      text +=
          wrap(fmt::format("**{}.** {}", escape_markdown(entry.title), escape_markdown(entry.text)),
               100);
    }
  }
  return text;
}

}  // namespace gpulaunch
