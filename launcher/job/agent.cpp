#include "launcher/job/agent.hpp"

#include <algorithm>
#include <cstdlib>

#include "launcher/cluster/heartbeat.hpp"
#include "launcher/job/outer_start.hpp"
#include "launcher/system/notices.hpp"
#include "launcher/system/process/accounts.hpp"
#include "launcher/system/supervisor/guard.hpp"
#include "launcher/system/supervisor/signals.hpp"
#include "launcher/system/supervisor/waits.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

using namespace std::chrono_literals;

// NOLINTBEGIN(concurrency-mt-unsafe): there is one thread.
void apply_exports(const std::vector<std::string>& exports) {
  for (const std::string& entry : exports) {
    const size_t equals = entry.find('=');
    if (equals != std::string::npos)
      ::setenv(entry.substr(0, equals).c_str(), entry.c_str() + equals + 1, 1);
  }
}

void clean_environment_for_ranks() {
  for (const auto& [name, value] : current_environment()) {
    if (!name.starts_with(held_back_prefix)) continue;
    ::setenv(name.c_str() + held_back_prefix.size(), value.c_str(), 1);
    ::unsetenv(name.c_str());
  }
  ::unsetenv(token_variable);
  ::unsetenv(hand_over_variable);
  ::unsetenv(coordinator_variable);
}
// NOLINTEND(concurrency-mt-unsafe)

// Tasks share one log, so two report for the rest: one beside the leader, one on the next node.
bool reports_if_leader_is_lost(const Role& role) {
  if (!role.task || role.task->rank == 1) return true;
  return role.task->local_rank == 0 && role.task->rank < 2 * role.task->local_size.value_or(1);
}

int end_together(const Refusal& refusal, const Role& role, Cluster& cluster) {
  cluster.abort(as_abort(refusal, cluster));
  const Abort abort = cluster.aborted().value_or(Abort{});
  const bool leader_knows = cluster.leave();
  if (cluster.is_leader() || role.has_own_log ||
      (!leader_knows && reports_if_leader_is_lost(role))) {
    silence_notices(false);
    throw Refusal(abort.findings, abort.status);
  }
  return abort.status;
}

int run_recorded(const JobRequest& request, const Role& role, Cluster& cluster,
                 const AgentBody& body) {
  const Agent agent{request, role, cluster, step_timeout_of(request)};
  start_time_limit(request);  // For the files that it meets before it has its GPUs.
  Recorder recorder(cluster.is_leader() ? request.report : std::nullopt, new_record(request));
  return recorder.around([&] {
    try {
      return body(agent, recorder);
    } catch (const Refusal& refusal) {
      for (const Finding& finding : refusal.findings()) {
        const bool is_bad = is_one_of(finding.id.name(), "node-lost node-stuck node-missing");
        if (is_bad && finding.hosts) recorder.record.bad.add({.hosts = *finding.hosts});
      }
      throw;
    }
  });
}

int join_and_run(const JobRequest& request, const Role& role, const AgentBody& body) {
  const Rendezvous rendezvous = begin_rendezvous(request, role);
  Cluster cluster(rendezvous);
  if (cluster.size() == 1) return run_recorded(request, role, cluster, body);

  silence_notices(!cluster.is_leader());
  try {
    const int status = run_recorded(request, role, cluster, body);
    cluster.leave();
    return status;
  } catch (const Refusal& refusal) {
    return end_together(refusal, role, cluster);
  } catch (const std::exception& failure) {
    return end_together(Refusal(Finding{.id = "launcher-failed", .summary = failure.what()}), role,
                        cluster);
  }
}

}  // namespace

std::optional<TimePoint> start_time_limit(const JobRequest& request) {
  if (!request.timeout) return std::nullopt;
  const TimePoint deadline = Clock::now() + *request.timeout;
  limit_waits(deadline);
  return deadline;
}

Duration step_timeout_of(const JobRequest& request) {
  // An agent may be waiting for its driver: a probe is up to three children, each with a deadline.
  return 3 * request.verify.timeout.value_or(180s) + 30s;
}

JobRecord new_record(const JobRequest& request) {
  return {.command = request.command,
          .argv = request.argv,
          .simulated = request.simulate.has_value(),
          .findings = request.findings};
}

Abort as_abort(const Refusal& refusal, const Cluster& cluster) {
  Abort abort{refusal.status(), refusal.findings()};
  const std::string name = cluster.name_agent(cluster.index());
  if (!cluster.is_leader()) {
    for (Finding& finding : abort.findings) finding.evidence.push_back("on " + name);
  }
  if (abort.findings.empty() && abort.status > exit_status::signal_base)
    abort.findings = {
        interrupted_agent(name, abort.status - exit_status::signal_base, {own_host_name()})};
  return abort;
}

Rendezvous begin_rendezvous(const JobRequest& request, const Role& role) {
  Rendezvous rendezvous = role.rendezvous;
  if (!request.output.quiet) {
    rendezvous.on_long_wait = [](const std::string& what) {
      tell("gpulaunch: waiting for " + printable(what) + '\n');
    };
  }
  // Before the wait, since that is when the port is open.
  if (rendezvous.index == 0 || role.has_own_log)
    tell(apply_skips(role.findings, request.skipped_ids));
  if (rendezvous.size > 1) announce_signals(ending_signals());
  if (rendezvous.size > 1) record_waiting("the other nodes");
  return rendezvous;
}

Role find_role(const JobRequest& request) {
  apply_exports(request.cluster.exports);
  ClusterRequest nodes = request.cluster;
  if (!nodes.join_timeout) nodes.join_timeout = request.verify.timeout;
  return choose_role(nodes, current_environment());
}

int run_as_agent(const JobRequest& request, const Role& role, bool is_recorded,
                 const std::function<int()>& agent) {
  clean_environment_for_ranks();
  if (request.recording.detach && role.task) reject_detach(role.task->name);
  return is_recorded ? run_with_record(request.recording, request.argv, agent) : run_guarded(agent);
}

int run_agent(const JobRequest& request, const AgentBody& body) {
  const Role role = find_role(request);
  if (role.is_alone()) hand_over_if_needed(request);
  const bool is_recorded = request.command == "run" && (!role.task || role.task->rank == 0);
  return run_as_agent(request, role, is_recorded,
                      [&] { return join_and_run(request, role, body); });
}

}  // namespace gpulaunch
