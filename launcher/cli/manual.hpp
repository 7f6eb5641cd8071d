#pragma once

#include <string>
#include <string_view>

namespace gpulaunch {

/// gpulaunch(1) in roff, from the tables of commands and options.
std::string manual_page(std::string_view version);

}  // namespace gpulaunch
