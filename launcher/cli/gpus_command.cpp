#include <memory>

#include "launcher/cli/command.hpp"
#include "launcher/cli/job_options.hpp"
#include "launcher/cli/print.hpp"
#include "launcher/job/gpu_listing.hpp"
#include "launcher/job/notices.hpp"

namespace gpulaunch {
namespace {

struct GpusOptions {
  JobRequest request;
  bool json = false;
};

int list_gpus(const GpusOptions& options) {
  const Preparation job = observe(options.request, ProbeDepth::full);
  if (job.machine.gpus.empty()) throw Refusal(job.findings);
  const GpuListing listing = list_machine(job, Leases(job.env));
  if (options.json) return print(listing_document(listing).pretty());
  print(format_listing(listing));
  tell(listing.findings);
  return 0;
}

Action define(Options& options) {
  auto chosen = std::make_shared<GpusOptions>();
  options.flag("--json", "Print the list as JSON.", chosen->json);
  options.duration("--timeout", "How long to wait for the driver. Default: 180 s.",
                   chosen->request.verify.timeout);
  add_simulate_option(options, chosen->request.simulate);
  return [chosen](const Invocation& /*invocation*/) { return list_gpus(*chosen); };
}

}  // namespace

Command gpus_command() {
  return {.name = "gpus",
          .usage = "[--json]",
          .summary = "List each GPU: its three numbers, UUID, NUMA node, free memory and holders.",
          .examples = "gpulaunch gpus\nCUDA_VISIBLE_DEVICES=1 gpulaunch gpus --json",
          .define = define};
}

}  // namespace gpulaunch
