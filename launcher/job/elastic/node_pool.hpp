#pragma once

#include <map>

#include "launcher/cluster/rendezvous_server.hpp"
#include "launcher/job/elastic/orders.hpp"

namespace gpulaunch {

/// A node that is connected to the coordinator.
struct PoolNode {
  std::unique_ptr<Channel> channel;
  std::string host;
  std::optional<Order::Kind> task;  // Until it has reported on it.
  bool has_had_order = false;
  bool is_left_out = false;

  // What it has said since its last order.
  std::optional<LeaderAddress> address;
  std::optional<int> running_ranks;
  std::optional<NodeReport> report;
  TimePoint reported;
};

/// A node whose connection has ended.
struct Departure {
  int number = 0;
  std::string host;
  Finding finding;
  int signal = 0;  // If it has said that it got one.
  bool was_silent = false;
  TimePoint last_heard;
};

/// The coordinator's connections to its nodes.
class NodePool {
 public:
  explicit NodePool(EventLoop& loop) : loop_(loop) {}

  /// Drops all nodes, and takes in those that come to `rendezvous`. False if any node may be the
  /// coordinator, and another has the port. Throws Refusal.
  bool open(Rendezvous rendezvous);
  void stop_accepting() { server_.reset(); }
  void admit(int number, Link link);
  /// Closes its connection, upon which the node kills its ranks.
  void drop(int number, Finding why, bool was_silent);

  void order(int number, const Order& order);
  void send(int number, const wire::Message& message) const;
  /// Waits until all that was sent has been handed to the kernel.
  void flush();

  /// Null if it is not connected.
  [[nodiscard]] PoolNode* find(int number);
  /// "node 2 (gpu07)"
  [[nodiscard]] static std::string name(int number, const std::string& host);
  [[nodiscard]] Finding never_joined(const std::vector<int>& numbers) const;
  /// By then every node that has departed has killed its ranks, if it runs at all.
  [[nodiscard]] TimePoint fenced() const { return fenced_; }
  /// Counts the nodes' arrivals, messages and departures.
  [[nodiscard]] size_t events() const { return events_; }

  std::map<int, PoolNode> nodes;
  std::set<int> joined;                    // Since `open`, whether or not they are still there.
  std::vector<Departure> departures;       // For the coordinator to take.
  std::map<int, std::string> known_hosts;  // As the outer launcher calls them.

 private:
  void receive(int number, const wire::Message& message);

  EventLoop& loop_;
  Rendezvous rendezvous_;
  std::unique_ptr<RendezvousServer> server_;
  TimePoint fenced_;
  size_t events_ = 0;
};

}  // namespace gpulaunch
