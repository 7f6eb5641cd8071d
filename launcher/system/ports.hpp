#pragma once

namespace gpulaunch {

/// Whether a server could not have this TCP port to itself, on every address of this machine.
bool is_port_bound(int port);

/// A TCP port that nothing uses on any of this machine's addresses, and that is not `avoided`.
/// One for this node's own use is below those that the kernel lends, as it may to NCCL before the
/// program listens. One that other nodes must reach is among them, since firewalls open those.
int free_port(int avoided = 0, bool for_other_nodes = false);

}  // namespace gpulaunch
