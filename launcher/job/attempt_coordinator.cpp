#include "launcher/job/attempt_coordinator.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include "launcher/cluster/agreement.hpp"
#include "launcher/job/job_checks.hpp"
#include "launcher/system/finding_text.hpp"
#include "launcher/system/notices.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {

void describe(Fields& field, GpuIncident& incident) {
  field("ranks", incident.ranks);
  field("fatal", incident.fatal);
  field("finding", incident.finding);
}

namespace {

using namespace std::chrono_literals;

// A scheduler's signal and a time limit reach every agent, and its own copy is the better one.
constexpr Duration time_for_own_signal = 300ms;
// Slurm's may go straight to the ranks, which would then have two.
constexpr Duration time_for_slurms_signal = 2s;
// Open MPI sends SIGKILL a second after SIGTERM, and the summary must be out by then.
constexpr Duration open_mpi_grace = 500ms;
constexpr Duration longest_default_grace = 30s;
constexpr Duration time_to_die = 20s;

// In intervals. Watchers look once in each, at moments of their own.
constexpr int time_for_other_watchers = 2;

struct AgentOutcome {
  Outcome outcome;
  MemoryKills memory;
  std::vector<GpuIncident> incidents;
};

void describe(Fields& field, AgentOutcome& part) {
  field("ending", part.outcome.ending);
  field("status", part.outcome.status);
  field("signal", part.outcome.signal);
  field("exits", part.outcome.exits);
  field("findings", part.outcome.findings);
  field("memory_kills", part.memory.count);
  field("memory_source", part.memory.source);
  field("killed_pids", part.memory.pids);
  field("memory_limit", part.memory.limit_bytes);
  field("memory", part.memory.machine_bytes);
  field("incidents", part.incidents);
}

struct EndVerdict {
  Ending ending{};
  int signal = 0;
  int status = 0;
  std::optional<int> rank;
  std::string headline;
};

void describe(Fields& field, EndVerdict& verdict) {
  field("ending", verdict.ending);
  field("signal", verdict.signal);
  field("status", verdict.status);
  field("rank", verdict.rank);
  field("headline", verdict.headline);
}

// The nodes' clocks started a little apart, but no failure elsewhere came before the first heard
// of.
void order_exits(std::vector<AgentOutcome>& outcomes, size_t origin) {
  const auto is_failure = [](const RankExit& exit) { return exit.status() != 0; };
  const auto& exits = outcomes[origin].outcome.exits;
  const auto first = std::ranges::find_if(exits, is_failure);
  if (first == exits.end()) return;
  for (size_t agent = 0; agent < outcomes.size(); ++agent) {
    for (RankExit& exit : outcomes[agent].outcome.exits) {
      if (agent != origin && (is_failure(exit) || exit.told_to_stop))
        exit.after = std::max(exit.after, first->after + 1us);
    }
  }
}

/// The whole job's outcome, of an end that began on the agent `origin`.
AgentOutcome merge_outcomes(std::vector<AgentOutcome> outcomes, size_t origin,
                            const Cluster& cluster) {
  order_exits(outcomes, origin);
  AgentOutcome all{outcomes[origin].outcome, outcomes[origin].memory};
  Outcome& outcome = all.outcome;
  outcome.exits.clear();
  outcome.elapsed = outcomes.front().outcome.elapsed;
  bool all_signalled = true;
  std::vector<HostFindings> stops;  // Several watchers may have ended the job for one reason.
  for (const AgentOutcome& part : outcomes) {
    std::ranges::copy(part.outcome.exits, std::back_inserter(outcome.exits));
    std::ranges::copy(part.incidents, std::back_inserter(all.incidents));
    stops.push_back({cluster.host_of(static_cast<int>(stops.size())), part.outcome.findings});
    all_signalled = all_signalled && part.outcome.signal != 0;
    if (outcome.signal == 0) outcome.signal = part.outcome.signal;
    if (all.memory.count == 0) all.memory = part.memory;
    if (outcome.status == 0) outcome.status = part.outcome.status;  // As for lost output.
  }
  std::swap(stops[0], stops[origin]);
  outcome.findings = merge_findings(stops, Naming::each_host);
  std::ranges::stable_sort(outcome.exits, {}, &RankExit::after);
  if (outcome.ending == Ending::interrupted && !all_signalled) {
    const auto agent = static_cast<int>(origin);
    outcome.findings.push_back(
        interrupted_agent(cluster.name_agent(agent), outcome.signal, {cluster.host_of(agent)}));
  }
  return all;
}

// The summary of a hardware failure takes the card from the incident, or else from the rank.
void name_faulty_hardware(Diagnosis& diagnosis, const std::vector<GpuIncident>& incidents,
                          const Agent& agent, const Placement& placed) {
  if (!diagnosis.rank || diagnosis.findings.back().id != "gpu-hardware-error") return;
  const auto rank = std::ranges::find(placed.whole_plan.ranks, *diagnosis.rank, &RankPlan::rank);
  if (rank == placed.whole_plan.ranks.end()) return;
  Finding& summary = diagnosis.findings.back();
  const auto incident = std::ranges::find_if(incidents, [&](const GpuIncident& each) {
    return each.fatal && std::ranges::count(each.ranks, rank->rank) > 0;
  });
  summary.gpus.emplace();
  for (const Device& gpu : rank->gpus) summary.gpus->push_back(gpu.uuid);
  confine_to_host(summary, rank->host, agent, placed);
  if (incident == incidents.end()) return;
  summary.gpus = incident->finding.gpus;
  summary.fix = incident->finding.fix;
}

}  // namespace

