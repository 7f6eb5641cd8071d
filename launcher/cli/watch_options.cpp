#include "launcher/cli/job_options.hpp"
#include "runtime/base/files.hpp"

namespace gpulaunch {

using namespace std::chrono_literals;

void add_interval_option(Options& options, Duration& interval) {
  options
      .value("--watch-interval", "DURATION", "How often to look at the GPUs. Default: 1 s.",
             [&interval](const std::string& typed) {
               interval = read_duration(typed);
               if (interval < 10ms || interval > 1h) throw Failure("a duration from 10ms to 1h");
             })
      .site_default();
}

void add_watch_options(Options& options, WatchRequest& request) {
  options.group("Watching");
  options.choice("--on-wrong-gpu", "What to do when a rank uses a GPU that is not its own.",
                 request.on_wrong_gpu, {"warn", "fail"});
  const auto limit = [](std::optional<Duration>& target) {
    return [&target](const std::string& typed) {
      target = read_duration(typed);
      if (target <= 0s) throw Failure("a duration above zero, such as 10m");
    };
  };
  options.value("--stall-timeout", "DURATION",
                "End the job, with status 124, once it has hung for this long. Where stacks do "
                "not explain a stall, NCCL is asked, which can crash its versions 2.26 to 2.28.",
                limit(request.stall_timeout));
  options.value("--progress-timeout", "DURATION",
                "End the job, with status 124, once no rank has printed a line for this long.",
                limit(request.progress_timeout));
  options.value("--progress", "TEXT",
                "Only lines that hold TEXT are progress, for that and for restarts.",
                [&request](const std::string& typed) {
                  if (typed.empty() || typed.find('\n') != std::string::npos)
                    throw Failure("a part of one line, such as loss");
                  request.progress_text = typed;
                });
  options.flag("--no-stacks", "Load nothing into the program, and attach no tool to it.",
               request.stacks, false);
  add_interval_option(options, request.interval);
  options.flag("--no-watch", "Do not watch the GPUs or the ranks. It implies --no-stacks.",
               request.enabled, false);
}

void settle_watch_options(JobRequest& job) {
  WatchRequest& request = job.watch;
  if (!request.enabled && (request.stall_timeout || request.on_wrong_gpu == OnWrongGpu::fail)) {
    const std::string option = request.stall_timeout ? "--stall-timeout" : "--on-wrong-gpu fail";
    reject_usage(option + " needs the watcher, which --no-watch turns off",
                 "leave out one of them");
  }
  if (!request.progress_text.empty() && !request.progress_timeout && job.identity.max_restarts == 0)
    reject_usage("--progress needs a time", Fix::this_command({"--progress-timeout", "10m"}));
  for (const std::string& word : job.argv) {
    const std::string name = base_name(word);
    if (name == "nsys" || name == "ncu") request.tensor_activity = false;
  }
}

}  // namespace gpulaunch
