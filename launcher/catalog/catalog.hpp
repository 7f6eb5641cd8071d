#pragma once

#include <span>
#include <string_view>
#include <vector>

namespace gpulaunch {

/// The long text of a finding: what `explain ID` prints, and what --skip-check accepts.
struct CatalogEntry {
  std::string_view id;
  std::string_view title;  // One line.
  std::string_view text;   // What it means, why it happens and what to do, as one paragraph.
};

struct CatalogSection {
  std::string_view title;
  std::span<const CatalogEntry> entries;
};

std::vector<CatalogSection> catalog();
/// Null for an id that is not in the catalog.
const CatalogEntry* find_catalog_entry(std::string_view id);

}  // namespace gpulaunch
