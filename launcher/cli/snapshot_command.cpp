#include "launcher/cli/job_options.hpp"
#include "launcher/commands/snapshot/compare.hpp"
#include "launcher/commands/snapshot/snapshot.hpp"

namespace gpulaunch {
namespace {

Action define_snapshot(Options& options) {
  auto& request = options.make_request<SnapshotCommand>();
  options.set("-o,--output", "FILE", "Write it there, and not to stdout.", request.output);
  options.flag("--anonymous", "Replace the names of hosts, users and folders, addresses and UUIDs.",
               request.anonymous);
  options.flag("--no-timing", "Do not time start-up, which briefly uses the idle GPUs.",
               request.job.verify.level, VerifyLevel::none);
  options.flag("--deep", "Also test the idle GPUs, and keep their speeds for check --expect.",
               request.deep);
  options.duration("--timeout", "For each step that waits on the driver. Default: 180 s.",
                   request.job.verify.timeout);
  // It is JSON anyway; with this, so is a refusal.
  options.value("--json", "", "", [](const std::string&) {});
  add_simulate_option(options, request.job.simulate);
  return [&](const Invocation&) {
    if (request.deep && request.job.verify.level == VerifyLevel::none)
      reject_usage("--deep uses the idle GPUs, which --no-timing forbids", "leave out one of them");
    return write_snapshot(request);
  };
}

Action define_diff(Options& options) {
  auto& request = options.make_request<DiffCommand>();
  options.flag("--json", "Print the differences as JSON.", request.json);
  options.flag("--exit-code", "Exit with 1 if anything differs.", request.exit_code);
  return [&](const Invocation& invocation) {
    if (invocation.operands.size() < 2) {
      reject_usage("diff compares two machine files or more", "gpulaunch diff good.json bad.json");
    }
    request.machines = invocation.operands;
    return show_differences(request);
  };
}

}  // namespace

const Command snapshot_command{
    .name = "snapshot",
    .usage = "[OPTIONS]",
    .summary = "Save this machine's state, for diff, --simulate or a bug report.",
    .examples =
        "gpulaunch snapshot > \"$(hostname).json\"\n"
        "gpulaunch snapshot --anonymous -o machine.json",
    .define = define_snapshot,
};

const Command diff_command{
    .name = "diff",
    .usage = "[OPTIONS] FILE FILE...",
    .summary = "Show what differs between snapshots, likely causes first.",
    .examples =
        "gpulaunch diff fast.json slow.json\n"
        "gpulaunch diff node*.json\n"
        "gpulaunch snapshot | gpulaunch diff last-week.json -",
    .operands = Operands::anywhere,
    .define = define_diff,
};

}  // namespace gpulaunch
