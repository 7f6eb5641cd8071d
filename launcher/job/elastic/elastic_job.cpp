#include "launcher/job/elastic/elastic_job.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "launcher/cluster/sockets.hpp"
#include "launcher/job/elastic/coordinator.hpp"
#include "launcher/job/elastic/elastic_node.hpp"
#include "launcher/job/outer_start.hpp"
#include "launcher/system/supervisor/guard.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

/// `total` is how many nodes the job has at most.
NodeCounts count_working_nodes(const ClusterRequest& cluster, int total) {
  const int most = std::min(total, cluster.nodes.value_or(total)) - cluster.spare_nodes;
  const int least = cluster.least_nodes.value_or(std::max(most, 1));
  if (least <= most) return {total, least, most};
  reject_usage(
      fmt::format(
          "the job has {}, but needs {} to work{}", count_of(static_cast<size_t>(total), "node"),
          least,
          cluster.spare_nodes > 0 ? fmt::format(" and {} to wait", cluster.spare_nodes) : ""),
      "give it more nodes: by the scheduler, by --hosts, or with --nnodes, --node-rank and "
      "--rendezvous on each; --nnodes counts the spares too");
}

std::string shape_of(const ClusterRequest& cluster) {
  std::string shape = cluster.nodes ? fmt::format("--nnodes {}", *cluster.nodes) : "all nodes";
  if (cluster.least_nodes)
    shape = fmt::format("--nnodes {}:{}", *cluster.least_nodes, cluster.nodes.value_or(0));
  return shape +
         (cluster.spare_nodes > 0 ? fmt::format(" --spare-nodes {}", cluster.spare_nodes) : "");
}

[[noreturn]] void reject_task_for_each_rank(const std::string& why) {
  reject_usage("a job that replaces or drops nodes needs one gpulaunch on each node, but " + why,
               "start one task on each node, and count its ranks with --nproc-per-node; an MPI "
               "program can only be started again as a whole");
}

int coordinate_steps(const JobRequest& request, const Role& role,
                     const std::vector<std::string>& hosts, NodeCounts counts) {
  EventLoop loop;
  NodePool pool(loop);
  Steps steps(loop, request, hosts, role.rendezvous);
  // So that no job runs for a week to learn that it cannot be written.
  const Recorder trial(request.report, {});
  Coordinator coordinator(loop, pool, request, counts, &steps);
  const Abort end = coordinator.run();
  Recorder recorder(coordinator.is_reported ? std::nullopt : request.report, coordinator.record);
  return recorder.around([&] {
    record_findings(recorder.record.findings);
    if (end.findings.empty()) return end.status;
    throw Refusal(end.findings, end.status);
  });
}

std::optional<int> hand_over_in_steps(JobRequest& request, Role role) {
  ClusterRequest& cluster = request.cluster;
  const Environment env = current_environment();
  const HandOverInput input = hand_over_input(request, cluster, env);
  std::vector<std::string> hosts = hosts_at_hand(input);
  std::erase_if(hosts, [&](const std::string& host) { return is_excluded(cluster, host); });
  std::optional<int> wanted = cluster.nodes;
  if (const auto ranks = request.plan.ranks; ranks && cluster.ranks_per_node && !wanted)
    wanted = std::max(*ranks / *cluster.ranks_per_node, 1) + cluster.spare_nodes;
  // A plain hand-over has the words for too few nodes.
  if (!cluster.least_nodes && wanted > std::ssize(hosts) && cluster.nodes) return std::nullopt;
  if (wanted < std::ssize(hosts) && wanted) hosts.resize(static_cast<size_t>(*wanted));

  const NodeCounts counts =
      count_working_nodes(cluster, std::max(static_cast<int>(hosts.size()), 1));
  if (counts.total == 1) {
    cluster.nodes = 1;
    return std::nullopt;
  }
  if (input.mpi) reject_task_for_each_rank(input.mpi->evidence);
  if (!cluster.ranks_per_node && std::ranges::any_of(input.hosts, [](const HostSlots& host) {
        return host.slots.has_value();
      }))
    reject_task_for_each_rank("the hosts' slots ask for one for each rank");
  if (request.recording.detach) reject_detach("srun or mpirun");
  role.rendezvous.shape = shape_of(cluster);
  return run_with_record(request.recording, request.argv,
                         [&] { return coordinate_steps(request, role, hosts, counts); });
}

