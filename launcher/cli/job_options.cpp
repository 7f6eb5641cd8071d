#include "launcher/cli/job_options.hpp"

#include <fmt/core.h>

#include "launcher/cluster/host_list.hpp"
#include "launcher/model/catalog.hpp"
#include "launcher/report/record/recorder.hpp"
#include "launcher/verify/sweep.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

int read_gpu_count(const std::string& typed) {
  const int count = parse_integer<int>(typed).value_or(0);
  if (count < 1 && typed != "all") throw Failure("a whole number from 1, or all");
  return typed == "all" ? all_gpus : count;
}

std::string known_finding_id(std::string_view id) {
  if (find_catalog_entry(id) != nullptr) return std::string(id);
  const auto meant = closest_word(id, catalog_ids());
  reject_usage(fmt::format("--skip-check names '{}', which is no finding", id),
               meant ? fmt::format("did you mean {}?", *meant)
                     : "give the id in the brackets of a message: error[ID]");
}

std::string read_export(const std::string& typed) {
  const std::string_view name = split(typed, '=').front();
  if (!is_variable_name(name)) throw Failure("NAME or NAME=VALUE, with an -x for each");
  if (name == "CUDA_VISIBLE_DEVICES" && name == typed) {
    reject_usage("-x CUDA_VISIBLE_DEVICES would give every node this node's mask",
                 "leave it out, or choose with --gpu-ids");
  }
  return typed;
}

}  // namespace

void add_simulate_option(Options& options, std::optional<std::string>& simulate) {
  options
      .set("--simulate", "NAME|FILE",
           "Rehearse on a described machine: workstation-2, pcie-4, hgx-8 or a machine file.",
           simulate)
      .site_default();
}

void add_skip_check_option(Options& options, JobRequest& request) {
  options
      .value("--skip-check", "ID", "Go on despite that finding. Repeat it, or use commas.",
             [&](const std::string& typed) {
               for (const std::string_view id : split(typed, ',')) {
                 request.skipped_ids.push_back(known_finding_id(trim(id)));
               }
             })
      .site_default();
}

void add_mask_format_option(Options& options, PlanRequest& plan) {
  options
      .choice("--mask-format", "How CUDA_VISIBLE_DEVICES is spelt. Default: uuid.",
              plan.mask_format)
      .site_default();
}

void add_min_free_memory_option(Options& options, PlanRequest& plan) {
  options.set("--min-free-memory", "SIZE",
              "Take any GPU with this much free, such as 20G, even beside other programs.",
              plan.min_free_mib, [](const std::string& typed) {
                // A bare number would be bytes, which nobody means.
                const uint64_t mib = parse_size(typed).value_or(0) >> 20U;
                if (mib == 0 || parse_integer<uint64_t>(typed))
                  throw Failure("a size with its unit, such as 20G or 500M");
                return mib;
              });
}

void add_placement_options(Options& options, JobRequest& request) {
  PlanRequest& plan = request.plan;
  options.group("Placement");
  options.integer("-n,-np",
                  "Ranks (copies of the program) in the whole job. Default: one for each GPU.",
                  plan.ranks, 1);
  options.set("--gpu-ids", "LIST",
              "Which GPUs, in rank order: 0,2 or 0-3, UUIDs or their prefixes, PCI addresses.",
              plan.gpu_ids);
  options.refuse("--gpus,--gpu",
                 "there is no --gpus: it is a count in some tools, a list in others",
                 "for a count, -n 2; for a list, --gpu-ids 0,2");
  options.refuse("--num-gpus,--num_gpus,--ngpus,--n-gpus,--num-processes,--num_processes",
                 "the number of ranks, and so of GPUs, is given with -n", "-n 2");
  options.refuse("--device,--devices", "GPUs are chosen with --gpu-ids, or counted with -n",
                 "--gpu-ids 0,2; the program's own options go after its name");
  options.flag("--no-gpu", "A CPU job. No driver is needed.", plan.no_gpu);
  options.set("--gpus-per-rank", "K|all", "GPUs for each rank, the best-connected together.",
              plan.gpus_per_rank, read_gpu_count);
  options
      .choice("--visible",
              "What a rank sees: its own GPU, all of the job's, or those with its own first. "
              "auto is all for PyTorch, else own.",
              plan.visible)
      .site_default();
  add_mask_format_option(options, plan);
  options
      .choice("--bind", "CPUs near the GPU: its NUMA node (default), cores of its own, or any.",
              plan.bind)
      .site_default();
  options.flag("--oversubscribe", "Let this job's ranks share GPUs.", plan.oversubscribe);
  options.flag("--allow-busy", "Use GPUs that others hold, if need be.", plan.allow_busy)
      .site_default();
  add_min_free_memory_option(options, plan);
  add_skip_check_option(options, request);
  options.set("--python", "PATH",
              "The interpreter that a wrapper will run, so that its packages can be checked.",
              request.python);
  add_simulate_option(options, request.simulate);
  options.flag("--wait", "Wait in line until enough GPUs are free.", request.wait).site_default();
  options
      .value("--wait-timeout", "DURATION", "Wait for GPUs, but no longer than this.",
             [&](const std::string& typed) {
               request.wait_timeout = read_duration(typed);
               request.wait = true;
             })
      .site_default();
}