AttemptCoordinator::AttemptCoordinator(const Agent& agent, const Placement& placed, JobSpec& spec)
    // Its collective calls have no deadline: the other nodes' ranks may run on for hours.
    : agent_{agent.request, agent.role, agent.cluster, std::nullopt},
      placed_(placed),
      cluster_(agent.cluster),
      store_(cluster_, placed.plan.world_size,
             [this](int sender, const wire::Message& message) { receive(sender, message); }),
      patience_(spec.grace.value_or(longest_default_grace) + time_to_die),
      time_for_own_signal_(spec.env.contains("SLURM_STEP_ID") ? time_for_slurms_signal
                                                              : time_for_own_signal) {
  spec.env[wire::store_variable] = store_.address();
  spec.on_exit = [this](int rank, int /*status*/) { store_.rank_exited(rank); };
  if (cluster_.size() == 1) return;
  spec.on_ending = [this](Ending ending, int status) {
    on_ending(cluster_.index(), ending, status);
  };
  if (agent.role.task && agent.role.task->launcher == Launcher::open_mpi && !spec.grace)
    spec.longest_signal_grace = open_mpi_grace;
}

void AttemptCoordinator::receive(int agent, const wire::Message& message) {
  if (stalls_->receive(agent, message)) return;
  if (message[0] == "warning")
    return collect(agent, decode_text<Finding>(wire::text_at(message, 1)));
  const auto ending = wire::number_at(message, 1, static_cast<int>(Ending::stopped));
  on_ending(agent, static_cast<Ending>(ending), static_cast<int>(wire::number_at(message, 2, 255)));
}

Outcome AttemptCoordinator::wait(Supervisor& ranks, StallAlarm& stalls) {
  stalls_ = &stalls;
  ranks_ = &ranks;
  const auto stop = [this] {
    const int status = cluster_.aborted().value_or(Abort{}).status;
    if (status > exit_status::signal_base) {
      follower_ = cluster_.loop().after(time_for_own_signal_,
                                        [this, status] { follow(Ending::interrupted, status); });
    } else if (ranks_ != nullptr) {
      ranks_->stop(exit_status::refused, std::nullopt);
    }
  };
  cluster_.on_abort(stop);
  if (cluster_.aborted()) stop();
  store_.listen();
  Outcome outcome = ranks.wait();
  ranks_ = nullptr;
  return outcome;
}

void AttemptCoordinator::say(const Finding& finding) {
  const std::string text = format_finding(finding, wants_colour(STDERR_FILENO));
  ranks_ != nullptr ? ranks_->say(text) : tell_from_this_node(text);
}

void AttemptCoordinator::warn(const Finding& finding) {
  if (cluster_.size() == 1) {
    say(said_.emplace_back(finding));
  } else if (!cluster_.is_leader()) {
    cluster_.send_to_all({"warning", encode(finding).compact()});
    if (agent_.role.has_own_log) say(finding);
  } else {
    collect(0, finding);
  }
}

