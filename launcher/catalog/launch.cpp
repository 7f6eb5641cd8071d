#include <array>

#include "launcher/catalog/sections.hpp"

namespace gpulaunch {

CatalogSection launch_section() {
  static constexpr auto entries = std::to_array<CatalogEntry>({
      {"usage", "The command line cannot be read",
       "An option is unknown, lacks its value or contradicts another. Nothing was started, and "
       "the exit status is 2. Options of gpulaunch go before the program: everything from the "
       "program on belongs to the program."},
      {"launcher-failed", "gpulaunch itself could not go on",
       "A system call that gpulaunch needs has failed, or one of its own processes was killed. "
       "The message names what was being attempted. Limits on processes (ulimit -u) and on open "
       "files (ulimit -Hn) are the usual causes. Every process of the job has been ended."},
  });
  return {"Starting and supervising", entries};
}

}  // namespace gpulaunch
