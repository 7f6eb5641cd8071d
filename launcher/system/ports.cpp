#include "launcher/system/ports.hpp"

#include <fmt/core.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <cerrno>
#include <functional>

#include "launcher/system/secret.hpp"
#include "runtime/base/descriptor.hpp"
#include "runtime/base/error.hpp"
#include "runtime/base/files.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

/// It never listens, so nothing can connect.
bool is_bind_refused(int family, int port, int reuses_address) {
  const Descriptor socket(::socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!socket) return false;
  ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &reuses_address, sizeof reuses_address);
  const uint16_t number = htons(static_cast<uint16_t>(port));
  const auto is_refused = [&](const auto& address) {
    return ::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 &&
           errno == EADDRINUSE;
  };
  return family == AF_INET ? is_refused(sockaddr_in{.sin_family = AF_INET, .sin_port = number})
                           : is_refused(sockaddr_in6{.sin6_family = AF_INET6, .sin6_port = number});
}

bool is_refused_anywhere(int port, int reuses_address) {
  return is_bind_refused(AF_INET, port, reuses_address) ||
         is_bind_refused(AF_INET6, port, reuses_address);
}

/// True also where the kernel does not tell.
bool may_have_connections(int port) {
  const auto table = read_file("/proc/net/tcp");
  const std::string tables = table.value_or("") + read_file("/proc/net/tcp6").value_or("");
  const std::string ending = fmt::format(":{:04X}", port);
  for (const std::string_view line : split(tables, '\n')) {
    const auto words = split_words(line);
    if (words.size() > 1 && words[1].ends_with(ending)) return true;
  }
  return !table;
}

}  // namespace

bool is_port_bound(int port) {
  if (!is_refused_anywhere(port, 0)) return false;
  if (is_refused_anywhere(port, 1)) return true;
  // Either an ended server's connections linger, which is no obstacle, or a server has bound the
  // port and does not listen yet, as vLLM while it loads its model.
  return !may_have_connections(port);
}

int free_port(int avoided, bool for_other_nodes) {
  // Above 20000 few services listen, and from 29400 torchrun does.
  constexpr size_t first = 20000;
  constexpr size_t count = 9000;
  for (int tries = for_other_nodes ? 0 : 20; tries > 0; --tries) {
    const auto port = static_cast<int>(first + std::hash<std::string>()(random_token()) % count);
    if (port != avoided && !is_refused_anywhere(port, 0)) return port;
  }
  // Bound and never listened on, so nothing can connect. Port 0 asks the kernel to choose.
  const Descriptor socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address{.sin_family = AF_INET};
  socklen_t size = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (!socket || ::bind(socket.get(), generic, size) != 0 ||
      ::getsockname(socket.get(), generic, &size) != 0) {
    throw_errno("find a free port");
  }
  const int port = ntohs(address.sin_port);
  return port != avoided ? port : free_port(0, true);
}

}  // namespace gpulaunch
