#include <array>

#include "launcher/catalog/sections.hpp"

namespace gpulaunch {

CatalogSection queue_section() {
  static constexpr auto entries = std::to_array<CatalogEntry>({
      {"queue-jobs-failed", "Some of a queue's jobs failed",
       "Every job was run, and those named ended with a status other than 0, or could not be "
       "started or logged. Each job's log holds its command and its output. Status 127 means "
       "that bash did not find the command, and 128+N that signal N ended it. The same command "
       "line with --pick failed runs only the jobs whose logs do not end in code 0."},
  });
  return {"Queues", entries};
}

}  // namespace gpulaunch
