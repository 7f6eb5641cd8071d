#pragma once

#include "launcher/job/elastic/members.hpp"
#include "launcher/job/elastic/steps.hpp"

namespace gpulaunch {

/// Which nodes an elastic job has: it waits for them, has the spares checked, and leaves out those
/// that are lost or bad. Its calls throw Refusal when the job is to end.
class Roster {
 public:
  /// With `steps`, the coordinator starts the nodes. Otherwise it is in node 0's agent.
  Roster(EventLoop& loop, NodePool& pool, const JobRequest& request, NodeCounts counts,
         Steps* steps, JobRecord& record);

  /// Runs the loop until `done`, for at most `limit`, and looks after the nodes that do not work.
  bool wait(const std::function<bool()>& done, std::optional<Duration> limit = std::nullopt);
  void look_after_nodes();

  /// Waits for enough nodes, and chooses `members` anew. Returns what has changed, for the user.
  std::string renew_members();
  /// Until the members are next renewed. Not before the ranks start: a spare must not be left out
  /// for what is wrong with the whole job.
  void check_spares() { checks_spares_ = true; }
  /// Whether a node that has come since could make the job larger.
  [[nodiscard]] bool could_grow() const;
  /// Has all nodes check themselves, and leaves out those that fail or are `suspects`, unless that
  /// is all of them.
  void find_bad_nodes(const std::vector<std::string>& suspects);

  /// Whether a signal to this node takes only that node out of the job.
  [[nodiscard]] bool may_leave(int number) const;
  /// Tells the node to exit, where that does not end the others.
  void leave_out(int number, int status, const Findings& why);
  /// Whether the outer launcher is itself ending the tasks, since one has died.
  [[nodiscard]] bool is_step_broken() const { return is_step_broken_; }
  /// Whether every node that the outer launcher has started is still there.
  [[nodiscard]] bool is_step_whole() const;

  /// On every node that has a log of its own.
  void say(const std::string& notice, const Findings& findings = {});
  /// With what every node must know of the job's record.
  [[nodiscard]] Order make_order(Order::Kind kind) const;

  std::vector<Member> members;
  /// What the members have lost since the coordinator last took these.
  std::vector<Departure> lost_members;
  BadParts left_out;
  std::optional<TimePoint> deadline;  // Of --timeout.

 private:
  void note_departure(const Departure& departure);
  void order_check(int number);
  void reject_node(int number, const Findings& why);
  [[nodiscard]] bool is_member(int number) const;
  [[nodiscard]] std::vector<int> usable_nodes() const;
  [[nodiscard]] std::vector<int> missing_nodes() const;
  [[nodiscard]] Duration patience() const;
  bool take_lost_members();
  void await_arrival();
  void await_replacements();
  void renew_step();
  void start_step(const std::vector<int>& numbers);
  [[noreturn]] void reject_too_few(const std::vector<int>& missing) const;

  EventLoop& loop_;
  NodePool& pool_;
  const JobRequest& request_;
  NodeCounts counts_;
  Steps* steps_;
  JobRecord& record_;
  bool is_by_hand_;
  bool checks_spares_ = false;
  bool is_step_broken_ = false;
  std::set<int> spares_in_check_;
  std::set<int> step_survivors_;  // Those that mpirun has ended for another's sake.
};

}  // namespace gpulaunch
