// The leader's wait for all the followers of a job of fixed size.

#include <fmt/core.h>

#include <map>
#include <set>

#include "launcher/cluster/abort.hpp"
#include "launcher/cluster/heartbeat.hpp"
#include "launcher/cluster/host_list.hpp"
#include "launcher/cluster/rendezvous_server.hpp"
#include "launcher/cluster/sockets.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

std::string address_that_all_reach(const std::vector<Link>& links) {
  std::map<std::string, size_t> reached_by;
  for (const Link& link : links) {
    if (!link.channel) continue;
    std::set<std::string> addresses(link.answered.begin(), link.answered.end());
    addresses.insert(local_end(link.channel->socket()).host);
    for (const std::string& address : addresses) ++reached_by[address];
  }
  std::string best = reached_by.contains("::1") ? "::1" : "127.0.0.1";
  size_t most = 0;
  for (const std::string& own : own_addresses()) {
    if (reached_by[own] <= most) continue;
    best = own;
    most = reached_by[best];
  }
  return best;
}

class FollowerWait {
 public:
  FollowerWait(EventLoop& loop, const Rendezvous& rendezvous)
      : loop_(loop), rendezvous_(rendezvous), links_(static_cast<size_t>(rendezvous.size)) {}

  std::optional<Followers> run() {
    const auto server =
        RendezvousServer::start(loop_, rendezvous_,
                                {[this](int index) { return is_free(static_cast<size_t>(index)); },
                                 [this](int index, Link link) { admit(index, std::move(link)); },
                                 [this](Finding finding) { fail(std::move(finding)); }});
    if (!server) return std::nullopt;
    const auto deadline = loop_.after(rendezvous_.join_timeout, [&] {
      fail(server->never_joined(name_missing(), joined_ + 1, missing_hosts()));
    });
    const auto notice = loop_.after(long_wait, [this] {
      if (rendezvous_.on_long_wait) rendezvous_.on_long_wait(name_missing() + " to join");
    });
    loop_.run_until([this] { return failure_ || joined_ + 1 == rendezvous_.size; });
    if (failure_) {
      for (const Link& link : links_) {
        if (!link.channel) continue;
        link.channel->send(to_message(*failure_));
        link.channel->leave_open();
      }
      throw Refusal(failure_->findings, failure_->status);
    }
    std::string address = address_that_all_reach(links_);
    return Followers{std::move(links_), std::move(address)};
  }

 private:
  [[nodiscard]] bool is_free(size_t index) const {
    return index > 0 && index < links_.size() && !links_[index].channel;
  }

  void admit(int index, Link link) {
    const std::string who = fmt::format("{} {} ({})", rendezvous_.noun, index, link.host);
    // A follower has nothing else to say until all have joined.
    const auto on_message = [this, who, host = link.host](const wire::Message& message) {
      if (message[0] == "signalled" && !failure_) failure_ = signalled_agent(who, message, {host});
    };
    const auto on_closed = [this, who, host = link.host](int error) {
      fail(lost_agent(who, error, rendezvous_.link_timeout, {host}));
    };
    keep_alive(loop_, *link.channel, rendezvous_.link_timeout, {on_message, on_closed});
    links_[static_cast<size_t>(index)] = std::move(link);
    ++joined_;
  }

  void fail(Finding finding) {
    if (!failure_) failure_ = Abort{.findings = {std::move(finding)}};
  }

  [[nodiscard]] Hosts missing_hosts() const {
    Hosts hosts = rendezvous_.expected_hosts;
    for (size_t index = 0; index < links_.size(); ++index) {
      const std::string host = index == 0 ? own_host_name() : links_[index].host;
      std::erase(hosts, host);
      std::erase(hosts, short_host_name(host));
    }
    return hosts;
  }

  [[nodiscard]] std::string name_missing() const {
    std::vector<int> indexes;
    for (size_t index = 1; index < links_.size(); ++index) {
      if (is_free(index)) indexes.push_back(static_cast<int>(index));
    }
    const Hosts hosts = missing_hosts();
    return fmt::format("{}{} {}{}", rendezvous_.noun, indexes.size() == 1 ? "" : "s",
                       format_ranges(indexes), hosts.empty() ? "" : " (" + name_hosts(hosts) + ")");
  }

  EventLoop& loop_;
  const Rendezvous& rendezvous_;
  std::vector<Link> links_;
  int joined_ = 0;
  std::optional<Abort> failure_;
};

}  // namespace

std::optional<Followers> accept_followers(EventLoop& loop, const Rendezvous& rendezvous) {
  return FollowerWait(loop, rendezvous).run();
}

}  // namespace gpulaunch