void AttemptCoordinator::collect(int agent, const Finding& finding) {
  if (collected_.empty()) {
    pause_ = cluster_.loop().after(agent_.request.watch.interval * time_for_other_watchers,
                                   [this] { say_collected(); });
  }
  collected_[agent].push_back(finding);
}

void AttemptCoordinator::say_collected() {
  std::vector<HostFindings> accounts;
  for (auto& [agent, findings] : std::exchange(collected_, {}))
    accounts.push_back({cluster_.host_of(agent), std::move(findings)});
  for (const Finding& finding : merge_findings(accounts, Naming::each_host))
    say(said_.emplace_back(finding));
}

Findings AttemptCoordinator::finish_warnings() {
  pause_.reset();
  say_collected();
  return std::move(said_);
}

void AttemptCoordinator::on_ending(int origin, Ending ending, int status) {
  if (origin_ || cluster_.aborted()) return;
  origin_ = origin;
  const bool is_own = origin == cluster_.index();
  if (is_own && status == exit_status::signal_base + SIGKILL && ending == Ending::interrupted) {
    const Finding lost = lost_agent(cluster_.name_agent(origin), 0, {}, {cluster_.host_of(origin)});
    return cluster_.abort({exit_status::refused, {lost}});
  }
  if (is_own || cluster_.is_leader()) {
    cluster_.send_to_all(
        {"ending", std::to_string(static_cast<int>(ending)), std::to_string(status)});
  }
  deadline_ = cluster_.loop().after(cluster_.is_leader() ? patience_ : 2 * patience_, [this] {
    const std::string awaited = cluster_.name_awaited();
    const Finding stuck =
        stuck_agent(awaited, "ending its ranks", patience_, cluster_.awaited_hosts());
    if (!awaited.empty()) cluster_.abort({exit_status::refused, {stuck}});
  });
  if (is_own) return;
  if (ending != Ending::interrupted && ending != Ending::timed_out) return follow(ending, status);
  follower_ = cluster_.loop().after(time_for_own_signal_, [=, this] { follow(ending, status); });
}

void AttemptCoordinator::follow(Ending ending, int status) {
  if (ranks_ == nullptr || ranks_->is_ending()) return;
  ranks_->end_with_peer(ending, status);
}

Diagnosis AttemptCoordinator::conclude(Outcome& outcome, Circumstances circumstances) {
  if (cluster_.size() == 1) return diagnose(outcome, placed_.whole_plan, circumstances);
  for (GpuIncident& incident : circumstances.incidents) {
    if (incident.fatal)
      confine_to_host(incident.finding, placed_.seen.machine.hostname, agent_, placed_);
  }
  auto outcomes =
      agent_.gather(AgentOutcome{outcome, circumstances.memory, circumstances.incidents}, "");
  Diagnosis diagnosis;
  if (cluster_.is_leader()) {
    const auto origin = static_cast<size_t>(origin_.value_or(0));
    const AgentOutcome all = merge_outcomes(std::move(outcomes), origin, cluster_);
    outcome = all.outcome;
    diagnosis =
        diagnose(outcome, placed_.whole_plan, {all.memory, circumstances.grace, all.incidents});
    name_faulty_hardware(diagnosis, all.incidents, agent_, placed_);
  }
  const EndVerdict own{outcome.ending, outcome.signal, diagnosis.status, diagnosis.rank,
                       has_error(diagnosis.findings) ? diagnosis.findings.back().summary : ""};
  const EndVerdict verdict = agent_.broadcast(own);
  outcome.ending = verdict.ending;
  outcome.signal = verdict.signal;
  diagnosis.status = verdict.status;
  diagnosis.rank = verdict.rank;
  if (!agent_.role.has_own_log || cluster_.is_leader() || verdict.status == 0) return diagnosis;
  if (verdict.ending == Ending::interrupted && !verdict.headline.empty()) {
    say({.id = "node-interrupted", .summary = verdict.headline});
  } else {
    tell_from_this_node(
        fmt::format("gpulaunch: the ranks have ended with status {}{}{}; {} has the summary\n",
                    verdict.status, verdict.headline.empty() ? "" : ": ",
                    printable(verdict.headline), printable(cluster_.name_agent(0))));
  }
  return diagnosis;
}

}  // namespace gpulaunch
