#pragma once

#include <string>
#include <vector>

#include "launcher/cluster/meeting.hpp"

namespace gpulaunch {

struct Guests {
  std::vector<Link> links;  // By index. The first is empty.
  std::string address;      // One of this node's that all of them reach.
};

/// The first agent's part of a meeting: returns once all have joined, and listens no longer.
/// Nothing if any agent may be the first, and another has the port. Throws Refusal, which those who
/// had joined are told of.
std::optional<Guests> receive_guests(EventLoop& loop, const Meeting& meeting);

}  // namespace gpulaunch
