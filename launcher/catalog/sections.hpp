#pragma once

#include "launcher/catalog/catalog.hpp"

namespace gpulaunch {

CatalogSection launch_section();
CatalogSection queue_section();
CatalogSection cluster_section();
CatalogSection program_section();
CatalogSection profile_section();
CatalogSection mapping_section();
CatalogSection watch_section();
CatalogSection python_section();
CatalogSection failure_section();
CatalogSection message_section();
CatalogSection driver_section();
CatalogSection machine_section();
CatalogSection verification_section();

}  // namespace gpulaunch
