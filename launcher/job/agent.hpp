#pragma once

#include <functional>

#include "launcher/cluster/cluster.hpp"
#include "launcher/cluster/role.hpp"
#include "launcher/job/job_request.hpp"
#include "launcher/report/record/recorder.hpp"
#include "runtime/json/codec.hpp"

namespace gpulaunch {

/// One of a job's agents. On a workstation it is the only one, and takes the same steps.
struct Agent {
  const JobRequest& request;
  const Role& role;
  Cluster& cluster;
  std::optional<Duration> step_timeout;

  // Cluster's collective calls, for values. The leader's own stay as they are.
  template <class T>
  [[nodiscard]] std::vector<T> gather(const T& own, std::string_view step) const {
    const std::string sent = cluster.is_leader() ? "" : encode(own).compact();
    std::vector<T> all;
    for (const std::string& text : cluster.gather(sent, step, step_timeout))
      all.push_back(all.empty() ? own : decode_text<T>(text));
    return all;
  }
  template <class T>
  [[nodiscard]] T scatter(const std::vector<T>& values) const {
    std::vector<std::string> texts(values.size());
    for (size_t i = 1; i < values.size(); ++i) texts[i] = encode(values[i]).compact();
    const std::string text = cluster.scatter(texts, step_timeout);
    return cluster.is_leader() ? values.front() : decode_text<T>(text);
  }
  template <class T>
  [[nodiscard]] T broadcast(const T& value) const {
    const std::string text = cluster.broadcast(encode(value).compact(), step_timeout);
    return cluster.is_leader() ? value : decode_text<T>(text);
  }
};

/// When --timeout runs out, if it starts now. No file may hold the job up beyond that. Not before
/// the guard forks: under a limit, a message starts a thread, which the agent would not inherit.
std::optional<TimePoint> start_time_limit(const JobRequest& request);

/// Runs `body` under run_guarded, once all the job's agents have joined, and writes its record; or
/// becomes srun or mpirun, which start this command again on each node.
///
/// The leader prints for all: on the others `tell` is silent, and `body` must print nothing. What
/// any of them throws ends them all, and is thrown by the leader.
using AgentBody = std::function<int(const Agent&, Recorder&)>;
int run_agent(const JobRequest& request, const AgentBody& body);

// Its steps, which the nodes of an elastic job take too.

/// Sets the variables of -x first. Throws Refusal.
Role find_role(const JobRequest& request);
/// Runs `agent` under run_guarded, in the environment that the ranks are to inherit.
int run_as_agent(const JobRequest& request, const Role& role, bool is_recorded,
                 const std::function<int()>& agent);
/// Says what there is to say before the wait for other agents.
Rendezvous begin_rendezvous(const JobRequest& request, const Role& role);
Duration step_timeout_of(const JobRequest& request);
JobRecord new_record(const JobRequest& request);
/// This agent's refusal, as the others are to hear it.
Abort as_abort(const Refusal& refusal, const Cluster& cluster);

}  // namespace gpulaunch
