#pragma once

#include <string>

#include "launcher/catalog/catalog.hpp"

namespace gpulaunch {

/// The id and title, then the text, wrapped for a terminal.
std::string format_entry(const CatalogEntry& entry);
/// Every id and title, by section.
std::string catalog_list();
/// docs/findings.md.
std::string catalog_markdown();

}  // namespace gpulaunch
