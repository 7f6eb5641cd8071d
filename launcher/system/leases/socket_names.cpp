#include "launcher/system/leases/socket_names.hpp"

#include <sys/socket.h>

#include "runtime/base/error.hpp"
#include "runtime/base/files.hpp"
#include "runtime/base/text.hpp"
#include "runtime/wire/store_protocol.hpp"

namespace gpulaunch {
namespace {

// A datagram socket can be connected to without listening, and can connect again and again.
Descriptor open_socket() { return Descriptor(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)); }

/// Whether `call`, which is bind or connect, succeeds.
template <class Call>
bool use_name(const Descriptor& socket, std::string_view name, Call call) {
  const wire::AbstractAddress address(
      ('@' + std::string(name)).substr(0, sizeof(sockaddr_un::sun_path)));
  return socket && call(socket.get(), address.get(), address.length) == 0;
}

}  // namespace

Descriptor bind_name(std::string_view name) {
  Descriptor socket = open_socket();
  if (!use_name(socket, name, ::bind)) {
    if (errno == EADDRINUSE) return {};
    throw_errno("bind an abstract unix socket");
  }
  // Nothing is ever read, so nobody gets to park data or descriptors here.
  ::shutdown(socket.get(), SHUT_RD);
  return socket;
}

NameFinder::NameFinder() : socket_(open_socket()) {}

bool NameFinder::is_bound(std::string_view name) const {
  return use_name(socket_, name, ::connect);
}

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
