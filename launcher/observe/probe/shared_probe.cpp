#include "launcher/observe/probe/shared_probe.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>

#include "launcher/system/channel.hpp"
#include "launcher/system/process/accounts.hpp"
#include "launcher/system/process/allowed_cpus.hpp"
#include "launcher/system/process/installation.hpp"
#include "runtime/base/files.hpp"
#include "runtime/base/text.hpp"
#include "runtime/json/codec.hpp"
#include "runtime/wire/store_protocol.hpp"

namespace gpulaunch {
namespace {

/// Whatever an answer can depend on, but for the CPUs that the task is bound to.
std::optional<std::string> view_of_machine(const Environment& env) {
  std::optional<std::string> view = read_file("/proc/self/cgroup");
  struct stat mounts {};
  struct stat processes {};
  if (!view || ::stat("/proc/self/ns/mnt", &mounts) != 0 ||
      ::stat("/proc/self/ns/pid", &processes) != 0)
    return std::nullopt;
  *view += fmt::format("{} {} {} {} {}", mounts.st_ino, processes.st_ino, ::geteuid(),
                       own_host_name(), own_path());
  for (const auto resource : {RLIMIT_MEMLOCK, RLIMIT_NOFILE}) {
    rlimit limit{};
    ::getrlimit(resource, &limit);
    *view += fmt::format(" {}", limit.rlim_cur);
  }
  for (const auto& [name, value] : env) {
    const bool numbers_task = name.starts_with("OMPI_") || name.starts_with("PMI") ||
                              name.starts_with("MPI_LOCAL") || name.starts_with("SLURM_");
    if (!numbers_task) view->append(name).append(1, '=').append(value).append(1, '\0');
  }
  return view;
}

/// Empty if another task has the address.
Descriptor listen_for_tasks(const std::string& address) {
  const wire::AbstractAddress name(address);
  Descriptor socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const bool listens = socket && ::bind(socket.get(), name.get(), name.length) == 0 &&
                       ::listen(socket.get(), SOMAXCONN) == 0;
  return listens ? std::move(socket) : Descriptor();
}

/// Never waits. A task that gets only a part of the answer asks for itself.
void tell_tasks(const Descriptor& listener, const ProbeMessage& answer) {
  std::string line;
  while (const Descriptor task{::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC)}) {
    if (line.empty()) line = encode(answer).compact() + '\n';
    if (is_own_user(task))
      ::send(task.get(), line.data(), line.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  }
}

/// Nothing if the other task has ended, or has overrun the deadline that it has too.
std::optional<ProbeMessage> await_answer(const Descriptor& socket, Duration deadline) {
  const TimePoint end = Clock::now() + deadline + std::chrono::seconds(1);
  std::string line;
  std::array<char, 16384> buffer;
  for (pollfd wait{socket.get(), POLLIN, 0}; socket && Clock::now() < end;) {
    if (::poll(&wait, 1, 100) <= 0) continue;
    const ssize_t size = ::read(socket.get(), buffer.data(), buffer.size());
    if (size <= 0) break;
    line.append(buffer.data(), static_cast<size_t>(size));
    if (line.ends_with('\n')) return decode_text<ProbeMessage>(line);
  }
  return std::nullopt;
}

}  // namespace

ProbeMessage ask_together(std::string_view question, const Environment& env,
                          const ProbeRequest& request, const std::function<ProbeMessage()>& ask) {
  const auto view = request.group.empty() ? std::nullopt : view_of_machine(env);
  if (!view) return ask();
  const std::string address = fmt::format(
      "@gpulaunch-probe/{:016x}", stable_hash(fmt::format("{} {} {} {}", question, request.group,
                                                          request.deadline.count(), *view)));
  if (const Descriptor listener = listen_for_tasks(address)) {
    ProbeMessage answer = ask();
    tell_tasks(listener, answer);
    return answer;
  }
  std::optional<ProbeMessage> answer = await_answer(connect_local(address), request.deadline);
  if (!answer) return ask();
  if (answer->allowed_cpus) answer->allowed_cpus = read_allowed_cpus();
  return *std::move(answer);
}

}  // namespace gpulaunch
