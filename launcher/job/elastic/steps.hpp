#pragma once

#include "launcher/job/elastic/node_pool.hpp"
#include "launcher/job/job_request.hpp"
#include "launcher/system/supervisor/signals.hpp"

namespace gpulaunch {

/// The hand-over of an elastic job: runs srun or mpirun as a child, once for each set of nodes, and
/// passes signals on to it. Make it under run_guarded.
class Steps {
 public:
  /// `hosts` are the job's nodes, by number. The other arguments must outlast this.
  Steps(EventLoop& loop, const JobRequest& request, std::vector<std::string> hosts,
        Rendezvous rendezvous);

  /// Starts a task on each of these nodes, which joins `pool`. Throws Refusal.
  void start(const std::vector<int>& numbers, NodePool& pool);
  /// Waits for the launcher to end, and kills it after `patience`. Returns its status.
  int finish(Duration patience);

  [[nodiscard]] const std::vector<int>& numbers() const { return numbers_; }
  [[nodiscard]] bool has_ended() const { return status_.has_value(); }
  /// Whether the launcher kills all its tasks when one has died, as mpirun does.
  [[nodiscard]] bool ends_with_any_task() const { return !is_srun_; }
  /// One that has told this gpulaunch to end, or 0.
  [[nodiscard]] int signal() const { return signal_; }
  /// Counts the signals, by which alone those change.
  [[nodiscard]] size_t events() const { return events_; }

  /// Without ranks, a signal that is meant for the program could only kill a task that starts.
  bool has_ranks = false;

 private:
  void on_signal(const signalfd_siginfo& info);

  EventLoop& loop_;
  const JobRequest& request_;
  std::vector<std::string> hosts_;
  Rendezvous rendezvous_;
  std::vector<int> numbers_;
  pid_t launcher_ = 0;
  bool is_srun_ = false;
  std::optional<int> status_;
  int signal_ = 0;
  size_t events_ = 0;
  SignalQueue signals_{job_signals()};
  EventLoop::Handle signal_wait_;
  EventLoop::Handle signal_expiry_;
  std::map<pid_t, EventLoop::Handle> earlier_;  // Launchers, until they end or are killed.
};

}  // namespace gpulaunch
