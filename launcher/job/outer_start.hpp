#pragma once

#include "launcher/cluster/role.hpp"
#include "launcher/job/job_request.hpp"
#include "launcher/model/program.hpp"

namespace gpulaunch {

/// Replaces this process with srun or mpirun, if the job needs one of them. Throws Refusal.
void hand_over_if_needed(const JobRequest& request);

/// What would keep an MPI program from seeing the whole job, where this agent starts `ranks`.
Findings check_mpi_program(const JobRequest& request, const Role& role, const ProgramFacts& program,
                           size_t ranks);

}  // namespace gpulaunch
