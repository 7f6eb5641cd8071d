#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "launcher/cluster/abort.hpp"
#include "launcher/cluster/meeting.hpp"

namespace gpulaunch {

/// The agents of one job, each connected to the first. Alone, an agent is a cluster of one and has
/// no sockets. All agents make the same collective calls in the same order, and those throw Refusal
/// once the job is aborted: by any agent, a lost connection or a deadline.
class Cluster {
 public:
  /// Returns once all have met, or the job is aborted. Throws Refusal.
  explicit Cluster(Meeting meeting = {});
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;
  ~Cluster();

  [[nodiscard]] int index() const { return meeting_.index; }
  [[nodiscard]] int size() const { return meeting_.size; }
  [[nodiscard]] bool is_first() const { return index() == 0; }
  /// Whatever waits during the job must wait on this loop, so that the other agents are heard.
  EventLoop& loop() { return loop_; }
  /// An address of the first agent's node that every agent reaches.
  [[nodiscard]] const std::string& first_address() const { return first_address_; }
  /// This node's own address toward the other nodes. Empty if it is not known.
  [[nodiscard]] std::string own_address() const;
  /// Empty if it is not known: a guest knows only its own and the first agent's.
  [[nodiscard]] std::string host_of(int agent) const;
  /// "node 2 (gpu07)".
  [[nodiscard]] std::string name_agent(int agent) const;

  /// Collective. The first agent waits, and gets every value by index; the others get nothing, at
  /// once. `step` completes "did not finish ...".
  std::vector<std::string> gather(std::string value, std::string_view step,
                                  std::optional<Duration> timeout);
  /// Collective. Each agent gets its own of the first one's values.
  std::string scatter(const std::vector<std::string>& values, std::optional<Duration> timeout);
  /// Collective. Each agent gets the first one's value.
  std::string broadcast(const std::string& value, std::optional<Duration> timeout);

  /// Messages outside the collective calls, with the sender's index. Those sent before `listen` are
  /// kept for it, and it lasts until the next scatter or broadcast.
  using Listener = std::function<void(int, wire::Message)>;
  void listen(Listener listener);
  /// From the first agent to any other, or back.
  void send(int agent, const SharedFrame& frame);
  /// From the first agent to all others, or from another to the first.
  void send_to_all(const wire::Message& message);
  /// The agents that the gather in progress is waiting for, by name.
  [[nodiscard]] std::string name_awaited() const;

  /// Ends the job on every agent. Only the first reason counts.
  void abort(Abort reason);
  [[nodiscard]] const std::optional<Abort>& aborted() const { return aborted_; }
  /// Called once, from the loop, when the job is aborted.
  void on_abort(std::function<void()> callback) { on_abort_ = std::move(callback); }

  /// The last call. A guest waits until the first agent has exited. False if the first one cannot
  /// have heard of an abort, so that it is for this agent to tell the user.
  bool leave();

 private:
  Channel::Handlers handlers_for(int agent);
  void receive(int agent, wire::Message message);
  void lose(int agent, int error);
  std::string await_answer(std::optional<Duration> timeout);
  bool wait(std::optional<Duration> timeout, const std::function<bool()>& done);
  void throw_if_aborted() const;

  Meeting meeting_;
  EventLoop loop_;
  std::vector<Link> links_;  // By index. A guest has only the first.
  std::string first_address_ = "127.0.0.1";

  std::vector<std::deque<std::string>> values_;  // From each agent, not yet taken.
  size_t agents_with_values_ = 0;
  Listener listener_;
  std::vector<std::pair<int, wire::Message>> backlog_;

  std::optional<Abort> aborted_;
  std::function<void()> on_abort_;
  bool first_knows_ = false;
  bool first_gone_ = false;
  bool leaving_ = false;
};

}  // namespace gpulaunch
