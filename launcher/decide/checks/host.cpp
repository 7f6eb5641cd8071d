// The host's limits, as far as they touch this job.

#include <fmt/core.h>

#include <algorithm>

#include "launcher/decide/checks/checks.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

/// NCCL takes about 10 MiB for each connection of each channel, and a rank has a few.
constexpr uint64_t shm_mib_per_gpu = 32;
/// Far below what NCCL registers, and above every distribution's default of at most 64 MiB.
constexpr int64_t least_locked_kib = int64_t{1} << 20;

bool lacks_p2p(const Host& host, const std::vector<const Gpu*>& cards) {
  if (is_switched_on(host, "NCCL_P2P_DISABLE")) return true;
  for (const Gpu* gpu : cards) {
    for (const GpuLink& link : gpu->links) {
      if (std::ranges::count(cards, link.peer, &Gpu::index) == 0) continue;
      // NCCL does not use P2P between sockets, even where the driver offers it.
      if (link.kind == LinkKind::system || link.p2p == Reading<bool>(false)) return true;
    }
  }
  return false;
}

CheckAnswer check_shared_memory(const CheckInput& input) {
  const Host& host = input.machine.host;
  const std::vector<const Gpu*> cards = cards_in_question(input);
  if (cards.empty()) return Unavailable{no_gpus_chosen};
  if (cards.size() < 2 || is_switched_on(host, "NCCL_SHM_DISABLE") || !lacks_p2p(host, cards)) {
    return Findings{};
  }
  const uint64_t* size = known(host.shm_mib);
  const uint64_t* free = known(host.shm_free_mib) != nullptr ? known(host.shm_free_mib) : size;
  if (free == nullptr) return Unavailable{"the size of /dev/shm is not known"};
  const uint64_t needed = shm_mib_per_gpu * cards.size();
  if (*free > needed) return Findings{};
  const bool is_full = size != nullptr && *size > 2 * needed;
  return Findings{
      {.id = "shm-too-small",
       .severity = Severity::warning,
       .summary = fmt::format(
           "/dev/shm has {} MiB free, and NCCL needs about {} MiB for {} GPUs without P2P", *free,
           needed, cards.size()),
       .evidence = {"NCCL then fails with \"unhandled system error\", or a rank with SIGBUS"},
       .fix = fmt::format(
           "{}docker run --shm-size=1g (in Kubernetes, an emptyDir of medium Memory); or, "
           "slower, export NCCL_SHM_DISABLE=1",
           is_full ? "remove your leftovers from /dev/shm; or " : "")}};
}

CheckAnswer check_rdma(const CheckInput& input) {
  const Host& host = input.machine.host;
  const auto port = std::ranges::find(host.rdma_ports, true, &RdmaPort::active);
  const bool stays_local = input.purpose == CheckPurpose::launch && input.nodes == 1;
  if (port == host.rdma_ports.end() || stays_local || is_switched_on(host, "NCCL_IB_DISABLE")) {
    return Findings{};
  }
  const std::string card = fmt::format("{} port {} is active", port->device, port->port);
  Findings findings;
  if (host.libibverbs == Reading<bool>(false)) {
    findings.push_back(
        {.id = "rdma-library-missing",
         .severity = Severity::warning,
         .summary = "there is an RDMA card but no libibverbs, so NCCL falls back to TCP",
         .evidence = {card},
         .fix = "conda install -c conda-forge rdma-core; or as root, apt install "
                "libibverbs1 ibverbs-providers"});
  }
  const int64_t* limit_kib = known(host.locked_memory_kib);
  if (limit_kib != nullptr && *limit_kib >= 0 && *limit_kib < least_locked_kib) {
    const std::string limit = *limit_kib < 1024 ? fmt::format("{} KiB", *limit_kib)
                                                : fmt::format("{} MiB", *limit_kib / 1024);
    findings.push_back(
        {.id = "memlock-low",
         .severity = Severity::warning,
         .summary = fmt::format("locked memory is limited to {}, too little for RDMA", limit),
         .evidence = {card, "NCCL then fails in ibv_reg_mr or ibv_create_cq"},
         .fix = host.container ? "docker run --ulimit memlock=-1"
                               : "ulimit -l unlimited; under Slurm, sbatch --propagate=NONE"});
  }
  if (findings.empty() && limit_kib == nullptr)
    return Unavailable{"the limit on locked memory is not known"};
  return findings;
}

/// Many nodes have ports that were never cabled, so a port counts only if it shows a fault.
CheckAnswer check_ports(const CheckInput& input) {
  if (input.purpose == CheckPurpose::launch || input.has_expected_ports) return Findings{};
  Finding finding{.id = "rdma-port-down",
                  .severity = Severity::note,
                  .fix =
                      "`ibstat` shows each port; an administrator can check its cable, and the "
                      "subnet manager",
                  .hosts = std::vector{input.machine.hostname}};
  for (const RdmaPort& port : input.machine.host.rdma_ports) {
    const uint64_t falls = port.link_downed.value_or(0);
    const bool was_up =
        falls > 0 || port.phys_state == "LinkUp" || port.phys_state == "LinkErrorRecovery";
    if (is_port_up(port) || port.link_layer == "Ethernet" ||
        !(was_up || port.phys_state == "Polling"))
      continue;
    std::string line = fmt::format("{} port {} is {}", port.device, port.port, port_state(port));
    if (falls > 0) line += ", and has gone down " + count_of(falls, "time");
    if (!was_up) line += ", and may never have had a cable";
    const Severity severity = was_up ? Severity::warning : Severity::note;
    if (finding.summary.empty() || severity < finding.severity) {
      finding.severity = severity;
      std::swap(finding.summary, line);
    }
    if (!line.empty()) finding.evidence.push_back(line);
  }
  return finding.summary.empty() ? Findings{} : Findings{finding};
}

}  // namespace

bool is_port_up(const RdmaPort& port) {
  return port.active && port.phys_state.value_or("LinkUp") == "LinkUp";
}

std::string port_state(const RdmaPort& port) {
  if (is_port_up(port)) {
    return "up" + (port.rate ? fmt::format(" at {:g} Gb/s", *port.rate) : "") +
           (port.link_layer ? " (" + *port.link_layer + ")" : "");
  }
  if (port.phys_state == "LinkUp") return "linked but not active";
  return port.phys_state ? "down (" + *port.phys_state + ")" : "down";
}

std::vector<Check> host_checks() {
  return {
      {"shm", "room in /dev/shm", {"shm-too-small"}, check_shared_memory},
      {"rdma", "locked memory and libibverbs", {"memlock-low", "rdma-library-missing"}, check_rdma},
      {"ports", "InfiniBand ports that are down", {"rdma-port-down"}, check_ports, true},
  };
}

}  // namespace gpulaunch
