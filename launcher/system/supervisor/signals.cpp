#include "launcher/system/supervisor/signals.hpp"

#include <poll.h>

#include <algorithm>
#include <thread>

#include "launcher/system/process/process_tree.hpp"
#include "runtime/base/environment.hpp"
#include "runtime/base/error.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

// Slurm signals a step's processes one after another, in no set order.
constexpr std::chrono::milliseconds time_to_signal_a_step{200};
// Two copies of a signal can merge into one, so the guard's may never come.
constexpr std::chrono::seconds longest_wait_for_guard{3};

sigset_t set_of(const std::vector<int>& signals) {
  sigset_t set;
  ::sigemptyset(&set);
  for (const int signal : signals) ::sigaddset(&set, signal);
  return set;
}

}  // namespace

std::vector<int> passing_signals() {
  std::vector<int> signals = user_signals();
  signals.insert(signals.end(), {SIGTSTP, SIGCONT, SIGWINCH, SIGCHLD});
  return signals;
}

std::vector<int> job_signals() {
  std::vector<int> signals = passing_signals();
  for (const int signal : ending_signals()) signals.push_back(signal);
  signals.push_back(guard_died_signal());
  return signals;
}

bool is_ending_signal(int signal) { return std::ranges::count(ending_signals(), signal) > 0; }

void mask_signals(int how, const std::vector<int>& signals) {
  const sigset_t set = set_of(signals);
  ::pthread_sigmask(how, &set, nullptr);
}

SignalQueue::SignalQueue(const std::vector<int>& signals) {
  const sigset_t set = set_of(signals);
  fd_ = Descriptor(::signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!fd_) throw_errno("listen for signals");
  mask_signals(SIG_BLOCK, signals);
}

std::optional<signalfd_siginfo> SignalQueue::next() {
  signalfd_siginfo info{};
  if (::read(fd_.get(), &info, sizeof info) != sizeof info) return std::nullopt;
  return info;
}

SlurmSignals::SlurmSignals() {
  // By way of the task, since /proc may hide root's processes.
  const auto pid = parse_integer<int>(own_variable("SLURM_TASK_PID").value_or(""));
  if (const auto task = pid ? read_process(*pid) : std::nullopt) slurmstepd_ = task->parent;
}

bool SlurmSignals::has_sent(const signalfd_siginfo& info) const {
  return slurmstepd_ != 0 && static_cast<pid_t>(info.ssi_pid) == slurmstepd_;
}

void SlurmSignals::hold_back(const signalfd_siginfo& info) const {
  if (has_sent(info) && info.ssi_signo != SIGCONT)
    std::this_thread::sleep_for(time_to_signal_a_step);
}

bool SlurmSignals::ranks_have(const signalfd_siginfo& info) {
  if (has_sent(info)) {
    heard_[info.ssi_signo] = Clock::now();
    return true;
  }
  const auto heard = heard_.extract(info.ssi_signo);
  return heard && Clock::now() - heard.mapped() < longest_wait_for_guard;
}

std::optional<signalfd_siginfo> SlurmSignals::await_ending_signal() const {
  if (slurmstepd_ == 0) return std::nullopt;
  SignalQueue endings(ending_signals());
  pollfd wait{endings.fd(), POLLIN, 0};
  ::poll(&wait, 1, static_cast<int>(time_to_signal_a_step.count()));
  return endings.next();
}

}  // namespace gpulaunch
