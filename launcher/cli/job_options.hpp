#pragma once

// The groups of options that several commands share.

#include "launcher/cli/options.hpp"
#include "launcher/job/job_request.hpp"

namespace gpulaunch {

void add_simulate_option(Options& options, std::optional<std::string>& simulate);
void add_skip_check_option(Options& options, JobRequest& request);
/// Which GPUs and CPUs, with --simulate and --skip-check.
void add_placement_options(Options& options, JobRequest& request);
void add_waiting_options(Options& options, JobRequest& request);
void add_verify_options(Options& options, VerifyRequest& request);
void add_verify_timeout_option(Options& options, VerifyRequest& request);
void add_output_options(Options& options, OutputRequest& request);
void add_profile_options(Options& options, ProfileRequest& request);
void add_report_option(Options& options, JobRequest& request);
void add_supervision_options(Options& options, JobRequest& request);
/// Every group that `run` has.
void add_run_options(Options& options, JobRequest& request);

void add_cluster_options(Options& options, JobRequest& request);

void add_positive_duration(Options& options, std::string_view name, std::string help,
                           std::optional<Duration>& target, bool site_default);

}  // namespace gpulaunch
