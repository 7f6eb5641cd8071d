#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "launcher/cluster/abort.hpp"
#include "launcher/cluster/rendezvous.hpp"

namespace gpulaunch {

/// The agents of one job, each connected to the leader. Alone, an agent is a cluster of one and has
/// no sockets. All agents make the same collective calls in the same order, and those throw Refusal
/// once the job is aborted: by any agent, a lost connection or a deadline.
class Cluster {
 public:
  /// Returns once all have joined, or the job is aborted. Throws Refusal. Without a `loop`, which
  /// must outlast it, it has its own.
  explicit Cluster(Rendezvous rendezvous = {}, EventLoop* loop = nullptr);
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;

  [[nodiscard]] int index() const { return rendezvous_.index; }
  [[nodiscard]] int size() const { return rendezvous_.size; }
  [[nodiscard]] bool is_leader() const { return index() == 0; }
  /// Whatever waits during the job must wait on this loop, so that the other agents are heard.
  EventLoop& loop() { return loop_; }
  /// An address of the leader's node that every agent reaches.
  [[nodiscard]] const std::string& leader_address() const { return leader_address_; }
  /// This node's own address toward the other nodes. Empty if it is not known.
  [[nodiscard]] std::string own_address() const;
  /// Empty if it is not known: a follower knows only its own and the leader's.
  [[nodiscard]] std::string host_of(int agent) const;
  /// "node 2 (gpu07)".
  [[nodiscard]] std::string name_agent(int agent) const;

  /// Collective. The leader waits, and gets every value by index; the others get nothing, at
  /// once. `step` completes "did not finish ...".
  std::vector<std::string> gather(std::string value, std::string_view step,
                                  std::optional<Duration> timeout);
  /// Collective. Each agent gets its own of the leader's values.
  std::string scatter(const std::vector<std::string>& values, std::optional<Duration> timeout);
  /// Collective. Each agent gets the leader's value.
  std::string broadcast(const std::string& value, std::optional<Duration> timeout);

  /// Messages outside the collective calls, with the sender's index. Those sent before `listen` are
  /// kept for it, and it lasts until the next scatter or broadcast.
  using Listener = std::function<void(int, wire::Message)>;
  void listen(Listener listener);
  /// From the leader to any other, or back.
  void send(int agent, const SharedFrame& frame);
  /// From the leader to all others, or from another to the leader.
  void send_to_all(const wire::Message& message);
  /// The agents that the gather in progress is waiting for, by name.
  [[nodiscard]] std::string name_awaited() const;
  [[nodiscard]] Hosts awaited_hosts() const;

  /// Ends the job on every agent. Only the first reason counts.
  void abort(Abort reason);
  [[nodiscard]] const std::optional<Abort>& aborted() const { return aborted_; }
  /// Called once, from the loop, when the job is aborted.
  void on_abort(std::function<void()> callback) { on_abort_ = std::move(callback); }

  /// The last call. A follower waits until the leader has exited. False if the leader cannot
  /// have heard of an abort, so that it is for this agent to tell the user.
  bool leave();

 private:
  Channel::Handlers handlers_for(int agent);
  [[nodiscard]] std::vector<int> awaited() const;
  void abort_for_loss(int agent, int error);
  void abort_for_wait(std::string_view step, std::optional<Duration> timeout);
  void receive(int agent, wire::Message message);
  void lose(int agent, int error);
  std::string await_answer(std::optional<Duration> timeout);
  void throw_if_aborted() const;

  Rendezvous rendezvous_;
  std::optional<EventLoop> own_loop_;
  EventLoop& loop_;
  std::vector<Link> links_;  // By index. A follower has only the leader's.
  std::string leader_address_ = "127.0.0.1";

  std::vector<std::deque<std::string>> values_;  // From each agent, not yet taken.
  size_t agents_with_values_ = 0;
  Listener listener_;
  std::vector<std::pair<int, wire::Message>> backlog_;

  std::optional<Abort> aborted_;
  std::function<void()> on_abort_;
  bool leader_knows_ = false;
  bool leader_gone_ = false;
  bool leaving_ = false;
};

}  // namespace gpulaunch
