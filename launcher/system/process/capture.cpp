#include "launcher/system/process/capture.hpp"

#include <poll.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "launcher/system/process/spawn.hpp"

namespace gpulaunch {
namespace {

using namespace std::chrono_literals;

void drain(Descriptor& pipe, std::string& text) {
  constexpr size_t limit_bytes = 16 << 20;
  std::array<char, 65536> buffer;
  // With pages of 64 KiB, a pipe holds more than one read takes.
  for (bool more = true; more && pipe;) {
    const ssize_t got = ::read(pipe.get(), buffer.data(), buffer.size());
    if (got == 0) pipe.close();
    if (got <= 0 || text.size() >= limit_bytes) return;
    text.append(buffer.data(), static_cast<size_t>(got));
    more = got == std::ssize(buffer);
  }
}

}  // namespace

Captured capture(const CaptureRequest& request) {
  Pipe out = make_pipe();
  Pipe err = make_pipe();
  const pid_t pid = spawn({.argv = request.argv,
                           .env = request.env,
                           .stdio = {null_device, out.write.get(), err.write.get()},
                           .ignored_signals = signals_for_the_job()});
  out.write.close();
  err.write.close();

  Captured captured;
  const TimePoint start = Clock::now();
  Duration next_report = 1s;
  for (bool ended = false; !ended;) {
    // The end of a pipe is not the child's exit, nor the reverse, so both are polled.
    std::array<pollfd, 2> pipes{{{out.read.get(), POLLIN, 0}, {err.read.get(), POLLIN, 0}}};
    const timespec patience{0, out.read || err.read ? 20'000'000 : 200'000};
    ::ppoll(pipes.data(), pipes.size(), &patience, nullptr);
    int status = 0;
    ended = ::waitpid(pid, &status, WNOHANG) != 0;
    captured.status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    drain(out.read, captured.out);
    drain(err.read, captured.err);

    const Duration waited = Clock::now() - start;
    if (ended || (captured.timed_out && waited > request.deadline + 500ms)) break;
    if (waited > request.deadline) {
      captured.timed_out = true;
      ::kill(-pid, SIGKILL);
    } else if (request.on_waiting && waited > next_report) {
      request.on_waiting(captured.out, waited);
      next_report = waited + 1s;
    }
  }
  if (captured.timed_out) captured.status = 128 + SIGKILL;
  return captured;
}

}  // namespace gpulaunch
