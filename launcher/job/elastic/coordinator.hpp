#pragma once

#include "launcher/cluster/abort.hpp"
#include "launcher/job/elastic/roster.hpp"

namespace gpulaunch {

/// An elastic job's loop of attempts. It runs no ranks: it is in the gpulaunch that has handed
/// over, or else on a thread of node 0's agent.
class Coordinator {
 public:
  /// The arguments must outlast it. `steps` is as for Roster.
  Coordinator(EventLoop& loop, NodePool& pool, const JobRequest& request, NodeCounts counts,
              Steps* steps);

  /// Returns how the job has ended, once the nodes have been told.
  Abort run();

  JobRecord record;
  /// If not, no node was left to write the report.
  bool is_reported = false;

 private:
  [[noreturn]] void run_attempts();
  void run_members(const Attempt& attempt);
  void order_work(size_t index, const Attempt& attempt, const std::string& cluster_name,
                  const std::optional<LeaderAddress>& leader);
  void note_start();
  void judge(AttemptRecord& ended, Findings& untold);
  std::vector<std::string> find_suspects();
  void take_signals(std::vector<Departure>& gone, const std::optional<AttemptRecord>& verdict);
  void add_history(Order& order) const;
  void announce_end(const Abort& end);

  EventLoop& loop_;
  NodePool& pool_;
  const JobRequest& request_;
  Steps* steps_;
  Roster roster_;
  TimePoint began_ = Clock::now();
  std::optional<TimePoint> failed_;   // Since when no work is done.
  std::optional<TimePoint> started_;  // This attempt's ranks.
  bool is_growing_ = false;
};

}  // namespace gpulaunch
