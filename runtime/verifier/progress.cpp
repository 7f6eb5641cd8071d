#include "runtime/verifier/progress.hpp"

#include <fcntl.h>
#include <poll.h>

#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "runtime/base/cpu_time.hpp"
#include "runtime/base/duration.hpp"
#include "runtime/base/error.hpp"
#include "runtime/verifier/shared_files.hpp"

namespace gpulaunch::verifier {
namespace {

Timing read_clocks(Step step) {
  const CpuTime used = own_cpu_time();
  return {step, to_seconds(Clock::now().time_since_epoch()), used.user_s, used.system_s};
}

/// False if the store has gone, in which case the agent is ending this process anyway.
bool wait_for_key(const std::string& key) {
  try {
    World world = World::join();
    world.set_timeout(std::chrono::hours(24 * 7));
    world.get(key);
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

Progress::Progress(const Task& task)
    : task_(task), world_(World::join()), report_{.rank = task.rank, .host = task.host} {
  capture_log();
  std::thread([this] {
    if (wait_for_key(halt_key(task_.trial, task_.fate))) halt();
  }).detach();
}

void Progress::halt() {
  {
    // A fault that all ranks have should be reported of all, not just of the quickest.
    std::unique_lock lock(mutex_);
    began_waiting_.wait_for(lock, std::chrono::milliseconds(500),
                            [this] { return report_.waiting; });
  }
  end(State::halted);
}

void Progress::capture_log() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw_errno("make a pipe for NCCL's log");
  log_pipe_ = Descriptor(ends[0]);
  const Descriptor writer(ends[1]);
  if (::fcntl(ends[0], F_SETFL, O_NONBLOCK) != 0 || ::dup2(ends[1], STDOUT_FILENO) < 0) {
    throw_errno("redirect NCCL's log");
  }
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  // Naming the file also keeps NCCL from truncating a log that the user has set up for the job.
  ::setenv("NCCL_DEBUG_FILE", "/dev/stdout", 1);
  ::setenv("NCCL_DEBUG", "INFO", 1);
  ::setenv("NCCL_DEBUG_SUBSYS", "INIT,P2P,SHM,NET", 1);

  std::thread([this] {
    pollfd log{.fd = log_pipe_.get(), .events = POLLIN};
    while (::poll(&log, 1, -1) < 0 || (log.revents & POLLIN) != 0) {
      const std::lock_guard lock(mutex_);
      drain_log();
    }
  }).detach();
}

void Progress::drain_log() {
  std::array<char, 16384> bytes{};
  for (ssize_t length = 0; (length = ::read(log_pipe_.get(), bytes.data(), bytes.size())) > 0;) {
    log_.read({bytes.data(), static_cast<size_t>(length)});
  }
}

void Progress::begin(Step step, double allowance_s) {
  const std::lock_guard lock(mutex_);
  close_step();
  report_.step = step;
  report_.waiting = false;
  report_.allowance_s = allowance_s;
  publish();
  // Only the start-up is of interest, and so only the first communicator.
  const bool is_new = report_.times.empty() || report_.times.back().step < step;
  if (is_new && step < Step::all_reduce) step_start_ = read_clocks(step);
}

void Progress::await_peers() {
  const std::lock_guard lock(mutex_);
  close_step();
  report_.waiting = true;
  began_waiting_.notify_all();
  publish();
}

void Progress::note(const std::function<void(Report&)>& change) {
  const std::lock_guard lock(mutex_);
  change(report_);
}

void Progress::finish_group() {
  const std::lock_guard lock(mutex_);
  drain_log();
  report_.results.back().transports = log_.take_transports();
  report_.results.back().finished = true;
}

void Progress::end(State state, std::optional<Fault> fault) {
  mutex_.lock();  // For good: the other thread may be about to end the process too.
  try {
    close_step();
    drain_log();
    report_.state = state;
    report_.fault = std::move(fault);
    if (state != State::done) report_.nccl_warnings = log_.warnings();
    publish();
    if (report_.fault) world_.set(halt_key(task_.trial, task_.fate), "");
  } catch (const Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    remove_shared_files();
    std::_Exit(EXIT_FAILURE);
  }
  remove_shared_files();
  // Success whatever was found: a failing status would end the ranks of other fates. No exit
  // handler runs, since the driver's and NCCL's take up to a second, or hang after a fault.
  std::_Exit(EXIT_SUCCESS);
}

void Progress::close_step() {
  if (!step_start_) return;
  const Timing now = read_clocks(step_start_->step);
  // To the microsecond: people read these in snapshots and records.
  const auto since = [&](double Timing::*clock) {
    return std::round((now.*clock - (*step_start_).*clock) * 1e6) / 1e6;
  };
  report_.times.push_back(
      {now.step, since(&Timing::wall_s), since(&Timing::user_s), since(&Timing::system_s)});
  step_start_.reset();
}

void Progress::publish() { world_.set(report_key(task_.trial, task_.rank), to_text(report_)); }

}  // namespace gpulaunch::verifier
