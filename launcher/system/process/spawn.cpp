#include "launcher/system/process/spawn.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <climits>
#include <memory>

#include "runtime/base/files.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

std::optional<rlimit> original_open_files;

// Everything that the child needs, prepared beforehand: it shares our memory until exec, and may
// only make system calls.
struct Prepared {
  const char* path;
  std::vector<char*> argv;  // Starts with "/bin/sh", for a script that has no #! line.
  std::vector<char*> envp;
  std::array<int, 3> stdio;
  std::vector<unsigned long> cpu_mask;
  bool foreground;
  bool traceable;
  bool subreaper;
  const std::vector<int>& ignored_signals;
  pid_t parent;
  int exec_error = 0;
};

std::vector<unsigned long> cpu_mask(const std::vector<int>& cpus) {
  constexpr size_t bits = sizeof(unsigned long) * CHAR_BIT;
  std::vector<unsigned long> mask;
  for (const int cpu : cpus) {
    const auto bit = static_cast<size_t>(cpu);
    mask.resize(std::max(mask.size(), bit / bits + 1));
    mask[bit / bits] |= 1UL << (bit % bits);
  }
  return mask;
}

// Each NAME=value, with a NUL after it.
std::string variables_of(const SpawnRequest& request) {
  std::string text;
  const auto add = [&](const std::string& name, const std::string& value) {
    // What followed a NUL in a value would be taken for another variable.
    text.append(name).append("=").append(value, 0, value.find('\0')).push_back('\0');
  };
  if (request.shared_env != nullptr) {
    for (const auto& [name, value] : *request.shared_env) {
      if (!request.env.contains(name)) add(name, value);
    }
  }
  for (const auto& [name, value] : request.env) add(name, value);
  return text;
}

void take_descriptors(const Prepared& child) {
  for (int fd = 0; fd < 3; ++fd) {
    const int source = child.stdio[static_cast<size_t>(fd)];
    if (source != fd) ::dup2(source, fd);
  }
  if (child.foreground) {
    ::tcsetpgrp(STDIN_FILENO, ::getpid());
  } else if (const int tty = ::open("/dev/tty", O_RDWR | O_CLOEXEC); tty >= 0) {
    // Outside the foreground group, a read of /dev/tty would stop it for ever. This makes it fail.
    ::ioctl(tty, TIOCNOTTY);
  }
  if (original_open_files) ::setrlimit(RLIMIT_NOFILE, &*original_open_files);
}

// AddressSanitizer cannot follow a second stack.
__attribute__((no_sanitize("address"))) int become_child(void* argument) {
  auto& child = *static_cast<Prepared*>(argument);
  ::setpgid(0, 0);
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() != child.parent) return 1;
  if (child.traceable) ::prctl(PR_SET_PTRACER, child.parent);
  if (child.subreaper) ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  take_descriptors(child);
  if (!child.cpu_mask.empty()) {
    // If this fails, as for CPUs that only a simulated machine has, the inherited set stays.
    ::sched_setaffinity(0, child.cpu_mask.size() * sizeof(unsigned long),
                        reinterpret_cast<const cpu_set_t*>(child.cpu_mask.data()));
  }
  struct sigaction by_default {};
  for (int signal = 1; signal < NSIG; ++signal) ::sigaction(signal, &by_default, nullptr);
  for (const int signal : child.ignored_signals) std::signal(signal, SIG_IGN);
  ::sigprocmask(SIG_SETMASK, &by_default.sa_mask, nullptr);

  ::execve(child.path, &child.argv[1], child.envp.data());
  if (errno == ENOEXEC) {
    child.argv[1] = const_cast<char*>(child.path);
    ::execve(child.argv[0], child.argv.data(), child.envp.data());
  }
  child.exec_error = errno;
  return 1;
}

// As vfork: no page tables are copied, and we go on only once the child has called exec.
pid_t clone_child(Prepared& child) {
  // Not zeroed, which would touch every page.
  const auto stack = std::make_unique_for_overwrite<std::array<char, 64 << 10>>();
  const AllSignalsBlocked blocked;
  const pid_t pid = ::clone(become_child, stack->data() + stack->size(),
                            CLONE_VM | CLONE_VFORK | SIGCHLD, &child);
  if (pid < 0) throw_errno("start a process");
  return pid;
}

}  // namespace

std::vector<int> ending_signals() { return {SIGTERM, SIGINT, SIGHUP, SIGQUIT}; }

std::vector<int> user_signals() { return {SIGUSR1, SIGUSR2, SIGURG, SIGALRM, SIGXCPU}; }

std::vector<int> signals_for_the_job() {
  std::vector<int> signals = user_signals();
  for (const int signal : ending_signals()) signals.push_back(signal);
  return signals;
}

pid_t spawn(const SpawnRequest& request) {
  const std::string& path = request.path.empty() ? request.argv.at(0) : request.path;
  const Descriptor null(::open("/dev/null", O_RDWR | O_CLOEXEC));
  if (!null) throw_errno("open /dev/null");

  Prepared child{.path = path.c_str(),
                 .argv = {const_cast<char*>("/bin/sh")},
                 .stdio = request.stdio,
                 .cpu_mask = cpu_mask(request.cpus),
                 .foreground = request.foreground,
                 .traceable = request.traceable,
                 .subreaper = request.subreaper,
                 .ignored_signals = request.ignored_signals,
                 .parent = ::getpid()};
  for (int& fd : child.stdio) fd = fd == null_device ? null.get() : fd;
  for (const std::string& word : request.argv)
    child.argv.push_back(const_cast<char*>(word.c_str()));
  child.argv.push_back(nullptr);
  std::string variables = variables_of(request);
  for (size_t at = 0; at < variables.size(); at = variables.find('\0', at) + 1)
    child.envp.push_back(&variables[at]);
  child.envp.push_back(nullptr);

  const pid_t pid = clone_child(child);
  if (child.exec_error != 0) {
    ::waitpid(pid, nullptr, 0);
    throw ExecFailure(path, child.exec_error);
  }
  return pid;
}

void raise_open_file_limit() {
  rlimit limit{};
  if (original_open_files || ::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  original_open_files = limit;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

std::optional<std::string> find_program(const std::string& name, const Environment& env) {
  if (contains(name, "/")) return path_exists(name) ? std::optional(name) : std::nullopt;
  std::optional<std::string> not_executable;
  const std::string search_path = lookup(env, "PATH").value_or("/usr/local/bin:/usr/bin:/bin");
  for (const std::string_view folder : split(search_path, ':')) {
    const std::string path = std::string(folder.empty() ? "." : folder) + '/' + name;
    if (!path_exists(path) || is_folder(path)) continue;
    if (::access(path.c_str(), X_OK) == 0) return path;
    if (!not_executable) not_executable = path;
  }
  return not_executable;
}

Pipe make_pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw_errno("make a pipe");
  ::fcntl(ends[0], F_SETFL, O_NONBLOCK);
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

}  // namespace gpulaunch
