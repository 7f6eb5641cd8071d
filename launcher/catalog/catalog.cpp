#include "launcher/catalog/catalog.hpp"

#include "launcher/catalog/sections.hpp"

namespace gpulaunch {

std::vector<CatalogSection> catalog() {
  return {
      // In the order in which a job meets them.
      mapping_section(),      driver_section(),  machine_section(), program_section(),
      python_section(),       cluster_section(), launch_section(),  watch_section(),
      profile_section(),      failure_section(), message_section(), queue_section(),
      verification_section(),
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
