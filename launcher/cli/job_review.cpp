#include <fmt/core.h>

#include "launcher/cli/job_options.hpp"
#include "launcher/cluster/role.hpp"
#include "launcher/cluster/sockets.hpp"
#include "launcher/job/observed.hpp"
#include "launcher/job/outer_start.hpp"
#include "launcher/system/notices.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

constexpr int most_ranks_on_a_node = 8192;

/// The nodes, or the tasks of an outer launcher, that will meet. Nothing if it cannot be told yet.
std::optional<int> count_agents(const ClusterRequest& cluster, const Environment& env) {
  if (!env.contains(hand_over_variable)) {
    if (cluster.standalone) return 1;
    if (cluster.node_rank) return cluster.nodes.value_or(1);
  }
  try {
    if (const auto task = find_outer_task(env)) return task->size;
    if (cluster.hosts || cluster.hostfile) return std::nullopt;
    if (cluster.nodes) return cluster.nodes;
    const auto allocation = find_allocation(env, own_host_name());
    return allocation ? allocation->nodes : 1;
  } catch (const Refusal&) {
    return std::nullopt;  // The job itself says what is wrong with the variables.
  }
}

void reject_too_many_ranks(const JobRequest& job) {
  const auto reject = [](std::string_view option, int ranks) {
    reject_usage(fmt::format("{} {} asks for more than the {} ranks that a node can have", option,
                             ranks, most_ranks_on_a_node),
                 "start fewer ranks; for many independent jobs, see gpulaunch queue --help");
  };
  const int each = job.cluster.ranks_per_node.value_or(0);
  if (each > most_ranks_on_a_node) reject("--nproc-per-node", each);
  const int ranks = job.plan.ranks.value_or(0);
  if (ranks <= most_ranks_on_a_node) return;
  const auto agents = count_agents(job.cluster, current_environment());
  if (agents && ranks > int64_t{*agents} * most_ranks_on_a_node) reject("-n", ranks);
}

/// The hosts that gpulaunch would start the job on, where an option chooses among them.
std::vector<std::string> hosts_to_choose_from(const JobRequest& job) {
  const ClusterRequest& cluster = job.cluster;
  if (cluster.spare_nodes == 0 && cluster.excluded_hosts.empty()) return {};
  const Environment env = current_environment();
  if (cluster.standalone || cluster.node_rank || find_outer_task(env)) return {};
  return hosts_at_hand(hand_over_input(job, cluster, env));
}

// The tasks of an MPI program meet as nodes do, even on one node.
bool has_nobody_to_meet(const JobRequest& job) {
  const Environment env = current_environment();
  if (count_agents(job.cluster, env) != 1) return false;
  return !job.may_need_mpi() || !program_of(job, env).mpi;
}

}  // namespace

void warn_of_command_line(JobRequest& job, const Findings& found) {
  const Findings findings = apply_skips(found, job.skipped_ids);
  tell(findings);
  append(job.findings, findings);
  append(command_line_warnings(), findings);
}

void review_job_options(const Invocation& invocation, JobRequest& job, IgnoreRules rules) {
  ClusterRequest& cluster = job.cluster;
  const std::vector<std::string> all_hosts = hosts_to_choose_from(job);
  std::vector<std::string> hosts = all_hosts;
  std::erase_if(hosts, [&](const std::string& host) { return is_excluded(cluster, host); });
  bool maps_spares = false;
  if (job.command != "run") {
    // It is over in a moment, and is of all the nodes that there are.
    if (cluster.least_nodes && !cluster.node_rank) cluster.nodes.reset();
    cluster.least_nodes.reset();
    const int all = cluster.nodes.value_or(static_cast<int>(hosts.size()));
    if (cluster.spare_nodes > 0 && !hosts.empty())
      cluster.nodes = std::max(all - cluster.spare_nodes, 1);
    maps_spares = hosts.empty() && !own_variable(hand_over_variable);
    cluster.spare_nodes = 0;
  }
  reject_too_many_ranks(job);
  const bool would_meet = cluster.rendezvous || cluster.join_timeout || cluster.link_timeout;
  const bool shows_no_rank = job.output.shown_ranks && job.output.shown_ranks->empty();
  const bool excludes_nothing =
      !cluster.excluded_hosts.empty() && hosts == all_hosts && !own_variable(hand_over_variable);
  const IgnoreRules shared{
      {job.plan.no_gpu,
       "--visible --mask-format --bind=numa --gpus-per-rank=1 --oversubscribe --allow-busy --wait "
       "--min-free-memory --wait-timeout --verify=ids --verify=all-reduce --on-wrong-gpu",
       "in a job without GPUs"},
      {job.plan.no_gpu && !job.watch.stacks, "--watch-interval", "with neither GPUs nor stacks"},
      {!job.watch.enabled, "--watch-interval --on-wrong-gpu=warn", "with --no-watch"},
      {shows_no_rank, "--tag", "with --show-ranks none: a log file is never tagged"},
      {job.profile.profiler.empty(), "--profile-ranks=all", "without --profile"},
      {would_meet && has_nobody_to_meet(job), "--rendezvous --join-timeout --link-timeout",
       "in a job of one node"},
      {job.identity.max_restarts == 0 && !cluster.is_elastic(), "--restart-on",
       "without --max-restarts"},
      {excludes_nothing && all_hosts.empty(), "--exclude",
       "where gpulaunch does not choose the nodes"},
      {excludes_nothing, "--exclude", "here: it names none of the job's nodes", Severity::note},
      {maps_spares, "--spare-nodes", "on plan, which maps all the nodes that were started",
       Severity::note},
      {!job.restarts.on_any && !job.restarts.on_machine && cluster.spare_nodes > 0, "--spare-nodes",
       "once the ranks run, unless --restart-on has machine"},
      {job.command == "check" || job.command == "bench", "--master-port",
       "where no program is started"},
  };
  rules.insert(rules.end(), shared.begin(), shared.end());
  append(job.findings, warn_of_ignored_options(invocation, rules));
}

void warn_of_torchrun_variables(JobRequest& job) {
  const std::string nodes = own_variable("PET_NNODES").value_or("");
  const int most_nodes = parse_integer<int>(trim(split(nodes, ':').back())).value_or(1);
  const bool is_meant = job.cluster.standalone || job.cluster.nodes;
  if (most_nodes <= 1 || is_meant) return;
  const Environment env = current_environment();
  // A launcher reads them itself.
  if (count_agents(job.cluster, env) != 1 || program_of(job, env).launcher) return;
  Finding finding{
      .id = "torchrun-variables-ignored",
      .severity = Severity::warning,
      .summary = fmt::format(
          "PET_NNODES={} describes a job of several nodes, but this node runs a job of its own",
          nodes),
      .fix = fmt::format("gpulaunch torchrun {}--no-python {}", job.plan.no_gpu ? "--no-gpu " : "",
                         job.argv.empty() ? "PROGRAM" : shell_command(job.argv))};
  std::vector<std::string> names;
  for (const auto& [name, value] : env) {
    if (name.starts_with("PET_")) names.push_back(name);
  }
  finding.evidence = {"only gpulaunch torchrun reads " + join(names, ", "),
                      "if each node is meant to run alone, add --standalone"};
  warn_of_command_line(job, {finding});
}

}  // namespace gpulaunch
