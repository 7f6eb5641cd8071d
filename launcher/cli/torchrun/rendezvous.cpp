#include <fmt/core.h>

#include <algorithm>

#include "launcher/cli/torchrun/request.hpp"
#include "launcher/cluster/outer_launcher.hpp"
#include "launcher/cluster/sockets.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

constexpr int usual_master_port = 29500;
constexpr Duration usual_join_timeout = std::chrono::minutes(10);

struct RendezvousSettings {
  std::optional<Duration> timeout;
  std::optional<Duration> last_call;
  std::optional<bool> is_host;
};

[[noreturn]] void reject_setting(std::string_view entry, const char* example) {
  reject_usage(fmt::format("--rdzv-conf cannot take '{}'", entry),
               fmt::format("write it as in --rdzv-conf {}", example));
}

RendezvousSettings read_settings(std::string_view text) {
  RendezvousSettings settings;
  // PyTorch's own tests leave the shell's quotes in, and torchrun passes over what they spoil.
  if (text.size() > 1 && text.front() == '\'' && text.back() == '\'')
    text = text.substr(1, text.size() - 2);
  if (trim(text).empty()) return settings;
  for (const std::string_view entry : split(text, ',')) {
    const size_t equals = entry.find('=');
    if (equals == std::string_view::npos) reject_setting(entry, "join_timeout=900,is_host=1");
    const std::string key(trim(entry.substr(0, equals)));
    const std::string value = to_lower(trim(entry.substr(equals + 1)));
    if (key == "timeout" || key == "join_timeout" || key == "read_timeout") {
      const Duration timeout = std::chrono::seconds(parse_integer<int>(value).value_or(0));
      if (timeout.count() <= 0) reject_setting(entry, "join_timeout=900");
      settings.timeout = std::max(timeout, settings.timeout.value_or(timeout));
    } else if (key == "last_call_timeout") {
      settings.last_call = parse_duration(value);
      if (!settings.last_call) reject_setting(entry, "last_call_timeout=30");
    } else if (key == "is_host") {
      settings.is_host = is_one_of(value, "1 true t yes y");
      if (!*settings.is_host && !is_one_of(value, "0 false f no n"))
        reject_setting(entry, "is_host=1");
    } else {
      reject_unsupported("--rdzv-conf " + key, "leave it out");
    }
  }
  return settings;
}

Endpoint read_endpoint(const char* option, const std::string& text) {
  try {
    return parse_endpoint(text);
  } catch (const Failure& failure) {
    reject_usage(fmt::format("{} cannot be '{}'", option, text),
                 fmt::format("give it {}", failure.what()));
  }
}

/// PyTorch's store is where torchrun would have it: often only that port is open between nodes.
void place_store(const TorchrunRequest& torchrun, JobIdentity& identity) {
  if (!torchrun.endpoint.empty()) {
    if (torchrun.endpoint.ends_with(":0")) return;
    const Endpoint endpoint = read_endpoint("--rdzv-endpoint", torchrun.endpoint);
    identity.master_addr = endpoint.host;
    identity.master_port = endpoint.port;
    return;
  }
  if (torchrun.master_addr && !torchrun.master_addr->empty())
    identity.master_addr = *torchrun.master_addr;
  if (torchrun.master_port) identity.master_port = *torchrun.master_port;
}

void use_static_rendezvous(const TorchrunRequest& torchrun, std::optional<int> node_rank,
                           JobRequest& job) {
  JobIdentity& identity = job.identity;
  job.cluster.node_rank = node_rank.value_or(0);
  if (job.cluster.rendezvous) return;
  if (torchrun.master_port == 0 || torchrun.endpoint.ends_with(":0") ||
      torchrun.master_addr == "") {
    reject_usage("several nodes need a host and a port other than 0 to meet at",
                 "--master-addr FIRST_NODE --master-port 29500");
  }
  // The agents close this port before the ranks start, so the store can have it next.
  if (identity.master_port == 0) identity.master_port = usual_master_port;
  job.cluster.rendezvous = {identity.master_addr, identity.master_port};
}

/// As under c10d, where every node has the same command line.
void use_dynamic_rendezvous(const TorchrunRequest& torchrun, std::optional<int> wished_rank,
                            std::optional<bool> is_host, ClusterRequest& cluster) {
  if (!cluster.rendezvous) {
    if (torchrun.endpoint.empty()) {
      reject_usage("--rdzv-backend c10d with several nodes needs to know where they meet",
                   "--rdzv-endpoint FIRST_NODE:29400");
    }
    cluster.rendezvous = read_endpoint("--rdzv-endpoint", torchrun.endpoint);
  }
  cluster.any_node_rank = true;
  const bool is_first = is_host ? *is_host : is_this_node(cluster.rendezvous->host);
  const int last = cluster.nodes.value_or(1) - 1;
  cluster.node_rank = is_first ? 0 : std::clamp(wished_rank.value_or(1), 1, last);
}

void reject_bad_numbers(const TorchrunRequest& torchrun, int nodes, bool is_fixed) {
  if (torchrun.standalone && nodes > 1) {
    reject_usage("--standalone means one node, but --nnodes asks for more",
                 "leave out --standalone");
  }
  if (is_fixed && torchrun.node_rank.value_or(0) >= nodes) {
    reject_usage(fmt::format("--node-rank is {}, but the job has {}", *torchrun.node_rank,
                             count_of(static_cast<size_t>(nodes), "node")),
                 "give --nnodes, and count nodes from 0");
  }
  if (nodes > 1 && torchrun.local_addr) {
    reject_unsupported("--local-addr with several nodes",
                       "leave it out: an address that every node reaches is found by trying");
  }
}

}  // namespace

void translate_rendezvous(const TorchrunRequest& torchrun, const Environment& env,
                          JobRequest& job) {
  ClusterRequest& cluster = job.cluster;
  const bool is_fixed = !torchrun.is_c10d && !torchrun.standalone;
  const int nodes = cluster.nodes.value_or(1);
  // torchrun --standalone runs a range that starts at 1 on its one node.
  reject_bad_numbers(torchrun, torchrun.standalone ? cluster.least_nodes.value_or(nodes) : nodes,
                     is_fixed);
  const RendezvousSettings settings = read_settings(torchrun.rendezvous_settings);
  if (is_fixed) place_store(torchrun, job.identity);

  const bool has_hosts = cluster.hosts || cluster.hostfile;
  cluster.standalone = torchrun.standalone || (nodes == 1 && !has_hosts);
  if (cluster.standalone) {
    cluster.nodes = cluster.least_nodes = std::nullopt;
    return;
  }
  cluster.last_call = settings.last_call.value_or(cluster.last_call);
  if (job.identity.run_id != JobIdentity{}.run_id) cluster.job_name = job.identity.run_id;
  if (!cluster.join_timeout) cluster.join_timeout = settings.timeout.value_or(usual_join_timeout);

  // Where gpulaunch is to start the nodes, or nothing says where they meet, it does as for `run`.
  const bool names_a_place =
      torchrun.master_addr || !torchrun.endpoint.empty() || cluster.rendezvous;
  if (has_hosts || (!names_a_place && !torchrun.node_rank &&
                    (find_outer_task(env) || find_allocation(env, own_host_name())))) {
    return;
  }
  const std::optional<int> node_rank =
      torchrun.node_rank ? torchrun.node_rank : find_task_among(cluster.nodes.value_or(1), env);
  if (is_fixed) return use_static_rendezvous(torchrun, node_rank, job);
  use_dynamic_rendezvous(torchrun, node_rank, settings.is_host, cluster);
}

}  // namespace gpulaunch
