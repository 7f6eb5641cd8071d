#pragma once

#include "launcher/job/elastic/losses.hpp"
#include "launcher/job/elastic/members.hpp"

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

  [[nodiscard]] const std::vector<Member>& members() const { return members_; }
  /// Waits for enough nodes, and chooses the members anew. Returns what has changed, for the user.
  std::string renew_members();
  /// For when ranks run. Only then are the spares checked: one must not be left out for what is
  /// wrong with the whole job.
  void note_start();
  /// Of --timeout, once ranks have run.
  [[nodiscard]] std::optional<TimePoint> deadline() const { return deadline_; }
  /// Whether a node that has come since could make the job larger.
  [[nodiscard]] bool could_grow() const;

  [[nodiscard]] const Losses& losses() const { return losses_; }
  /// Waits until it is clear who is lost, and until no rank of theirs runs.
  Losses::Batch take_losses();
  /// Has all nodes check themselves, and leaves out those that fail, unless that is all of them.
  /// Returns what it has left out.
  BadParts check_all_nodes();
  /// Leaves out those of the members that others have blamed, if the job can do without them. They
  /// count as bad once it has then started.
  BadParts leave_out_suspects(const std::vector<std::string>& hosts);
  /// Whether a signal to this node takes only that node out of the job.
  [[nodiscard]] bool may_leave(int number) const;
  /// Tells the node to exit, where that does not end the others.
  void leave_out(int number, int status, const Findings& why);
  /// Whether every node that was started is there, and may be used.
  [[nodiscard]] bool has_all_nodes() const;

  /// On every node that has a log of its own.
  void say(const std::string& notice, const Findings& findings = {});
  /// With what every node must know of the job's record.
  [[nodiscard]] Order make_order(Order::Kind kind) const;

 private:
  void look_after_nodes();
  void order_check(int number);
  void reject_node(int number, const Findings& why);
  [[nodiscard]] bool is_member(int number) const;
  [[nodiscard]] std::vector<int> usable_nodes() const;
  [[nodiscard]] std::vector<int> missing_nodes() const;

  // In roster_renewal.cpp.
  [[nodiscard]] Duration patience() const;
  Losses::Batch take_losses_between_attempts();
  void await_arrival();
  void await_replacements();
  void renew_step();
  void start_step(const std::set<int>& numbers);
  [[noreturn]] void reject_too_few() const;

  EventLoop& loop_;
  NodePool& pool_;
  const JobRequest& request_;
  NodeCounts counts_;
  Steps* steps_;
  JobRecord& record_;
  Losses losses_;
  bool is_by_hand_;
  std::vector<Member> members_;
  std::map<int, int> ranks_of_nodes_;  // So that one that comes back has as many.
  std::optional<TimePoint> deadline_;
  bool checks_spares_ = false;
  std::set<int> spares_in_check_;
  BadParts suspects_;
};

/// For a step that has ended with no word from its nodes.
[[noreturn]] void end_with_step(Steps& steps);
/// Without the advice to start the job again, which is what gpulaunch is doing.
Findings while_going_on(Findings findings);

}  // namespace gpulaunch
