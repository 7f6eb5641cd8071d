#include "launcher/catalog/catalog.hpp"

#include "launcher/catalog/sections.hpp"

namespace gpulaunch {

std::vector<CatalogSection> catalog() {
  return {
      mapping_section(), launch_section(), program_section(),      failure_section(),
      message_section(), driver_section(), verification_section(), queue_section(),
  };
}

const CatalogEntry* find_catalog_entry(std::string_view id) {
  for (const CatalogSection& section : catalog()) {
    for (const CatalogEntry& entry : section.entries) {
      if (entry.id == id) return &entry;
    }
  }
  return nullptr;
}

}  // namespace gpulaunch
