#pragma once

namespace gpulaunch {

/// The CPUs that this process may run on, which can be fewer than the machine's.
int count_allowed_cpus();

}  // namespace gpulaunch
