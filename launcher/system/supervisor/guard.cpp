#include "launcher/system/supervisor/guard.hpp"

#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <cstdio>
#include <set>

#include "launcher/model/finding.hpp"
#include "launcher/system/process/process_tree.hpp"
#include "launcher/system/supervisor/console.hpp"
#include "launcher/system/supervisor/signals.hpp"
#include "runtime/base/duration.hpp"

namespace gpulaunch {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::milliseconds stop_tick{100};

pid_t the_guard = 0;
std::optional<Duration> longest_agent_stop;

bool is_ignored(int signal) {
  struct sigaction action {};
  return ::sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

std::vector<int> guard_signals() {
  std::vector<int> signals = passing_signals();
  for (const int signal : ending_signals()) {
    if (signal != SIGHUP || !is_ignored(signal)) signals.push_back(signal);  // Under nohup.
  }
  signals.push_back(want_input_signal());
  return signals;
}

void become_agent() {
  ::setsid();
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  ::prctl(PR_SET_NAME, agent_process_name.data());
  for (const int signal : {SIGTERM, SIGINT, guard_died_signal()}) std::signal(signal, SIG_DFL);
  // By default QUIT would leave a core file.
  std::signal(SIGQUIT, [](int signal) { ::_exit(exit_status::signal_base + signal); });
  ::prctl(PR_SET_PDEATHSIG, guard_died_signal());
  if (::getppid() != the_guard) ::_exit(exit_status::refused);
  mask_signals(SIG_SETMASK, passing_signals());
  raise_open_file_limit();
}

class Guard {
 public:
  Guard() {
    std::signal(SIGCHLD, SIG_DFL);  // If it is inherited as ignored, statuses are lost.
    mask_signals(SIG_BLOCK, {SIGTTIN, SIGTTOU});
    // A shell that execs gpulaunch hands over its own children, as for <(...). They are not ours.
    walk_descendants(::getpid(), [&](const ProcessInfo& process) {
      inherited_.insert(process.pid);
      return true;
    });
    ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  }

  int watch(pid_t agent, const GuardHooks& hooks) {
    agent_ = agent;
    if (hooks.on_start) hooks.on_start();
    while (!agent_status_) wait_for_event();
    if (Console* console = Console::get()) console->release_terminal();
    kill_what_is_left();
    return conclude(*agent_status_, hooks);
  }

 private:
  void wait_for_event() {
    std::array<pollfd, 2> waits{{{signals_.fd(), POLLIN, 0}, {-1, 0, 0}}};
    if (relay_ != nullptr) waits[1] = relay_->prepare_relay();
    // No signal says that a running job was brought to the foreground.
    const bool in_background = relay_ != nullptr && waits[1].fd < 0;
    const bool counts_stop =
        longest_agent_stop && read_process(agent_).value_or(ProcessInfo{}).state == 'T';
    const int limit_ms = counts_stop ? static_cast<int>(stop_tick.count()) : -1;
    ::poll(waits.data(), waits.size(), in_background && !counts_stop ? 500 : limit_ms);
    stopped_for_ = counts_stop ? stopped_for_ + stop_tick : Duration{};
    if (counts_stop && stopped_for_ >= longest_agent_stop) tell_agent(SIGKILL);
    if (relay_ != nullptr) relay_->relay(waits[1]);
    while (const auto signal = signals_.next()) on_signal(*signal);
  }

  void on_signal(const signalfd_siginfo& info) {
    const int signal = static_cast<int>(info.ssi_signo);
    const bool from_keyboard =
        info.ssi_code == SI_KERNEL && (signal == SIGINT || signal == SIGQUIT);
    if (signal == SIGCHLD) {
      reap();
    } else if (signal == want_input_signal()) {
      relay_ = Console::get();
    } else if (signal == SIGTSTP) {
      suspend();
    } else if (!from_keyboard || !is_ignored(signal)) {  // A script's `&` shields from the keys.
      ctrl_c_ = ctrl_c_ || (from_keyboard && signal == SIGINT);
      told_to_end_ = told_to_end_ || is_ending_signal(signal);
      slurm_.hold_back(info);
      tell_agent(signal);
    }
  }

  void tell_agent(int signal) const {
    if (!agent_status_) ::kill(agent_, signal);
  }

  void suspend() {
    tell_agent(SIGTSTP);
    if (relay_ != nullptr) relay_->release_terminal();
    ::raise(SIGTSTP);
    mask_signals(SIG_UNBLOCK, {SIGTSTP});  // Stops here, unless no shell could continue us.
    mask_signals(SIG_BLOCK, {SIGTSTP});
    tell_agent(SIGCONT);
  }

  /// False if there are no children left.
  bool reap() {
    int status = 0;
    pid_t pid = 0;
    while ((pid = ::waitpid(-1, &status, WNOHANG)) > 0) {
      inherited_.erase(pid);
      if (pid == agent_) agent_status_ = status;
    }
    return pid == 0;
  }

  // The agent's orphans come to us. No process of the job can be in our own session.
  void kill_what_is_left() {
    const TimePoint deadline = Clock::now() + 2s;
    for (bool found = true; found && reap() && Clock::now() < deadline;) {
      found = false;
      walk_descendants(::getpid(), [&](const ProcessInfo& process) {
        if (inherited_.contains(process.pid) || process.session == ::getsid(0)) return false;
        found = true;
        ::kill(process.pid, SIGKILL);
        return true;
      });
      if (found) ::poll(nullptr, 0, 2);
    }
  }

  [[nodiscard]] int conclude(int wait_status, const GuardHooks& hooks) const {
    const int signal = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
    const int status = signal != 0 ? exit_status::signal_base + signal : WEXITSTATUS(wait_status);
    const bool was_killed = signal != 0 && !is_ending_signal(signal);
    if (hooks.on_end) hooks.on_end({status, told_to_end_, was_killed});
    if (was_killed) {
      throw Refusal(Finding{
          .id = "launcher-failed",
          .summary = fmt::format("gpulaunch's agent was ended by {}, so the job was killed",
                                 signal_name(signal)),
          .evidence = {fmt::format("it was process {}, named {}", agent_, agent_process_name)},
          .fix = "start the job again; to end one, signal the gpulaunch that you started"});
    }
    if (ctrl_c_ && status == exit_status::signal_base + SIGINT) {
      // A shell leaves its loop or script only if the command died of the Ctrl-C.
      ::raise(SIGINT);
      mask_signals(SIG_UNBLOCK, {SIGINT});
    }
    return status;
  }

  SignalQueue signals_{guard_signals()};
  SlurmSignals slurm_;
  std::set<pid_t> inherited_;
  pid_t agent_ = 0;
  std::optional<int> agent_status_;
  Console* relay_ = nullptr;
  Duration stopped_for_{};  // In ticks, so that a suspension of the whole job does not count.
  bool ctrl_c_ = false;
  bool told_to_end_ = false;
};

}  // namespace

int run_guarded(const std::function<int()>& agent, const GuardHooks& hooks) {
  if (the_guard != 0) return agent();
  the_guard = ::getpid();
  // Failed writes are handled where they happen.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  Console::open();
  std::fflush(nullptr);
  {
    Guard guard;
    const pid_t pid = ::fork();
    if (pid < 0) throw_errno("start gpulaunch's agent");
    if (pid > 0) return guard.watch(pid, hooks);
  }
  become_agent();
  return agent();
}

void limit_agent_stop(Duration longest) { longest_agent_stop = longest; }

pid_t guard_pid() { return the_guard != 0 ? the_guard : ::getpid(); }

}  // namespace gpulaunch
