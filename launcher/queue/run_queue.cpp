#include "launcher/queue/run_queue.hpp"

#include <fmt/core.h>
#include <sys/wait.h>

#include <fstream>

#include "launcher/job/notices.hpp"
#include "launcher/process/allowed_cpus.hpp"
#include "launcher/process/event_loop.hpp"
#include "launcher/process/spawn.hpp"
#include "launcher/queue/gpu_pool.hpp"
#include "launcher/queue/queued_job.hpp"
#include "launcher/queue/run_pl.hpp"
#include "launcher/queue/tally.hpp"
#include "launcher/supervise/guard.hpp"
#include "launcher/supervise/job_state.hpp"
#include "launcher/supervise/job_tree.hpp"
#include "launcher/supervise/signals.hpp"

namespace gpulaunch {
namespace {

using namespace std::chrono_literals;

// Nothing announces the end of another invocation's lease, so a waiting queue looks this often.
constexpr Duration tick_period = 20ms;
// What a job has left in the background, as with >(gzip), may finish its writing.
constexpr Duration default_linger = 5s;

int64_t most_running(const QueueRequest& request) {
  if (request.most_running) return *request.most_running;
  const int64_t jobs = request.range.count();
  return request.gpus > 0 ? jobs : default_most_running(jobs, count_allowed_cpus());
}

class Queue {
 public:
  Queue(const QueueRequest& request, std::string bash, GpuPool* pool)
      : request_(request), bash_(std::move(bash)), pool_(pool) {}

  int run() {
    const auto signal_wait = loop_.on_readable(signals_.fd(), [this] {
      while (const auto signal = signals_.next()) on_signal(*signal);
      advance();
    });
    advance();
    loop_.run_until([this] { return is_over(); });
    clear_waiting();
    if (const auto failure = tally_.failure()) tell({*failure});
    if (timed_out_) throw Refusal(pool_->busy(), exit_status::timeout);
    if (!state_.is_ending()) return tally_.failure() ? 1 : 0;
    tell(fmt::format("gpulaunch: stopped after {} of {} jobs; --pick incomplete runs the rest\n",
                     tally_.ended(), request_.range.count()));
    return state_.outcome().status;
  }

 private:
  struct Running {
    std::optional<GpuClaim> gpus;
    QueuedJob job;
    std::optional<int> status;  // Of its shell, once that has ended.
    TimePoint kill_at;          // When what the shell left behind is killed.
  };

  [[nodiscard]] bool is_over() const {
    if (state_.is_ending()) return state_.has_given_up() || tree_.processes().empty();
    return running_.empty() && (next_ > request_.range.last || timed_out_);
  }

  void on_signal(const signalfd_siginfo& info) {
    const int signal = static_cast<int>(info.ssi_signo);
    const bool from_guard = static_cast<pid_t>(info.ssi_pid) == guard_pid();
    if (signal == guard_died_signal()) {
      act(state_.on_signal(SIGKILL, false, Clock::now()));
    } else if (is_ending_signal(signal)) {
      const bool insists = from_guard && signal == SIGINT && std::exchange(had_ctrl_c_, true);
      act(state_.on_signal(signal, insists, Clock::now()));
    } else if (signal == SIGTSTP || (signal == SIGCONT && suspended_)) {
      suspended_ = signal == SIGTSTP;
      tree_.signal_all(suspended_ ? SIGSTOP : SIGCONT);
    } else if (from_guard && (signal == SIGUSR1 || signal == SIGUSR2)) {
      tree_.signal_programs(signal);
    }
  }

  void act(JobState::Action action) {
    if (state_.is_killing()) {
      tree_.signal_all(SIGKILL);
    } else if (action.signal != 0) {
      tree_.signal_groups(action.signal, [](std::optional<int>) { return true; });
    }
  }

  void advance() {
    reap();
    bool has_deadline = state_.is_ending();
    if (state_.is_ending()) {
      // Their logs get no footer, so --pick runs them again, even those that exit with 0.
      act(state_.on_time(Clock::now()));
    } else if (!suspended_) {
      has_deadline = retire_jobs();
      start_jobs();
      has_deadline = has_deadline || waiting_for_gpus_ || retry_soon_;
    }
    show_progress();
    tick_ = has_deadline ? loop_.after(tick_period, [this] { advance(); }) : nullptr;
  }

  void reap() {
    for (const auto& [number, pid, status] : tree_.reap()) {
      Running& running = running_.at(number);
      running.status =
          WIFEXITED(status) ? WEXITSTATUS(status) : exit_status::signal_base + WTERMSIG(status);
      running.kill_at = Clock::now() + request_.job.grace.value_or(default_linger);
    }
  }

