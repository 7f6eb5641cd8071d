#pragma once

#include <functional>
#include <map>
#include <optional>

#include "launcher/supervise/job.hpp"
#include "launcher/watch/ras_address.hpp"
#include "launcher/watch/stall_watch.hpp"
#include "launcher/watch/watch_request.hpp"
#include "launcher/watch/watcher_process.hpp"

namespace gpulaunch {

/// Has NCCL asked about a job of several ranks, warns once of a stall, and applies --stall-timeout.
class StallAlarm {
 public:
  using Tell = std::function<void(const Finding&)>;

  /// The references must outlive it.
  StallAlarm(EventLoop& loop, const WatchRequest& request, const Plan& plan, const Environment& env,
             Tell tell);

  [[nodiscard]] Environment variables() const;
  void start(Job& job);
  /// How busy the GPUs of the ranks that hold a context are: all there is to go by without RAS.
  void observe_use(const std::map<int, double>& busy_percent);
  void finish();

 private:
  [[nodiscard]] Duration patience() const;
  [[nodiscard]] Duration poll_interval() const;
  [[nodiscard]] std::optional<LocalProcess> find_process(int pid) const;
  [[nodiscard]] bool is_ours_to_tell(const RasStatus& status) const;
  void start_polling();
  void on_status(const RasStatus& status);

  EventLoop& loop_;
  const WatchRequest& request_;
  const Plan& plan_;
  const Environment& env_;
  Tell tell_;
  Job* job_ = nullptr;
  TimePoint started_;

  RasAddress ras_;
  StallWatch watch_;
  std::vector<int> idle_ranks_;  // Those whose GPUs rest while the others' are at 100%.
  TimePoint idle_since_;
  bool warned_ = false;
  std::optional<WatcherProcess> poller_;
  EventLoop::Handle first_poll_;
};

}  // namespace gpulaunch
