#pragma once

namespace gpulaunch {

/// A TCP port that nothing uses on any of this machine's addresses, and that is not `avoided`.
int free_port(int avoided = 0);

}  // namespace gpulaunch
