#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "launcher/cluster/cluster_request.hpp"
#include "launcher/job/next_attempt.hpp"
#include "launcher/model/request.hpp"
#include "launcher/run/profile/profile_request.hpp"
#include "launcher/run/watch/watch_request.hpp"
#include "launcher/system/history/recording.hpp"
#include "launcher/system/supervisor/job_spec.hpp"
#include "launcher/verify/verify.hpp"

namespace gpulaunch {

struct OutputRequest {
  std::optional<bool> tag;
  bool timestamps = false;
  std::string log_folder;
  std::optional<std::vector<int>> shown_ranks;  // By default all.
  bool quiet = false;                           // Warnings and errors alone.
  bool verbose = false;
};

/// Everything that a command line says about a job.
struct JobRequest {
  std::string command = "run";    // Which all agents of a job must agree on.
  std::vector<std::string> argv;  // Empty for a command that runs no program.
  std::optional<std::string> python;
  std::optional<std::string> simulate;
  std::vector<std::string> skipped_ids;
  /// About the command line itself. cli/ has told them; they also go into --json and --report.
  Findings findings;
  PlanRequest plan;
  std::optional<bool> wrap;  // As typed. plan.wrapped has the outcome.
  bool wait = false;         // For busy GPUs.
  std::optional<Duration> wait_timeout;
  VerifyRequest verify;
  JobIdentity identity;  // A master_port of 0 means a free one.
  ClusterRequest cluster;
  RestartPolicy restarts;
  OutputRequest output;
  std::optional<std::string> report;  // The file for the job's record.
  RecordingRequest recording;
  WatchRequest watch;
  ProfileRequest profile;
  /// The last word on how a rank is started, in each attempt.
  std::function<void(RankLaunch&)> adjust_launch;
  std::optional<Duration> grace;
  std::optional<Duration> timeout;  // For all attempts together.

  /// Whether a program that calls MPI_Init gets a task of mpirun or srun for each rank.
  [[nodiscard]] bool may_need_mpi() const {
    return (command == "run" || command == "plan") && !cluster.without_mpi;
  }
};

}  // namespace gpulaunch