void add_verify_options(Options& options, VerifyRequest& request) {
  options.group("Verification");
  options
      .choice("--verify", "How much is proved before the program starts. Default: all-reduce.",
              request.level)
      .site_default();
  add_verify_timeout_option(options, request);
}

void add_verify_timeout_option(Options& options, VerifyRequest& request) {
  options.group("Verification");
  options
      .duration("--verify-timeout",
                "For each step. Default: 180 s for start-up, 30 s for a collective.",
                request.timeout, read_positive_duration)
      .site_default();
}

void add_report_option(Options& options, JobRequest& request) {
  options.value("--report", "FILE", "Write the record as .json, or as an .html page to send on.",
                [&](const std::string& typed) {
                  check_report_name(typed);
                  request.report = typed;
                });
}

void add_cluster_options(Options& options, JobRequest& request) {
  ClusterRequest& cluster = request.cluster;
  options.group("Several nodes");
  options.integer("--nproc-per-node", "Ranks on each node.", cluster.ranks_per_node, 1);
  options.value("-N,--nnodes", "N|MIN:MAX",
                "Nodes in the job. Default: all that it was given. With a range it goes on with "
                "fewer.",
                [&](const std::string& typed) { read_node_range(typed, cluster); });
  options.set("--hosts", "LIST", "Start these nodes through mpirun: a,b or a:4,b:2 or gpu[01-04].",
              cluster.hosts);
  options.set("--hostfile", "FILE", "The same, from a file with a line for each.",
              cluster.hostfile);
  options.value("--exclude", "HOSTS", "Leave these out of the hosts, or of the scheduler's nodes.",
                [&](const std::string& typed) {
                  // A script's list of bad hosts is often empty.
                  if (trim(typed).empty()) return;
                  for (const HostSlots& host : parse_hosts(typed))
                    cluster.excluded_hosts.push_back(host.name);
                });
  options
      .integer("--node-rank", "This node's number, where each is started by hand.",
               cluster.node_rank, 0)
      .site_default();
  options
      .set("--rendezvous", "HOST:PORT",
           "Where node 0 listens for the others. Set the same GPULAUNCH_TOKEN on every node.",
           cluster.rendezvous, parse_endpoint)
      .site_default();
  options.integer("--master-port", "The ranks' MASTER_PORT. Default: a free one.",
                  request.identity.master_port, 1, UINT16_MAX);
  options.value("-x", "NAME[=VALUE]", "Set a variable, or pass it on to the other nodes.",
                [&](const std::string& typed) { cluster.exports.push_back(read_export(typed)); });
  options.flag("--standalone", "A job of its own on this node, even in a task of srun or mpirun.",
               cluster.standalone);
  options
      .duration("--join-timeout", "For all nodes to arrive. Default: --verify-timeout, else 5 min.",
                cluster.join_timeout, read_positive_duration)
      .site_default();
  options
      .duration("--link-timeout", "How long a node may be silent. Default: 20 s.",
                cluster.link_timeout, read_positive_duration)
      .site_default();
}

}  // namespace gpulaunch
