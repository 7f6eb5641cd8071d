#include "launcher/cluster/cluster.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "launcher/cluster/heartbeat.hpp"
#include "launcher/cluster/host_list.hpp"
#include "launcher/cluster/sockets.hpp"
#include "launcher/system/process/accounts.hpp"

namespace gpulaunch {
namespace {

using namespace std::chrono_literals;

// The leader keeps each deadline, since it knows who is missing. A follower's is for when that
// agent is itself stuck.
constexpr Duration leaders_allowance = 30s;
// Enough for the leader to end its own ranks and print.
constexpr Duration time_for_leader_to_exit = 45s;

}  // namespace

Cluster::Cluster(Rendezvous rendezvous, EventLoop* loop)
    : rendezvous_(std::move(rendezvous)), loop_(loop != nullptr ? *loop : own_loop_.emplace()) {
  if (size() == 1) return;
  if (auto followers = is_leader() ? accept_followers(loop_, rendezvous_) : std::nullopt) {
    values_.resize(static_cast<size_t>(size()));
    links_ = std::move(followers->links);
    leader_address_ = std::move(followers->address);
    for (int agent = 1; agent < size(); ++agent) {
      keep_alive(loop_, *links_[static_cast<size_t>(agent)].channel, rendezvous_.link_timeout,
                 handlers_for(agent));
    }
    send_to_all({"value", wire::pack({leader_address_, own_host_name()})});
    return;
  }
  values_.resize(1);
  rendezvous_.index = std::max(index(), 1);
  links_.push_back(join_leader(loop_, rendezvous_, handlers_for(0)));
  rendezvous_.index = links_[0].follower_index;
  try {
    const wire::Message first = wire::unpack(await_answer(rendezvous_.join_timeout));
    leader_address_ = wire::text_at(first, 0);
    links_[0].host = wire::text_at(first, 1);
  } catch (const Refusal&) {
    return;  // The next collective call throws it again, where `leave` can follow.
  }
}

std::string Cluster::own_address() const {
  if (is_leader()) return leader_address_;
  return local_end(links_[0].channel->socket()).host;
}

std::string Cluster::host_of(int agent) const {
  if (agent == index()) return own_host_name();
  return agent < std::ssize(links_) ? links_[static_cast<size_t>(agent)].host : "";
}

std::string Cluster::name_agent(int agent) const {
  const std::string host = host_of(agent);
  return fmt::format("{} {}{}", rendezvous_.noun, agent, host.empty() ? "" : " (" + host + ")");
}

Channel::Handlers Cluster::handlers_for(int agent) {
  return {[this, agent](wire::Message message) { receive(agent, std::move(message)); },
          [this, agent](int error) { lose(agent, error); }};
}

void Cluster::receive(int agent, wire::Message message) {
  if (message[0] == "value") {
    auto& values = values_[static_cast<size_t>(agent)];
    values.push_back(wire::text_at(message, 1));
    if (values.size() == 1) ++agents_with_values_;
    if (!is_leader()) listener_ = nullptr;
  } else if (message[0] == "abort") {
    leader_knows_ = true;
    abort(to_abort(message));
  } else if (message[0] == "signalled") {
    if (!leaving_) abort(signalled_agent(name_agent(agent), message, {host_of(agent)}));
  } else if (listener_) {
    listener_(agent, std::move(message));
  } else {
    backlog_.emplace_back(agent, std::move(message));
  }
}

void Cluster::lose(int agent, int error) {
  leader_gone_ = agent == 0;
  // The leader may exit as soon as it has given its last answer.
  if (leaving_ || (leader_gone_ && !values_[0].empty())) return;
  abort_for_loss(agent, error);
}

void Cluster::abort(Abort reason) {
  if (aborted_) return;
  if (is_leader() || !leader_knows_) send_to_all(to_message(reason));
  aborted_ = std::move(reason);
  if (const auto callback = std::exchange(on_abort_, nullptr)) callback();
}

void Cluster::throw_if_aborted() const {
  if (aborted_) throw Refusal(aborted_->findings, aborted_->status);
}

void Cluster::listen(Listener listener) {
  listener_ = std::move(listener);
  if (!listener_) return;
  for (auto& [agent, message] : std::exchange(backlog_, {})) listener_(agent, std::move(message));
}

void Cluster::send(int agent, const SharedFrame& frame) {
  links_.at(static_cast<size_t>(agent)).channel->send(frame);
}

void Cluster::send_to_all(const wire::Message& message) {
  const SharedFrame frame = share_frame(message);
  for (const Link& link : links_) {
    if (link.channel) link.channel->send(frame);
  }
}

std::vector<int> Cluster::awaited() const {
  if (!is_leader()) return {0};
  std::vector<int> agents;
  for (int agent = 1; agent < std::ssize(values_); ++agent) {
    if (values_[static_cast<size_t>(agent)].empty()) agents.push_back(agent);
  }
  return agents;
}

std::string Cluster::name_awaited() const {
  std::vector<std::string> names;
  for (const int agent : awaited()) names.push_back(name_agent(agent));
  return name_hosts(names);
}

Hosts Cluster::awaited_hosts() const {
  Hosts hosts;
  for (const int agent : awaited()) hosts.push_back(host_of(agent));
  return hosts;
}

void Cluster::abort_for_wait(std::string_view step, std::optional<Duration> timeout) {
  const Duration waited = timeout.value_or(Duration{});
  abort({.findings = {stuck_agent(name_awaited(), step, waited, awaited_hosts())}});
}

void Cluster::abort_for_loss(int agent, int error) {
  const Duration timeout = rendezvous_.link_timeout;
  abort({.findings = {lost_agent(name_agent(agent), error, timeout, {host_of(agent)})}});
}

std::vector<std::string> Cluster::gather(std::string value, std::string_view step,
                                         std::optional<Duration> timeout) {
  throw_if_aborted();
  if (!is_leader()) {
    send_to_all({"value", std::move(value)});
    return {};
  }
  const auto have_all = [this] {
    return aborted_ || std::cmp_equal(agents_with_values_ + 1, size());
  };
  if (!loop_.run_until(have_all, timeout)) abort_for_wait(step, timeout);
  throw_if_aborted();
  std::vector<std::string> gathered{std::move(value)};
  for (size_t agent = 1; agent < values_.size(); ++agent) {
    gathered.push_back(std::move(values_[agent].front()));
    values_[agent].pop_front();
    if (values_[agent].empty()) --agents_with_values_;
  }
  return gathered;
}

std::string Cluster::await_answer(std::optional<Duration> timeout) {
  if (timeout) *timeout += leaders_allowance;
  auto& values = values_[0];
  if (!loop_.run_until([&] { return aborted_ || leader_gone_ || !values.empty(); }, timeout)) {
    abort_for_wait("its part", timeout);
    leader_gone_ = true;
  }
  if (values.empty()) {
    abort_for_loss(0, 0);
    throw_if_aborted();
  }
  std::string value = std::move(values.front());
  values.pop_front();
  return value;
}

std::string Cluster::scatter(const std::vector<std::string>& values,
                             std::optional<Duration> timeout) {
  if (!is_leader()) return await_answer(timeout);
  throw_if_aborted();
  listener_ = nullptr;
  for (int agent = 1; agent < size(); ++agent) {
    send(agent, share_frame({"value", values.at(static_cast<size_t>(agent))}));
  }
  return values.at(0);
}

std::string Cluster::broadcast(const std::string& value, std::optional<Duration> timeout) {
  if (!is_leader()) return await_answer(timeout);
  throw_if_aborted();
  listener_ = nullptr;
  send_to_all({"value", value});
  return value;
}

bool Cluster::leave() {
  leaving_ = true;
  listener_ = nullptr;
  on_abort_ = nullptr;
  if (!is_leader()) {
    loop_.run_until([this] { return leader_gone_; }, time_for_leader_to_exit);
    return leader_knows_ || !aborted_;
  }
  const auto is_sending = [](const Link& link) {
    return link.channel && link.channel->is_sending();
  };
  loop_.run_until([&] { return std::ranges::none_of(links_, is_sending); },
                  rendezvous_.link_timeout);
  // The others exit when these close, and an outer launcher then kills what is left. So they must
  // outlast this agent's last words, which `main` prints.
  for (const Link& link : links_) {
    if (link.channel) link.channel->leave_open();
  }
  return true;
}

}  // namespace gpulaunch