/// Neither Slurm nor Open MPI need number its tasks in the order of the list of hosts.
size_t find_own_place(const std::vector<std::string>& hosts, const OuterTask& task) {
  const auto slurm_name = own_variable("SLURMD_NODENAME");
  const std::string own =
      task.launcher == Launcher::srun ? slurm_name.value_or("") : own_host_name();
  auto found = std::ranges::find_if(hosts, [&](const std::string& host) {
    return short_host_name(host) == short_host_name(own);
  });
  if (found == hosts.end()) found = std::ranges::find_if(hosts, is_this_node);
  return static_cast<size_t>(found != hosts.end() ? found - hosts.begin() : task.rank);
}

void join_step(const std::string& text, const OuterTask& task, Rendezvous& rendezvous) {
  auto step = decode_text<StepEnvironment>(text);
  rendezvous.index = step.numbers.at(find_own_place(step.hosts, task));
  rendezvous.job = step.job;
  rendezvous.secret = step.coordinator.secret = step.secret;
  rendezvous.leader = step.coordinator;
}

}  // namespace

std::optional<int> run_elastic_job(JobRequest& request) {
  ClusterRequest& cluster = request.cluster;
  if (cluster.least_nodes && request.plan.ranks) {
    reject_usage("-n fixes the number of ranks, but a range in --nnodes lets it change",
                 "count each node's ranks with --nproc-per-node; or keep -n, with --spare-nodes");
  }
  request.restarts.is_elastic = true;
  if (!cluster.join_timeout) cluster.join_timeout = request.verify.timeout;
  Role role = find_role(request);
  std::optional<int> status;
  if (role.is_alone()) status = hand_over_in_steps(request, role);
  const auto step = own_variable(coordinator_variable);
  if (role.is_alone() || (role.rendezvous.size == 1 && !step)) {
    if (!role.is_alone()) cluster.nodes = count_working_nodes(cluster, 1).total;
    request.restarts.is_elastic = false;
    cluster.least_nodes.reset();
    cluster.spare_nodes = 0;
    return status;
  }

  if (role.task && role.task->local_size > 1 && !step)
    reject_task_for_each_rank(role.task->name + " has started several here");
  if (role.task && !step && !cluster.least_nodes &&
      cluster.nodes.value_or(role.task->size) != role.task->size) {
    reject_usage(fmt::format("--nnodes is {}, but {} has started {} tasks",
                             cluster.nodes.value_or(0), role.task->name, role.task->size),
                 Fix::this_command({}, {"--nnodes"}));
  }
  const NodeCounts counts =
      step ? NodeCounts{} : count_working_nodes(cluster, role.rendezvous.size);
  if (step && role.task) join_step(*step, *role.task, role.rendezvous);
  role.rendezvous.shape = shape_of(cluster);
  cluster.node_rank = role.by_hand ? std::optional(role.rendezvous.index) : std::nullopt;
  // Any node may come to lead, and the coordinator keeps the port of the rendezvous.
  request.identity.master_addr = JobIdentity{}.master_addr;
  if (cluster.rendezvous && cluster.rendezvous->port == request.identity.master_port)
    request.identity.master_port = 0;
  limit_agent_stop(role.rendezvous.link_timeout * 3 / 4);
  const bool is_recorded = role.by_hand || (!step && role.rendezvous.index == 0);
  return run_as_agent(request, role, is_recorded,
                      [&] { return run_elastic_node(request, role, counts); });
}

}  // namespace gpulaunch
