#include "launcher/verify/trial.hpp"

#include <algorithm>
#include <array>

#include "runtime/json/codec.hpp"

namespace gpulaunch {

std::span<const NcclSwitch> nccl_switches() {
  static constexpr auto switches = std::to_array<NcclSwitch>({
      {"NCCL_NVLS_ENABLE", "0",
       "NVLink SHARP is offered but does not work; an administrator can check the fabric manager",
       3},
      {"NCCL_CUMEM_HOST_ENABLE", "0",
       "NCCL cannot allocate host memory by NUMA node, as in a container without NUMA support"},
      // Ahead of P2P, without which NCCL does not try this either.
      {"NCCL_MNNVL_ENABLE", "0",
       "NVLink between the nodes is offered but IMEX does not work; an administrator can check "
       "/dev/nvidia-caps-imex-channels and `nvidia-imex-ctl -N`",
       2, true},
      {"NCCL_P2P_DISABLE", "1",
       "P2P between the GPUs is offered but does not work; an administrator can check PCI ACS and "
       "the IOMMU"},
      {"NCCL_SHM_DISABLE", "1", "shared memory does not work; /dev/shm may be too small"},
      {"NCCL_IB_DISABLE", "1", "RDMA between the nodes does not work, and sockets do", 2, true},
  });
  return switches;
}

void describe(Fields& field, Trial& trial) {
  field("groups", trial.groups);
  field("one_by_one", trial.one_by_one);
  field("ids_only", trial.ids_only);
  field("time_nvml", trial.time_nvml);
  field("judges_bandwidth", trial.judges_bandwidth);
  field("is_launch", trial.is_launch);
  field("nccl_switch", trial.nccl_switch);
  field("sweep", trial.sweep);
  field("deep", trial.deep);
  field("start_timeout_s", trial.start_timeout_s);
  field("collective_timeout_s", trial.collective_timeout_s);
  field("total_timeout_s", trial.total_timeout_s);
  field("purpose", trial.purpose);
}

Reports reports_of(const Reports& reports, const std::vector<int>& ranks) {
  Reports chosen;
  for (const int rank : ranks) {
    const auto found = std::ranges::lower_bound(reports, rank, {}, &verifier::Report::rank);
    if (found != reports.end() && found->rank == rank) chosen.push_back(*found);
  }
  return chosen;
}

std::string step_name(verifier::Step step) {
  return std::string(enum_names(step)[static_cast<size_t>(step)]);
}

Trial TrialRunner::first_trial() const {
  Trial trial{.groups = {all_ranks(table)},
              .ids_only = request.level == VerifyLevel::ids,
              .time_nvml = request.preflight,
              .judges_bandwidth = request.min_bus_gbps.has_value(),
              .is_launch = request.is_launch,
              .purpose = "verifying"};
  if (request.timeout) {
    trial.start_timeout_s = trial.collective_timeout_s = to_seconds(*request.timeout);
  }
  if (request.total_timeout) trial.total_timeout_s = to_seconds(*request.total_timeout);
  return trial;
}

}  // namespace gpulaunch
