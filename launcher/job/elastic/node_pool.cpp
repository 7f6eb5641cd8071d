#include "launcher/job/elastic/node_pool.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>

#include "launcher/cluster/abort.hpp"
#include "launcher/cluster/heartbeat.hpp"
#include "launcher/cluster/host_list.hpp"
#include "runtime/base/text.hpp"
#include "runtime/json/codec.hpp"

namespace gpulaunch {
namespace {

// When an agent is killed its connection closes first, and its guard then kills the ranks.
constexpr Duration time_for_guard = std::chrono::milliseconds(100);

}  // namespace

bool NodePool::open(Rendezvous rendezvous) {
  server_.reset();
  nodes.clear();
  joined.clear();
  rendezvous_ = std::move(rendezvous);
  server_ = RendezvousServer::start(
      loop_, rendezvous_,
      {[this](int number) { return !nodes.contains(number); },
       [this](int number, Link link) { admit(number, std::move(link)); }, [](const Finding&) {}});
  return server_ != nullptr;
}

void NodePool::admit(int number, Link link) {
  ++events_;
  const Duration timeout = rendezvous_.link_timeout;
  const auto on_closed = [this, number, timeout](int error) {
    const std::string& host = nodes.at(number).host;
    const bool was_silent = error != 0 && error != ECONNRESET && error != EPROTO;
    drop(number, lost_agent(name(number, host), error, timeout, {host}), was_silent);
  };
  keep_alive(
      loop_, *link.channel, timeout,
      {[this, number](const wire::Message& message) { receive(number, message); }, on_closed});
  joined.insert(number);
  nodes[number] = {std::move(link.channel),
                   known_hosts.contains(number) ? known_hosts[number] : link.host};
}

void NodePool::drop(int number, Finding why, bool was_silent) {
  ++events_;
  const PoolNode& node = nodes.at(number);
  const TimePoint now = Clock::now();
  const Duration timeout = rendezvous_.link_timeout;
  if (node.task == Order::Kind::work)
    fenced_ = std::max(fenced_, now + (was_silent ? silence_margin(timeout) : time_for_guard));
  departures.push_back(
      {number, node.host, std::move(why), 0, was_silent, was_silent ? now - timeout : now});
  nodes.erase(number);
}

void NodePool::receive(int number, const wire::Message& message) {
  ++events_;
  PoolNode& node = nodes.at(number);
  try {
    if (message[0] == "name") {
      if (!known_hosts.contains(number)) node.host = wire::text_at(message, 1);
    } else if (message[0] == "listening") {
      node.address = decode_text<LeaderAddress>(wire::text_at(message, 1));
    } else if (message[0] == "running") {
      node.running_ranks = static_cast<int>(wire::number_at(message, 1));
    } else if (message[0] == "report") {
      node.report = decode_text<NodeReport>(wire::text_at(message, 1));
      node.reported = Clock::now();
      node.task.reset();
    } else if (message[0] == "signalled") {
      const Abort reason = signalled_agent(name(number, node.host), message, {node.host});
      drop(number, reason.findings.at(0), false);
      departures.back().signal = reason.status - exit_status::signal_base;
    }
  } catch (const Failure& failure) {
    throw wire::Malformed(failure.what());
  }
}

void NodePool::order(int number, const Order& order) {
  PoolNode& node = nodes.at(number);
  node.task = order.kind;
  node.has_had_order = true;
  node.address.reset();
  node.running_ranks.reset();
  node.report.reset();
  send(number, {"order", encode(order).compact()});
}

void NodePool::send(int number, const wire::Message& message) const {
  if (const auto node = nodes.find(number); node != nodes.end())
    node->second.channel->send(message);
}

void NodePool::flush() {
  const auto is_sending = [](const auto& node) { return node.second.channel->is_sending(); };
  loop_.run_until([&] { return std::ranges::none_of(nodes, is_sending); },
                  rendezvous_.link_timeout);
}

PoolNode* NodePool::find(int number) {
  const auto node = nodes.find(number);
  return node != nodes.end() ? &node->second : nullptr;
}

std::string NodePool::name(int number, const std::string& host) {
  return fmt::format("node {} ({})", number, host);
}

Finding NodePool::never_joined(const std::vector<int>& numbers) const {
  Hosts hosts;
  for (const int number : numbers) {
    if (known_hosts.contains(number)) hosts.push_back(known_hosts.at(number));
  }
  const std::string missing =
      fmt::format("node{} {}{}", numbers.size() == 1 ? "" : "s", format_ranges(numbers),
                  hosts.empty() ? "" : " (" + name_hosts(hosts) + ")");
  return server_->never_joined(
      missing, static_cast<int>(rendezvous_.endpoint ? nodes.size() : joined.size()), hosts);
}

}  // namespace gpulaunch
