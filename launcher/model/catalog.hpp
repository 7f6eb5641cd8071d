#pragma once
// The catalogue of findings is docs/findings.md, which is built into the program.

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "launcher/model/finding_id.hpp"

namespace gpulaunch {

/// Where the cause of a finding lies.
enum class FindingClass { unknown, program, machine, hang };
std::span<const std::string_view> enum_names(FindingClass cause);

struct CatalogEntry {
  std::string_view section;
  std::string_view id;
  std::string title;  // One line.
  std::string text;   // What it means, why it happens and what to do, as one paragraph.
  FindingClass cause = FindingClass::unknown;
};

std::string_view catalog_markdown();
const std::vector<CatalogEntry>& catalog();
std::vector<std::string> catalog_ids();
/// Null for an id that is not in the catalogue.
const CatalogEntry* find_catalog_entry(std::string_view id);
FindingClass class_of(FindingId id);

}  // namespace gpulaunch
