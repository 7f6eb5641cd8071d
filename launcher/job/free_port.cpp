#include "launcher/job/free_port.hpp"

#include <netinet/in.h>
#include <sys/socket.h>

#include "runtime/base/descriptor.hpp"
#include "runtime/base/error.hpp"

namespace gpulaunch {

int free_port(int avoided) {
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
  return port != avoided ? port : free_port();
}

}  // namespace gpulaunch
