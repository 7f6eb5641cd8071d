#include "runtime/simulator/contexts.hpp"

#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstddef>

#include "runtime/base/duration.hpp"
#include "runtime/base/files.hpp"
#include "runtime/base/text.hpp"
#include "runtime/simulator/model.hpp"

namespace gpulaunch::simulator {
namespace {

// Jobs that do not see each other's leases do not see each other's contexts either.
std::string name_prefix(const std::string& uuid) {
  return fmt::format("gpulaunch-simulator/{:016x}/",
                     stable_hash(variable("GPULAUNCH_LEASE_SCOPE") + uuid));
}

std::string work_prefix(const std::string& uuid, int periods_ago) {
  const auto period = Clock::now().time_since_epoch() / std::chrono::milliseconds(500);
  return name_prefix(uuid + std::to_string(period - periods_ago));
}

Descriptor announce(const std::string& prefix) {
  const std::string name = prefix + std::to_string(::getpid());
  sockaddr_un address{.sun_family = AF_UNIX};
  std::ranges::copy(name, address.sun_path + 1);
  const auto size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + name.size());
  Descriptor socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), size) != 0) return {};
  return socket;
}

// Reading this takes longer than all of a probe's other calls, and it asks three times for each
// GPU. Another program may have made a context since it last asked.
const std::string& socket_table() {
  static const bool is_probe = std::string_view(program_invocation_short_name) == "gpulaunch-probe";
  thread_local std::string table;
  thread_local TimePoint read_at;
  if (!is_probe || Clock::now() - read_at > std::chrono::milliseconds(20)) {
    table = read_file("/proc/net/unix").value_or("");
    read_at = Clock::now();
  }
  return table;
}

}  // namespace

Descriptor announce_context(const std::string& uuid) { return announce(name_prefix(uuid)); }

Descriptor announce_work(const std::string& uuid) { return announce(work_prefix(uuid, 0)); }

bool is_at_work(const std::string& uuid) {
  const std::string& table = socket_table();
  return contains(table, work_prefix(uuid, 0)) || contains(table, work_prefix(uuid, 1));
}

std::vector<int> pids_with_context(const std::string& uuid) {
  const std::string prefix = '@' + name_prefix(uuid);
  const std::string& table = socket_table();
  std::vector<int> pids;
  for (size_t at = 0; (at = table.find(prefix, at)) != std::string::npos;) {
    at += prefix.size();
    const auto pid = parse_integer<int>(table.substr(at, table.find('\n', at) - at));
    // A forked child can keep the socket of a process that has gone.
    if (pid && *pid > 0 && (::kill(*pid, 0) == 0 || errno == EPERM)) pids.push_back(*pid);
  }
  std::ranges::sort(pids);
  pids.erase(std::unique(pids.begin(), pids.end()), pids.end());
  return pids;
}

}  // namespace gpulaunch::simulator
