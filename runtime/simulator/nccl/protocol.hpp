#pragma once

// Between the ranks of a simulated communicator and its hub, over TCP.
//
//   rank: Member      hub: every Member, by rank
//   rank: Reduction   hub: Result    then, for each chunk:   rank: its data   hub: the reduced data
//
// A Reduction of type `routed` reduces nothing. After the hub's Result, the rank sends a message
// for each rank, and the hub answers with one from each.

#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <string>

#include "runtime/driver/nccl.hpp"

namespace gpulaunch::nccl {

inline constexpr size_t chunk_bytes = 256 << 10;
inline constexpr int max_ranks = 4096;

/// The content of an ncclUniqueId.
struct Ticket {
  sockaddr_in hub;
  uint64_t secret;
};

struct Member {
  uint64_t secret;
  uint64_t host;  // A hash of NCCL_HOSTID, or else of the host's name.
  uint64_t bus;   // The PCI address, as NCCL prints it.
  cuda::Uuid uuid;
  int rank;
  int ranks;
  int pid;
  int gpu;  // nvidia-smi's number.
  int ordinal;
  int unused;
};

struct Reduction {
  uint64_t count;
  DataType type;
  Operation operation;
  bool operator==(const Reduction&) const = default;
};

inline constexpr auto routed = static_cast<DataType>(-1);

/// False if the peer has gone.
inline bool send_bytes(int socket, const void* data, size_t size) {
  for (size_t done = 0; done < size;) {
    const ssize_t sent =
        ::send(socket, static_cast<const char*>(data) + done, size - done, MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return false;
    if (sent > 0) done += static_cast<size_t>(sent);
  }
  return true;
}

inline bool receive_bytes(int socket, void* data, size_t size) {
  for (size_t done = 0; done < size;) {
    const ssize_t got = ::recv(socket, static_cast<char*>(data) + done, size - done, MSG_WAITALL);
    if (got == 0 || (got < 0 && errno != EINTR)) return false;
    if (got > 0) done += static_cast<size_t>(got);
  }
  return true;
}

inline bool send_message(int socket, const std::string& message) {
  const uint64_t size = message.size();
  return send_bytes(socket, &size, sizeof size) && send_bytes(socket, message.data(), size);
}

inline bool receive_message(int socket, std::string& message) {
  uint64_t size = 0;
  if (!receive_bytes(socket, &size, sizeof size)) return false;
  message.resize(size);
  return receive_bytes(socket, message.data(), size);
}

}  // namespace gpulaunch::nccl
