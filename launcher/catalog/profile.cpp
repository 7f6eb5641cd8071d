#include <array>

#include "launcher/catalog/sections.hpp"

namespace gpulaunch {

CatalogSection profile_section() {
  static constexpr auto entries = std::to_array<CatalogEntry>({
      {"profiler-missing", "There is no working nsys",
       "--profile nsys needs Nsight Systems on PATH, on every node that runs a profiled rank. "
       "--profile also takes its path. The CUDA toolkit has one, and so does conda-forge's "
       "nsight-compute package, which installs without root."},
      {"gpu-metrics-unavailable", "nsys cannot collect a GPU's metrics",
       "nsys does not list the GPU among those whose counters it reads. It may be older than "
       "Turing, or newer than this nsys. A simulated GPU has no counters. The ranks are traced "
       "all the same."},
      {"profile-dir-unusable", "The reports cannot be written",
       "Reports go to the current folder, or to --profile-dir. gpulaunch tries the folder first, "
       "since nsys would find out only when the job is over."},
      {"profile-written", "Where the reports are",
       "Each profiled rank has a report, named for the job and the rank. Open it in the Nsight "
       "Systems application, or summarise it with nsys stats FILE."},
      {"profile-missing", "A profiled rank left no report",
       "nsys refused an option, the capture range was never reached, or nsys was killed before it "
       "had written the report: by a second Ctrl-C, by the scheduler, or at the end of --grace."},
  });
  return {"Profiling", entries};
}

}  // namespace gpulaunch
