#include "launcher/process/cpu_count.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>

namespace gpulaunch {

int count_allowed_cpus() {
  cpu_set_t allowed;
  if (::sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
  return static_cast<int>(std::max(::sysconf(_SC_NPROCESSORS_ONLN), 1L));
}

}  // namespace gpulaunch
