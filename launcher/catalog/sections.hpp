#pragma once

#include "launcher/catalog/catalog.hpp"

namespace gpulaunch {

CatalogSection launch_section();

}  // namespace gpulaunch
