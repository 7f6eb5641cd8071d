#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "launcher/cluster/store/store_server.hpp"
#include "launcher/system/process/installation.hpp"
#include "launcher/system/supervisor/supervisor.hpp"
#include "launcher/verify/trial.hpp"
#include "launcher/verify/trial_state.hpp"
#include "runtime/base/text.hpp"
#include "runtime/json/codec.hpp"

namespace gpulaunch {
namespace {

using namespace std::chrono_literals;

// Deadlines count ticks, so that time spent suspended by Ctrl-Z does not count.
constexpr Duration tick = 50ms;
constexpr Duration time_to_answer = 2min;

/// This agent's part in the trials.
struct VerifierLaunch {
  Cluster& cluster;
  const Plan& plan;
  const Environment& env;
  std::string nccl_path;
};

/// One with no groups sits the trial out.
verifier::Task task_for(const RankPlan& rank, const VerifierLaunch& launch, const Trial& trial,
                        const std::string& name) {
  verifier::Task task{.trial = name,
                      .rank = rank.rank,
                      .host = rank.host,
                      .ordinal = static_cast<int>(rank.device),
                      .ids_only = trial.ids_only,
                      .time_nvml = trial.time_nvml,
                      .judges_bandwidth = trial.judges_bandwidth,
                      .is_launch = trial.is_launch,
                      .nccl_path = launch.nccl_path,
                      .sweep = trial.sweep,
                      .deep = trial.deep};
  for (const Device& gpu : rank.gpus) task.gpus.push_back({gpu.uuid, gpu.pci});
  // Other agents' ranks may be on this GPU too, and at worst all of the node's are.
  if (launch.plan.shares_gpus) task.sharers = std::max(launch.plan.local_world_size, 1);
  for (int number = 0; const std::vector<int>& ranks : trial.groups) {
    if (std::ranges::count(ranks, rank.rank) > 0) {
      task.groups.push_back({number, format_ranges(ranks)});
      if (trial.one_by_one && number > 0) task.groups.back().after = number - 1;
      task.fate = trial.one_by_one ? "all" : std::to_string(number);
    }
    ++number;
  }
  return task;
}

RankLaunch launch_of(const RankPlan& rank, const verifier::Task& task, const Trial& trial) {
  RankLaunch launch{.rank = rank.rank,
                    .argv = {private_path("gpulaunch-verifier"), to_text(task)},
                    .env = rank.env,
                    .cpus = rank.cpus};
  // With 0, which overrides what a program asks for, NCCL's calls return before they are done.
  launch.env["NCCL_COMM_BLOCKING"] = "1";
  if (trial.nccl_switch) {
    const NcclSwitch& setting = nccl_switches()[*trial.nccl_switch % nccl_switches().size()];
    launch.env[std::string(setting.name)] = setting.value;
  }
  return launch;
}

void explain_crashes(Reports& reports, const Outcome& outcome) {
  for (verifier::Report& report : reports) {
    if (report.state != verifier::State::crashed || report.fault) continue;
    for (const RankExit& exit : outcome.exits) {
      if (exit.rank != report.rank) continue;
      std::string message =
          exit.signal != 0 ? fmt::format("signal {} ({})", exit.signal, ::strsignal(exit.signal))
                           : fmt::format("exit status {}", exit.code);
      const std::string_view last_words = split(trim(exit.last_stderr), '\n').back();
      if (!last_words.empty()) message += fmt::format(", after: {}", last_words);
      report.fault = {.message = message};
    }
  }
}

/// `name` must be the same on every agent, and new to the store.
Reports run_own_ranks(const VerifierLaunch& launch, StoreServer& store, const Trial& trial,
                      const std::string& name) {
  Cluster& cluster = launch.cluster;
  TrialState state(trial);
  std::map<int, std::string> halt_keys;
  JobSpec spec{
      .env = launch.env, .world_size = launch.plan.world_size, .internal = true, .grace = 1s};
  spec.env["GPULAUNCH_STORE"] = store.address();
  // It has one stream, and a context with fewer work queues is quicker to make and to end.
  if (trial.is_launch) spec.env.emplace("CUDA_DEVICE_MAX_CONNECTIONS", "1");
  for (const RankPlan& rank : launch.plan.ranks) {
    const verifier::Task task = task_for(rank, launch, trial, name);
    if (task.groups.empty()) continue;
    spec.ranks.push_back(launch_of(rank, task, trial));
    state.add_rank(rank.rank, rank.host);
    halt_keys[rank.rank] = verifier::halt_key(name, task.fate);
  }
  if (spec.ranks.empty()) return {};

  bool is_ending = false;
  spec.on_exit = [&](int rank, int status) {
    if (state.on_exit(rank, is_ending)) store.set(halt_keys.at(rank), "");
    is_ending = is_ending || status != 0;
  };
  store.on_set([&](int rank, const std::string& key, const std::string& value) {
    if (halt_keys.contains(rank) && key == verifier::report_key(name, rank)) {
      state.on_report(verifier::parse_report(value));
    }
  });

  Supervisor job(cluster.loop(), std::move(spec));
  const EventLoop::Handle ticker = cluster.loop().every(tick, [&] {
    for (const int rank : state.advance(tick)) store.set(halt_keys.at(rank), "");
    if (state.only_stuck_ranks_remain() || cluster.aborted())
      job.stop(exit_status::timeout, std::nullopt);
    if (!cluster.is_leader()) return;
    const std::string wait = state.long_wait();
    job.show_status(
        wait.empty() ? "" : fmt::format("gpulaunch: {}: waiting for {}", trial.purpose, wait));
  });
  const Outcome outcome = job.wait();
  store.on_set(nullptr);
  if (outcome.signal != 0) throw Refusal(Findings{}, exit_status::signal_base + outcome.signal);

  Reports reports = state.reports();
  explain_crashes(reports, outcome);
  return reports;
}

// Each agent keeps its own ranks' deadlines, step by step. This one is for an agent that is stuck.
Duration longest_time_of(const Trial& trial) {
  constexpr double most_steps = 10;
  const double turns = trial.one_by_one ? static_cast<double>(trial.groups.size()) : 1;
  const double step_s = std::max(trial.start_timeout_s, trial.collective_timeout_s);
  return time_to_answer + from_seconds(std::min(turns * most_steps * step_s, 1e7));
}

/// Collective: on the leader, everyone's entries by rank.
template <class Entry>
std::vector<Entry> gather_by_rank(Cluster& cluster, std::vector<Entry> own, Duration timeout) {
  if (cluster.size() == 1) return own;
  std::vector<Entry> all;
  for (const std::string& text :
       cluster.gather(encode(own).compact(), "the verification", timeout)) {
    for (Entry& entry : decode_text<std::vector<Entry>>(text)) all.push_back(std::move(entry));
  }
  std::ranges::stable_sort(all, {}, &Entry::rank);
  return all;
}

bool is_in_force(const NcclSwitch& wanted, const Machine& machine, const Environment& env) {
  if (const auto value = lookup(env, wanted.name)) return *value == wanted.value;
  return std::ranges::any_of(machine.host.nccl_settings, [&](const NcclSetting& setting) {
    return setting.name == wanted.name && setting.value == wanted.value;
  });
}

}  // namespace

std::string run_trials(const Machine& machine, const Plan& plan, const VerifyRequest& request,
                       const Environment& env,
                       const std::function<std::string(const TrialRunner&)>& lead) {
  std::optional<Cluster> alone;
  Cluster& cluster = request.cluster != nullptr ? *request.cluster : alone.emplace();
  const RankTable table =
      gather_by_rank(cluster, local_rank_table(machine, plan, env), time_to_answer);
  int number = 0;
  const auto take_part = [&](const Trial& trial) {
    StoreServer store(cluster, plan.world_size);
    store.listen();
    Reports own = run_own_ranks({cluster, plan, env, request.nccl.copy.path}, store, trial,
                                std::to_string(number++));
    return gather_by_rank(cluster, std::move(own), longest_time_of(trial));
  };
  for (Duration patience = time_to_answer; !cluster.is_leader();) {
    const wire::Message message = wire::unpack(cluster.broadcast("", patience));
    if (wire::text_at(message, 0) == "answer") return wire::text_at(message, 1);
    const auto trial = decode_text<Trial>(wire::text_at(message, 1));
    take_part(trial);
    patience = longest_time_of(trial);
  }
  TrialRunner runner{table, request, plan.simulated};
  runner.run = [&](const Trial& trial) {
    cluster.broadcast(wire::pack({"trial", encode(trial).compact()}), std::nullopt);
    return take_part(trial);
  };
  for (const NcclSwitch& each : nccl_switches()) {
    if (is_in_force(each, machine, env)) runner.switches_set.insert(each.name);
  }
  std::string answer = lead(runner);
  cluster.broadcast(wire::pack({"answer", answer}), std::nullopt);
  return answer;
}

}  // namespace gpulaunch
