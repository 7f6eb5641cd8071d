#include "launcher/commands/snapshot/snapshot.hpp"

#include <algorithm>
#include <set>

#include "launcher/commands/deep_check.hpp"
#include "launcher/commands/snapshot/redact.hpp"
#include "launcher/decide/placement/grant.hpp"
#include "launcher/job/placement.hpp"
#include "launcher/report/json_document.hpp"
#include "launcher/report/overwrite.hpp"
#include "launcher/system/notices.hpp"
#include "launcher/system/print.hpp"
#include "launcher/system/supervisor/guard.hpp"
#include "runtime/base/files.hpp"
#include "runtime/base/text.hpp"
#include "runtime/json/codec.hpp"

namespace gpulaunch {
namespace {

struct Snapshot {
  MachineFile file;   // As observed: see redact.hpp before it is shown.
  Findings findings;  // What it lacks. They quote nothing of the machine.
};

std::optional<int> card_of(const Machine& machine, const std::string& uuid) {
  for (const Gpu& gpu : machine.gpus) {
    if (gpu.uuid == uuid || std::ranges::count(gpu.mig_slices, uuid, &MigSlice::uuid) > 0) {
      return static_cast<int>(gpu.index);
    }
  }
  return std::nullopt;
}

// Under a mask, or CUDA_DEVICE_ORDER, the job's own view does not show CUDA's order.
std::vector<int> cuda_order(const Observed& seen, const JobRequest& request) {
  const Machine& machine = seen.machine;
  std::optional<CudaView> view = machine.cuda_view;
  const bool alike = std::ranges::all_of(
      machine.gpus, [&](const Gpu& gpu) { return gpu.name == machine.gpus.front().name; });
  if (alike || !view || (view->fault && view->fault->timed_out)) return {};
  Environment env = seen.env;
  if (env.erase("CUDA_VISIBLE_DEVICES") + env.erase("CUDA_DEVICE_ORDER") > 0) {
    ProbeRequest how{.depth = ProbeDepth::full, .on_waiting = tell_waiting};
    how.deadline = request.verify.timeout.value_or(how.deadline);
    view = probe_machine(env, how).cuda_view;
    clear_waiting();
  }
  std::vector<int> order;
  for (const std::string& uuid : view.value_or(CudaView{}).uuids) {
    const auto card = card_of(machine, uuid);
    if (card && std::ranges::count(order, *card) == 0) order.push_back(*card);
  }
  return order;
}

Finding not_timed(const Findings& reasons) {
  std::vector<std::string> ids;
  for (const Finding& reason : reasons) {
    if (reason.severity == Severity::error) ids.push_back(to_text(reason.id));
  }
  return {.id = "startup-not-timed",
          .severity = Severity::note,
          .summary = "the snapshot's start-up times are missing or incomplete: " + join(ids, ", "),
          .fix = "gpulaunch check"};
}

// As many ranks as there are idle GPUs, so that other people's jobs are left alone.
Placement lease_idle_gpus(JobRequest request, const Observed& seen, Leases& leases) {
  for (auto fewer = std::ssize(seen.machine.gpus) - 1;; request.plan.ranks = fewer--) {
    Placement placed = place_alone(request, seen, leases, Reservation::node_check);
    if (fewer <= 0 || !has_error(placed.findings())) return placed;
  }
}

/// False if the GPUs did not get through it.
bool add_deep_figures(const JobRequest& request, const Placement& placed, const Leases& leases,
                      Snapshot& snapshot) {
  Cluster alone;
  const Role role;
  const DeepCheck check =
      run_deep_check({request, role, alone}, placed, leases,
                     {read_grant(placed.seen.machine, placed.seen.env).devices});
  for (DeepResult result : check.results) {
    result.host = result.uuid = "";  // The file has them once, where --anonymous replaces them.
    if (result.memory_gbps) snapshot.file.deep.push_back(std::move(result));
  }
  std::set<std::string> ids;
  for (const Finding& finding : check.findings) {
    if (finding.severity != Severity::note) ids.insert(to_text(finding.id));
  }
  if (!ids.empty() || check.unknown) {
    snapshot.findings.push_back({.id = "deep-figures-doubtful",
                                 .severity = Severity::warning,
                                 .summary = ids.empty() ? "some GPUs could not be tested in full"
                                                        : "the deep check has found " +
                                                              join({ids.begin(), ids.end()}, ", "),
                                 .fix = "gpulaunch check --node --deep -v"});
  }
  return !check.broke_off;
}

void time_startup(JobRequest& request, bool deep, const Observed& seen, Snapshot& snapshot) {
  Leases leases(seen.env);
  const Descriptor mark = leases.mark_check();
  const Placement placed = lease_idle_gpus(request, seen, leases);
  if (has_error(placed.findings()))
    return snapshot.findings.push_back(not_timed(placed.findings()));
  if (deep && !add_deep_figures(request, placed, leases, snapshot)) return;
  request.verify.nccl = seen.program.nccl;
  request.verify.preflight = true;
  const Verification verification =
      verify_plan(seen.machine, placed.plan, request.verify, seen.env);
  if (has_error(verification.findings))
    snapshot.findings.push_back(not_timed(verification.findings));
  if (version_numbers(verification.nccl_version).size() > 1) {
    snapshot.file.nccl = verification.nccl_version;
  }
  for (const RankStartup& rank : verification.startup) {
    for (const StepTime& time : rank.steps) {
      snapshot.file.startup.push_back(
          {time.step, card_of(seen.machine, rank.uuid), time.wall_s, time.user_s, time.system_s});
    }
  }
}

Snapshot take_snapshot(JobRequest request, bool deep) {
  const Observed seen = observe(request, ProbeDepth::full);
  Snapshot snapshot;
  MachineFile& file = snapshot.file;
  file.machine = seen.machine;
  file.environment = seen.env;
  file.cuda_order = cuda_order(seen, request);
  const NcclCopy& nccl = seen.program.nccl.copy;
  if (seen.machine.simulated) {
    file.nccl = load_machine_file(*request.simulate).nccl;
  } else if (!nccl.path.empty()) {
    file.machine.host.libraries.try_emplace("libnccl.so.2", SystemLibrary{nccl.path});
    const std::string* version = known(nccl.version);
    if (version != nullptr && version_numbers(*version).size() > 1) file.nccl = *version;
  }
  if (request.verify.level != VerifyLevel::none) time_startup(request, deep, seen, snapshot);
  return snapshot;
}

}  // namespace

int write_snapshot(const SnapshotCommand& command) {
  if (command.output && !may_write_snapshot(*command.output)) {
    throw Refusal(
        Finding{.id = "report-unwritable",
                .summary = *command.output + " is not a snapshot, so it was not overwritten",
                .fix = "give -o another name, or remove that file"});
  }
  return run_guarded([&] {
    const Snapshot taken = take_snapshot(command.job, command.deep);
    MachineFile file = without_secrets(taken.file);
    if (command.anonymous) file = anonymous(std::move(file));
    Json document = json_document(file.machine.simulated, taken.findings);
    Fields fields(document);
    describe(fields, file);
    if (file.machine.simulated) tell("gpulaunch: SIMULATED machine\n");
    tell(taken.findings);
    if (!command.output) return print(document.pretty());
    write_file(*command.output, document.pretty());
    return 0;
  });
}

}  // namespace gpulaunch
