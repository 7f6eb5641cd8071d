#pragma once

#include <optional>
#include <string>

#include "launcher/cluster/outer_launcher.hpp"

namespace gpulaunch {

/// Text that all tasks of this job have in common, and no task of another job has. Where the
/// environment lacks it, this process's ancestors are read. Nothing if the job may span nodes and
/// they do not tell either.
std::optional<std::string> name_job(const OuterTask& task);

}  // namespace gpulaunch
