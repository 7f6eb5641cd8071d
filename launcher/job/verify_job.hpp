#pragma once

#include "launcher/job/prepare.hpp"
#include "launcher/model/job_record.hpp"

namespace gpulaunch {

/// The request's verification, with the NCCL that the program will use.
VerifyRequest verify_request(const JobRequest& request, const Preparation& job);

/// Verifies the planned ranks and says what was proved. Throws Refusal if the job must not start.
void verify_job(const JobRequest& request, const Preparation& job,
                std::optional<Duration> time_left, JobRecord& record);

}  // namespace gpulaunch
