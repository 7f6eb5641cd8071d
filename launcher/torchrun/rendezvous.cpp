#include "launcher/torchrun/rendezvous.hpp"

#include <fmt/core.h>

#include "runtime/base/text.hpp"

namespace gpulaunch {

void translate_rendezvous(const TorchrunRequest& torchrun, JobRequest& job) {
  if (torchrun.standalone && torchrun.nodes > 1) {
    reject_usage("--standalone means one node, but --nnodes asks for more",
                 "leave out --standalone");
  }
  if (torchrun.node_rank.value_or(0) >= torchrun.nodes) {
    reject_usage(fmt::format("--node-rank is {}, but the job has {}", *torchrun.node_rank,
                             count_of(static_cast<size_t>(torchrun.nodes), "node")),
                 "give --nnodes, and count nodes from 0");
  }
  if (!torchrun.rendezvous_settings.empty())
    reject_unsupported("--rdzv-conf " + torchrun.rendezvous_settings, "leave it out");
  if (torchrun.nodes > 1) reject_unsupported("several nodes", "--nnodes 1");
  job.cluster.standalone = true;
  if (torchrun.master_addr) job.identity.master_addr = *torchrun.master_addr;
  if (torchrun.master_port) job.identity.master_port = *torchrun.master_port;
}

}  // namespace gpulaunch
