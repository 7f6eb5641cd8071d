#include "launcher/cluster/role.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include "launcher/cluster/digest.hpp"
#include "launcher/cluster/rendezvous_file.hpp"
#include "launcher/cluster/sockets.hpp"
#include "launcher/system/process/process_tree.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

/// The nearest ancestor that is not itself part of the task: the launcher's daemon on this node.
std::optional<pid_t> find_daemon(const OuterTask& task) {
  const std::string mark = fmt::format("{}{}=", '\0', task.rank_variable);
  for (auto process = read_process(::getpid()); process && process->parent > 0;
       process = read_process(process->parent)) {
    if (!contains('\0' + read_process_file(process->parent, "environ"), mark))
      return process->parent;
  }
  return std::nullopt;
}

/// Each of Hydra's daemons is told the address of the one mpiexec.
std::optional<std::string> hydra_address(pid_t daemon) {
  const std::string line = read_process_file(daemon, "cmdline");
  const auto words = split(line, '\0');
  for (size_t i = 0; i + 1 < words.size(); ++i) {
    if (words[i] == "--control-port") return std::string(words[i + 1]);
  }
  return std::nullopt;
}

/// Text that all tasks of this job have in common, and no task of another job has. Where the
/// environment lacks it, this process's ancestors are read. Nothing if the job may span nodes and
/// they do not tell either.
std::optional<std::string> name_job(const OuterTask& task) {
  const auto named = [&](const std::string& id) {
    return fmt::format("{} {} {}", task.name, task.size, id);
  };
  if (!task.job_id.empty()) return named(task.job_id);
  const auto daemon = find_daemon(task);
  if (!daemon) return std::nullopt;
  if (const auto address = hydra_address(*daemon)) return named(*address);
  if (task.local_size.value_or(task.size) == task.size) return named(std::to_string(*daemon));
  return std::nullopt;
}

constexpr const char* by_hand_example =
    "on each node: --nnodes 2 --node-rank R --rendezvous FIRST_NODE:29400";

void reject_contradictions(const ClusterRequest& request) {
  const bool has_hosts = request.hosts || request.hostfile;
  if (request.hosts && request.hostfile)
    reject_usage("--hosts and --hostfile both name the nodes", "give one of them");
  if (request.standalone && (has_hosts || request.nodes > 1)) {
    reject_usage("--standalone keeps the job on this node, but several were asked for",
                 "leave out --standalone: " + Fix::this_command({}, {"--standalone"}));
  }
  if (request.standalone && request.spare_nodes > 0) {
    reject_usage("a job of one node can have no spare",
                 "give --nnodes, which counts the spares too, and no --standalone");
  }
  if (!request.node_rank) return;
  if (has_hosts) {
    reject_usage(
        "--node-rank is for starting each node by hand, but a list of hosts starts them all",
        "leave out --node-rank: " + Fix::this_command({}, {"--node-rank"}));
  }
  if (*request.node_rank >= request.nodes.value_or(1)) {
    reject_usage(request.nodes
                     ? fmt::format("--node-rank {} is not below --nnodes {}: nodes count from 0",
                                   *request.node_rank, *request.nodes)
                     : "--node-rank needs --nnodes",
                 by_hand_example);
  }
  if (request.nodes > 1 && !request.rendezvous)
    reject_usage("--node-rank needs --rendezvous", by_hand_example);
}

void use_endpoint(Role& role, const Endpoint& endpoint, const Environment& env) {
  role.rendezvous.endpoint = endpoint;
  // A secret that was mounted from a file often ends in a newline on some nodes alone.
  role.rendezvous.secret = trim(lookup(env, token_variable).value_or(""));
  if (!role.rendezvous.secret.empty()) return;
  role.findings.push_back(
      {.id = "rendezvous-open",
       .severity = Severity::warning,
       .summary = fmt::format("{} is not set, so anyone who reaches {} can join this job",
                              token_variable, format_endpoint(endpoint)),
       .fix = fmt::format("export {}=SECRET on every node; `openssl rand -hex 16` makes one",
                          token_variable)});
}

void use_job_name(Rendezvous& rendezvous, const OuterTask& task, const Environment& env) {
  const auto name = name_job(task);
  if (!name) {
    throw Refusal(Finding{
        .id = "rendezvous-unusable",
        .summary = fmt::format(
            "{} does not name this job, so its nodes cannot tell it from another", task.name),
        .fix = "add --rendezvous FIRST_NODE:29400, and export GPULAUNCH_TOKEN"});
  }
  rendezvous.job = sha256(*name).substr(0, 24);
  if (task.local_size != task.size) rendezvous.folders = rendezvous_folders(env);
}

}  // namespace

Role choose_role(const ClusterRequest& request, const Environment& env) {
  reject_contradictions(request);
  Role role;
  Rendezvous& rendezvous = role.rendezvous;
  rendezvous.join_timeout = request.join_timeout.value_or(default_join_timeout);
  rendezvous.link_timeout = request.link_timeout.value_or(default_link_timeout);
  role.handed_over = lookup(env, hand_over_variable).value_or("");
  // The tasks of a hand-over have the command line of the job, --standalone included.
  if (request.standalone && role.handed_over.empty()) return role;

  if (request.node_rank && role.handed_over.empty()) {
    rendezvous.index = *request.node_rank;
    rendezvous.size = request.nodes.value_or(1);
    rendezvous.any_index = request.any_node_rank;
    role.by_hand = rendezvous.size > 1;
    role.has_own_log = role.by_hand && !find_task_among(rendezvous.size, env);
  } else if (const auto task = find_outer_task(env)) {
    role.task = task;
    rendezvous.index = task->rank;
    rendezvous.size = task->size;
    rendezvous.noun = "task";
    rendezvous.expected_hosts = task->hosts;
  } else if (request.least_nodes && request.rendezvous && !request.hosts && !request.hostfile &&
             role.handed_over.empty() && !find_allocation(env, own_host_name())) {
    // As under torchrun, every node may have the same command line.
    rendezvous.index = is_this_node(request.rendezvous->host) ? 0 : 1;
    rendezvous.size = request.nodes.value_or(1);
    rendezvous.any_index = role.by_hand = role.has_own_log = true;
  } else if (!role.handed_over.empty()) {
    // To hand over again would never end.
    throw Refusal(Finding{
        .id = "outer-launcher-unclear",
        .summary = "the launcher that gpulaunch handed over to does not say which task this is",
        .fix = "put the mpirun of Open MPI or MPICH first on PATH, or start each node by hand, "
               "with --nnodes, --node-rank and --rendezvous"});
  }
  if (rendezvous.size == 1 || (request.is_elastic() && !role.handed_over.empty())) return role;
  if (request.rendezvous) {
    use_endpoint(role, *request.rendezvous, env);
    if (!request.job_name.empty()) rendezvous.job = sha256(request.job_name);
  } else if (role.task) {
    use_job_name(rendezvous, *role.task, env);
  }
  return role;
}

}  // namespace gpulaunch