  /// A job keeps its GPUs until its whole process group has gone. True if one lingers so.
  bool retire_jobs() {
    bool lingering = false;
    std::erase_if(running_, [&](const auto& entry) {
      const int number = entry.first;
      const Running& running = entry.second;
      if (!running.status) return false;
      const Duration overdue = Clock::now() - running.kill_at;
      if (::kill(-running.job.pid(), 0) == 0 && overdue < 10s) {
        if (overdue >= 0s) tree_.signal_groups(SIGKILL, [&](auto job) { return job == number; });
        lingering = true;
        return false;
      }
      try {
        running.job.finish_log(*running.status);
        tally_.record_status(number, *running.status);
      } catch (const Failure& failure) {
        tally_.record_trouble(number, failure.what());
      }
      idle_since_ = Clock::now();
      return true;
    });
    return lingering;
  }

  void start_jobs() {
    const bool was_waiting = std::exchange(waiting_for_gpus_, false);
    // A long run of jobs that are skipped, or cannot start, must not shut out signals.
    const TimePoint pause_at = Clock::now() + 10 * tick_period;
    retry_soon_ = false;
    for (bool picked = was_waiting;
         next_ <= request_.range.last && std::ssize(running_) < most_running_;
         ++next_, picked = false) {
      retry_soon_ = Clock::now() > pause_at;
      if (retry_soon_) return;
      const int number = static_cast<int>(next_);
      const std::string log = numbered(request_.log_path, number);
      if (!picked && has_run_before(number, log)) continue;
      auto gpus = pool_ != nullptr ? pool_->claim(number, log) : std::nullopt;
      if (pool_ != nullptr && !gpus) return wait_for_gpus();
      start(number, log, std::move(gpus));
    }
  }

  [[nodiscard]] std::string numbered(const std::string& text, int number) const {
    return with_job_number(text, request_.range, std::to_string(number));
  }

  bool has_run_before(int number, const std::string& log_path) {
    if (request_.pick == Pick::all) return false;
    std::ifstream log(log_path);
    const auto status = logged_status(log);
    if (!status || (*status != 0 && request_.pick == Pick::failed)) return false;
    tally_.record_status(number, *status);
    return true;
  }

  void start(int number, const std::string& log, std::optional<GpuClaim> gpus) {
    if (pool_ != nullptr) {
      if (Findings findings = pool_->take_findings(); !findings.empty()) tell(std::move(findings));
    }
    try {
      QueuedJob job(bash_, numbered(line_, number), log, gpus ? gpus->env : env_);
      tree_.add_rank(job.pid(), number);
      running_.emplace(number, Running{std::move(gpus), std::move(job)});
    } catch (const Failure& failure) {
      tally_.record_trouble(number, failure.what());
    }
  }

  void wait_for_gpus() {
    waiting_for_gpus_ = true;
    pool_->refresh();
    if (!running_.empty()) return;
    const auto limit = request_.job.wait_timeout;
    timed_out_ = limit && Clock::now() - idle_since_ >= *limit;
    // Waiting one's turn is routine, but another program may keep a GPU for days.
    if (!timed_out_ && pool_->is_blocked_by_others() && !std::exchange(told_of_wait_, true)) {
      Finding note = pool_->busy();
      note.severity = Severity::note;
      note.summary += ", so it waits";
      tell({note});
    }
  }

  void show_progress() {
    if (request_.range.count() == 1 || suspended_) return;
    show_status(state_.is_ending() ? "queue: ending the jobs; Ctrl-C twice kills them now"
                                   : tally_.progress(running_.size(), waiting_for_gpus_));
  }

  const QueueRequest& request_;
  const std::string bash_;
  GpuPool* const pool_;  // Null if the jobs need no GPU.
  const std::string line_ = shell_line(request_.words);
  const Environment env_ = current_environment();
  const int64_t most_running_ = most_running(request_);

  EventLoop loop_;
  SignalQueue signals_{job_signals()};
  JobState state_{1, request_.job.grace, std::nullopt};
  Tally tally_{request_};
  std::map<int, Running> running_;
  JobTree tree_;  // After the jobs, so that it kills what is left before their leases end.
  EventLoop::Handle tick_;
  int64_t next_ = request_.range.first;
  TimePoint idle_since_ = Clock::now();
  bool waiting_for_gpus_ = false;
  bool retry_soon_ = false;
  bool timed_out_ = false;
  bool told_of_wait_ = false;
  bool had_ctrl_c_ = false;
  bool suspended_ = false;
};

}  // namespace

int run_queue(const QueueRequest& request) {
  const auto bash = find_program("bash", current_environment());
  if (!bash) throw Failure("cannot run the jobs: they are lines for bash, which is not on PATH");
  return run_guarded([&] {
    std::optional<GpuPool> pool;
    if (request.gpus > 0) {
      tell(pool.emplace(request).take_findings());
      if (pool->is_simulated()) tell("gpulaunch: the queue's GPUs are SIMULATED\n");
    }
    return Queue(request, *bash, pool ? &*pool : nullptr).run();
  });
}

}  // namespace gpulaunch
