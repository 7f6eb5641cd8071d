#include "runtime/verifier/rank.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "runtime/driver/nvml.hpp"
#include "runtime/json/codec.hpp"
#include "runtime/verifier/calls.hpp"
#include "runtime/verifier/deep/deep.hpp"
#include "runtime/verifier/exercise.hpp"
#include "runtime/verifier/group_exchange.hpp"
#include "runtime/verifier/identity.hpp"
#include "runtime/verifier/shared_files.hpp"
#include "runtime/verifier/sizing.hpp"

namespace gpulaunch::verifier {
namespace {

/// Only its time matters: NCCL starts NVML itself, and reports what that means for the job.
void start_nvml() {
  try {
    nvml::Api().init();
  } catch (const LoadFailure&) {
    return;
  }
}

std::optional<nccl::Api> load_nccl(const Task& task, Progress& progress) {
  progress.begin(Step::load_nccl);
  // A folder of stand-ins wins over the program's own copy, as it does for the driver.
  std::string path = driver_library_path(nccl::soname);
  if (path == nccl::soname && !task.nccl_path.empty()) path = task.nccl_path;
  try {
    nccl::Api api{SharedLibrary(path)};
    // Every other rank's report may leave its node, and paths do not travel.
    const std::string loaded = task.rank == 0 ? api.library.path() : "";
    progress.note([&](Report& report) { report.nccl_path = loaded; });
    return api;
  } catch (const LoadFailure& failure) {
    progress.note([&](Report& report) { report.nccl_load_error = failure.what(); });
    return std::nullopt;
  }
}

std::string nccl_version(const nccl::Api& nccl) {
  int code = 0;
  return nccl.version(&code) == nccl::Result::success ? nccl::format_version(code) : "before 2.3";
}

/// Whether every member has the GPU meant for it, no two have the same one, and all have NCCL.
bool agree_to_start_nccl(GroupExchange& exchange) {
  const auto judge = [](const std::vector<std::string>& texts) {
    std::vector<Identity> all;
    for (const std::string& text : texts) all.push_back(decode_text<Identity>(text));
    const bool ready = std::all_of(all.begin(), all.end(), [](const Identity& identity) {
      return identity.as_planned && !identity.nccl_version.empty();
    });
    return ready && find_duplicates(all).empty() ? "go" : "stop";
  };
  return exchange.decide("identity", judge) == "go";
}

State do_task(const Task& task, Progress& progress) {
  World world = World::join();
  world.set_timeout(std::chrono::hours(24));  // The agent times the rank that is being waited for.
  std::vector<GroupExchange> exchanges;
  for (const Group& group : task.groups) exchanges.emplace_back(world, progress, task, group);
  const bool has_peers = exchanges.at(0).size() > 1;

  progress.begin(Step::load_driver);
  const cuda::Api cuda;
  if (task.time_nvml) {
    progress.begin(Step::nvml);
    start_nvml();
  }
  progress.begin(Step::cu_init);
  call(cuda, cuda.init, 0U);
  Identity identity = identify(cuda, task);

  const bool wants_nccl = !task.ids_only && (has_peers || task.sweep);
  const std::optional<nccl::Api> nccl = wants_nccl ? load_nccl(task, progress) : std::nullopt;
  if (nccl) identity.nccl_version = nccl_version(*nccl);
  progress.note([&](Report& report) { report.identity = identity; });
  if (task.deep && identity.as_planned) run_deep_test(cuda, task, progress);
  if (task.ids_only || task.deep) return State::done;

  // Settled before any context is made: on a GPU in exclusive mode a second one would fail, and
  // hide that the cause is a duplicate.
  for (GroupExchange& exchange : exchanges) exchange.submit("identity", encode(identity).compact());
  if (!wants_nccl && !identity.as_planned) return State::done;
  for (GroupExchange& exchange : exchanges) {
    if (wants_nccl && !agree_to_start_nccl(exchange)) return State::done;
  }

  progress.begin(Step::context);
  Workspace workspace(cuda, task.ordinal);
  progress.begin(Step::first_kernel);
  workspace.load_kernels();
  progress.note([&](Report& report) { report.checked_on_gpu = workspace.has_kernels(); });
  if (!nccl) return State::done;

  for (size_t at = 0; at < exchanges.size(); ++at) {
    progress.note([&](Report& report) { report.results.push_back({task.groups[at].number}); });
    exercise_group(*nccl, workspace, exchanges[at], progress,
                   {.sweep = task.sweep,
                    .sharers = task.sharers,
                    .least_bytes = task.judges_bandwidth ? judged_bytes : 0,
                    .is_launch = task.is_launch,
                    .is_last = at + 1 == exchanges.size()});
  }
  return State::done;
}

}  // namespace

void run_rank(const Task& task) {
  remove_shared_files_on_signal();
  Progress progress(task);
  try {
    progress.end(do_task(task, progress));
  } catch (const CallFailure& failure) {
    progress.end(State::failed, failure.fault);
  } catch (const LoadFailure& failure) {
    progress.end(State::failed, Fault{fmt::format("dlopen {}", cuda::soname), 0, failure.what()});
  } catch (const MissingRanks&) {
    progress.end(State::halted);
  } catch (const std::exception& error) {
    progress.end(State::crashed, Fault{.message = error.what()});
  }
}

}  // namespace gpulaunch::verifier
