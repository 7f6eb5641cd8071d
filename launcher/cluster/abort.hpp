#pragma once

#include <string>

#include "launcher/model/finding.hpp"
#include "runtime/base/duration.hpp"
#include "runtime/wire/message.hpp"

namespace gpulaunch {

/// Why a job cannot go on, as agents tell each other.
struct Abort {
  int status = exit_status::refused;
  Findings findings;
};

wire::Message to_message(const Abort& abort);
/// Throws wire::Malformed.
Abort to_abort(const wire::Message& message);

/// For a connection to `who` that ended with `error`, as Channel reports it.
Finding lost_agent(const std::string& who, int error, Duration link_timeout);

/// For agents that are connected, but have not finished `step` in time.
Finding stuck_agent(const std::string& who, std::string_view step, Duration waited);

Finding interrupted_agent(const std::string& who, int signal);

}  // namespace gpulaunch
