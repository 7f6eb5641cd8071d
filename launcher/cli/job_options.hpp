#pragma once

// What the commands of a job share: groups of options, and what is judged once they are all read.

#include "launcher/cli/command.hpp"
#include "launcher/job/job_request.hpp"

namespace gpulaunch {

void add_simulate_option(Options& options, std::optional<std::string>& simulate);
void add_skip_check_option(Options& options, JobRequest& request);
void add_min_free_memory_option(Options& options, PlanRequest& plan);
void add_mask_format_option(Options& options, PlanRequest& plan);
void add_verify_timeout_option(Options& options, VerifyRequest& request);
void add_max_restarts_option(Options& options, JobRequest& request);
void add_report_option(Options& options, JobRequest& request);
void add_interval_option(Options& options, Duration& interval);
/// Which GPUs and CPUs, and the wait for them, with --simulate and --skip-check.
void add_placement_options(Options& options, JobRequest& request);
void add_verify_options(Options& options, VerifyRequest& request);
void add_watch_options(Options& options, WatchRequest& request);
void add_cluster_options(Options& options, JobRequest& request);
void add_recording_options(Options& options, RecordingRequest& request);
void add_wrap_options(Options& options, JobRequest& request);
/// Every group that `run` shares with `torchrun`.
void add_run_options(Options& options, JobRequest& request);

/// Refuses options that contradict each other, and leaves the GPU's counters to a profiler that
/// is part of the command.
void settle_watch_options(JobRequest& job);
/// Tells these warnings, and keeps them for --json and --report.
void warn_of_command_line(JobRequest& job, const Findings& found);
/// Decides whether the program is run once, to start its own workers, and if so fits the request to
/// its line. Adds the options that then have no effect to `rules`.
IgnoreRules settle_wrapping(const Invocation& invocation, JobRequest& job, IgnoreRules rules = {});
/// Refuses more ranks than the nodes could start, before memory is spent on them. Then warns of the
/// options that have no effect, by the command's own `rules` and by those of every job.
void review_job_options(const Invocation& invocation, JobRequest& job, IgnoreRules rules = {});
/// Warns if PET_ variables describe a job of several nodes, but this node would run alone.
void warn_of_torchrun_variables(JobRequest& job);

/// Refuses gpulaunch's options among those of a torchrun that is the program to run.
void reject_own_options_after_torchrun(const Words& line);

}  // namespace gpulaunch
