#pragma once

#include "launcher/job/job_request.hpp"
#include "launcher/record/recorder.hpp"

namespace gpulaunch {

inline Recorder recorder_for(const JobRequest& request, std::string command) {
  return {request.report,
          {.command = std::move(command),
           .argv = request.argv,
           .simulated = request.simulate.has_value()}};
}

}  // namespace gpulaunch
