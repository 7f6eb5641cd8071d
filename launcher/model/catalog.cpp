#include "launcher/model/catalog.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "launcher/model/finding_id.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

std::string without_escapes(std::string_view markdown) {
  std::string text;
  for (size_t i = 0; i < markdown.size(); ++i) {
    if (markdown[i] == '\\' && i + 1 < markdown.size()) ++i;
    text += markdown[i];
  }
  return text;
}

// Its text so far is "**Title.** Sentences. Class: machine."
void split_paragraph(CatalogEntry& entry) {
  const std::string paragraph(trim(entry.text));
  const size_t title_end = paragraph.find(".** ");
  entry.title = without_escapes(paragraph.substr(2, title_end - 2));
  entry.text = without_escapes(paragraph.substr(title_end + 4));
  const auto classes = enum_names(entry.cause);
  for (size_t i = 0; i < classes.size(); ++i) {
    const std::string ending = " Class: " + std::string(classes[i]) + '.';
    if (!entry.text.ends_with(ending)) continue;
    entry.cause = static_cast<FindingClass>(i);
    entry.text.resize(entry.text.size() - ending.size());
  }
}

std::vector<CatalogEntry> read_catalog() {
  std::vector<CatalogEntry> entries;
  std::string_view section;
  for (const std::string_view line : split(catalog_markdown(), '\n')) {
    if (line.starts_with("## ")) {
      section = line.substr(3);
    } else if (line.starts_with("### ")) {
      entries.push_back({section, line.substr(4)});
    } else if (!line.empty() && !entries.empty()) {
      entries.back().text.append(line).append(" ");
    }
  }
  std::ranges::for_each(entries, split_paragraph);
  return entries;
}

}  // namespace

std::span<const std::string_view> enum_names(FindingClass /*cause*/) {
  static constexpr std::array<std::string_view, 4> names{"unknown", "program", "machine", "hang"};
  return names;
}

std::string_view catalog_markdown() {
  return
#include "findings.md.inc"
      ;
}

const std::vector<CatalogEntry>& catalog() {
  static const std::vector<CatalogEntry> entries = read_catalog();
  return entries;
}

std::vector<std::string> catalog_ids() {
  std::vector<std::string> ids;
  for (const CatalogEntry& entry : catalog()) ids.emplace_back(entry.id);
  return ids;
}

const CatalogEntry* find_catalog_entry(std::string_view id) {
  const auto entry = std::ranges::find(catalog(), id, &CatalogEntry::id);
  return entry == catalog().end() ? nullptr : &*entry;
}

std::optional<FindingId> FindingId::find(std::string_view name) {
  if (find_catalog_entry(name) == nullptr) return std::nullopt;
  FindingId id;
  from_text(name, id);
  return id;
}

// Takes any name, since the report of a later release may hold ids that this one lacks.
void from_text(std::string_view name, FindingId& id) {
  static std::set<std::string> names;
  id.name_ = *names.emplace(name).first;
}

FindingClass class_of(FindingId id) {
  const CatalogEntry* entry = find_catalog_entry(id.name());
  return entry != nullptr ? entry->cause : FindingClass::unknown;
}

}  // namespace gpulaunch
