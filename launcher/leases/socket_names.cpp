#include "launcher/leases/socket_names.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include <cstddef>

#include "runtime/base/error.hpp"
#include "runtime/base/files.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

/// Calls bind or connect on a new socket. Datagram sockets can be connected to without listening.
template <class Call>
Descriptor open_name(std::string_view name, Call call) {
  Descriptor socket(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (!socket) return socket;
  sockaddr_un address{.sun_family = AF_UNIX};
  const size_t length = name.copy(&address.sun_path[1], sizeof address.sun_path - 1);
  const auto size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + length);
  if (call(socket.get(), reinterpret_cast<const sockaddr*>(&address), size) != 0) socket.close();
  return socket;
}

}  // namespace

Descriptor bind_name(std::string_view name) {
  Descriptor socket = open_name(name, ::bind);
  if (!socket && errno != EADDRINUSE) throw_errno("bind an abstract unix socket");
  // Nothing is ever read, so nobody gets to park data or descriptors here.
  if (socket) ::shutdown(socket.get(), SHUT_RD);
  return socket;
}

bool name_is_bound(std::string_view name) { return static_cast<bool>(open_name(name, ::connect)); }

std::vector<std::string> list_bound_names(std::string_view prefix) {
  const std::string table = read_file("/proc/net/unix").value_or("");
  std::vector<std::string> names;
  for (const std::string_view line : split(table, '\n')) {
    const size_t mark = line.find(" @");
    if (mark == std::string_view::npos) continue;
    const std::string_view name = line.substr(mark + 2);
    if (name.starts_with(prefix)) names.emplace_back(name);
  }
  return names;
}

}  // namespace gpulaunch
