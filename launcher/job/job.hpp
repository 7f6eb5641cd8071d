#pragma once

#include "launcher/job/attempt.hpp"

namespace gpulaunch {

/// One agent's part in a job, and what it keeps from one attempt to the next.
class AgentJob {
 public:
  /// Reads the machine and the program. Throws Refusal.
  explicit AgentJob(const JobRequest& request, const std::string& probe_group = "");

  /// Collective: places the ranks, and verifies them. Throws Refusal.
  void prepare(const Agent& agent, const Attempt& attempt, JobRecord& record);
  /// Collective: runs the prepared ranks, and tells how they ended.
  AttemptRecord run(const Agent& agent, const Attempt& attempt, AttemptEvents& events,
                    JobRecord& record);

  [[nodiscard]] const std::string& host() const { return seen_.machine.hostname; }

  std::optional<TimePoint> deadline;  // Of --timeout, which starts once the job has its GPUs.

 private:
  bool leave_out_failed_gpus(const Agent& agent, const Attempt& attempt, const Refusal& refusal,
                             JobRecord& record) const;

  std::string path_;
  Observed seen_;
  Leases leases_;
  std::optional<Plan> first_plan_;
  Placement placed_;
  Launch launch_;
};

/// Maps, verifies, launches and watches. Returns gpulaunch's exit status. Throws Refusal.
int run_job(JobRequest request);

}  // namespace gpulaunch
