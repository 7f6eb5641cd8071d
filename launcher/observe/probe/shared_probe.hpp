#pragma once

// The tasks that mpirun or srun starts on a node all ask the driver the same at the same moment,
// and it answers them one by one. So the first runs the probe, and those that come meanwhile get
// its answer. A task that may see another machine, as in a cgroup or container of its own, asks
// alone.

#include <functional>
#include <string_view>

#include "launcher/observe/probe/message.hpp"
#include "launcher/observe/probe/probe.hpp"

namespace gpulaunch {

/// What `ask` gives, in this process or in another task's.
ProbeMessage ask_together(std::string_view question, const Environment& env,
                          const ProbeRequest& request, const std::function<ProbeMessage()>& ask);

}  // namespace gpulaunch
