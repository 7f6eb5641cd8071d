#include "launcher/cli/job_options.hpp"
#include "runtime/base/error.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {

void add_profile_options(Options& options, ProfileRequest& request) {
  options.group("Profiling");
  options.value("--profile", "nsys|PATH", "Run the ranks under Nsight Systems, a report for each.",
                [&](const std::string& typed) {
                  if (typed != "nsys" && !contains(typed, "/")) throw Failure("nsys, or its path");
                  request.profiler = typed;
                });
  options.value("--profile-ranks", "LIST", "Which ranks are profiled: 0, 0-3,8 or all.",
                [&](const std::string& typed) {
                  request.ranks = parse_ranges(typed);
                  if (typed != "all" && (!request.ranks || request.ranks->empty())) {
                    throw Failure("ranks such as 0 or 0-3,8, or all");
                  }
                });
  options.flag("--gpu-metrics", "Also collect the GPUs' counters, by one rank for each GPU.",
               request.gpu_metrics);
  options.text("--profile-dir", "DIR", "Where the reports go. Default: the current folder.",
               request.folder);
  options.value("--profile-arg", "WORD",
                "A word for `nsys profile`, such as --profile-arg=--trace=cuda,nvtx. Repeat it.",
                [&](const std::string& typed) { request.arguments.push_back(typed); });
}

}  // namespace gpulaunch
