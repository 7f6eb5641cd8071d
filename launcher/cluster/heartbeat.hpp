#pragma once

// The kernel answers for an agent that is stopped or frozen, so agents also send each other a
// heartbeat. A thread does that, since an agent may rightly block for minutes on its driver.

#include <vector>

#include "launcher/system/channel.hpp"

namespace gpulaunch {

/// Sets the handlers of a channel to another agent. If that one is silent for `timeout`, on_closed
/// gets ETIME, and the channel can still send. Time in which this agent did not run does not count,
/// so a whole job may be suspended.
void keep_alive(EventLoop& loop, Channel& channel, Duration timeout, Channel::Handlers handlers);

/// By how much one end of a link may notice its silence later than the other.
Duration silence_margin(Duration timeout);

/// From now on, one of these signals that would kill this agent is first announced on all those
/// channels, as "signalled" NUMBER.
void announce_signals(const std::vector<int>& signals);

}  // namespace gpulaunch
