#include <fmt/core.h>

#include <algorithm>
#include <list>
#include <map>

#include "launcher/cluster/abort.hpp"
#include "launcher/cluster/digest.hpp"
#include "launcher/cluster/heartbeat.hpp"
#include "launcher/cluster/rendezvous.hpp"
#include "launcher/cluster/rendezvous_file.hpp"
#include "launcher/cluster/sockets.hpp"
#include "launcher/system/process/accounts.hpp"
#include "launcher/system/secret.hpp"
#include "runtime/base/error.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

using namespace std::chrono_literals;

constexpr Duration time_to_answer = 5s;
// Once one address has answered, the others get this long: one behind a firewall never will.
constexpr Duration time_for_the_rest = 200ms;

class RendezvousClient {
 public:
  RendezvousClient(EventLoop& loop, const Rendezvous& rendezvous, const Channel::Handlers& handlers)
      : loop_(loop), rendezvous_(rendezvous), handlers_(handlers) {}

  Link run() {
    const TimePoint start = Clock::now();
    // Only one of the followers speaks, or a large job would say the same a thousand times.
    const auto notice = loop_.after(long_wait, [this] {
      if (rendezvous_.on_long_wait && (rendezvous_.index == 1 || rendezvous_.endpoint))
        rendezvous_.on_long_wait(name_leader());
    });
    while (Clock::now() - start < rendezvous_.join_timeout) {
      connect_to_every_address();
      await_greetings();
      if (auto link = join_best()) return std::move(*link);
      // The leader is usually a few milliseconds behind, but may be minutes.
      loop_.run_until([] { return false; },
                      std::clamp<Duration>((Clock::now() - start) / 8, 500us, 500ms));
    }
    throw Refusal(never_reached());
  }

 private:
  struct Connection {
    std::string label;
    std::string address;  // Empty for the local socket.
    std::string secret;
    std::unique_ptr<Channel> channel;
    wire::Message greeting;  // Empty until it has come.
    std::string other_listener = "something else";
  };

  void connect_to_every_address() {
    connections_.clear();
    try {
      if (rendezvous_.endpoint && !rendezvous_.leader) {
        for (const std::string& address : resolve(rendezvous_.endpoint->host)) {
          connect_remote({address, rendezvous_.endpoint->port}, rendezvous_.secret);
        }
      } else if (Descriptor local = connect_local(local_address_of(rendezvous_))) {
        listen_to({.label = "this node"}, std::move(local));
      } else {
        for (const LeaderAddress& leader :
             rendezvous_.leader ? std::vector{*rendezvous_.leader}
                                : read_rendezvous_files(rendezvous_.folders, rendezvous_.job)) {
          leader_host_ = leader.host;
          for (const std::string& address : leader.addresses) {
            connect_remote({address, leader.port}, leader.secret);
          }
        }
      }
      problems_.erase("");
    } catch (const Failure& failure) {
      problems_[""] = failure.what();  // A pod's name resolves only once the pod is up.
    }
  }

  void connect_remote(const Endpoint& endpoint, const std::string& secret) {
    const std::string label = format_endpoint(endpoint);
    Descriptor socket = start_connecting(endpoint);
    const int error = errno;
    problems_[label] = label + ": " + (socket ? "no answer" : describe_errno(error));
    if (!socket) return;
    // A socket that was lent the port that it calls would connect to itself.
    if (const Endpoint own = local_end(socket.get()); format_endpoint(own) == label) return;
    watch_link(socket.get(), rendezvous_.link_timeout);
    listen_to({label, endpoint.host, secret}, std::move(socket));
  }

  void listen_to(Connection added, Descriptor socket) {
    Connection& connection = connections_.emplace_back(std::move(added));
    connection.channel =
        std::make_unique<Channel>(loop_, std::move(socket), largest_greeting_bytes);
    const auto on_message = [this, &connection](wire::Message message) {
      if (message[0] != "gpulaunch" || message.size() < 4) throw wire::Malformed("no greeting");
      if (message[2] != rendezvous_.job) {
        connection.other_listener =
            rendezvous_.endpoint ? "a job with another --rdzv-id" : "another job";
        throw wire::Malformed("another job's greeting");
      }
      connection.greeting = std::move(message);
    };
    const auto on_closed = [this, &connection](int error) {
      const bool is_foreign = error == 0 || error == EPROTO;
      problems_[connection.label] =
          connection.label + ": " +
          (is_foreign ? connection.other_listener + " listens there" : describe_errno(error));
      connection.greeting.clear();
      connection.channel.reset();
    };
    connection.channel->set_handlers({on_message, on_closed});
  }

  void await_greetings() {
    const auto is_greeted = [](const Connection& each) { return !each.greeting.empty(); };
    const auto all_settled = [&] {
      return std::ranges::all_of(connections_, [&](const Connection& connection) {
        return is_greeted(connection) || !connection.channel;
      });
    };
    loop_.run_until([&] { return all_settled() || std::ranges::any_of(connections_, is_greeted); },
                    std::min(time_to_answer, rendezvous_.join_timeout));
    loop_.run_until(all_settled, time_for_the_rest);
  }

  void require_same_shape(const wire::Message& greeting) const {
    if (greeting.size() < 5 || greeting[4] == rendezvous_.shape) return;
    const auto spell = [](const std::string& shape) {
      return shape.empty() ? "a fixed number of nodes" : shape;
    };
    throw Refusal(
        Finding{.id = "nodes-disagree",
                .summary = fmt::format("this node was started with {}, but {} with {}",
                                       spell(rendezvous_.shape), name_leader(), spell(greeting[4])),
                .fix = "give every node the same --nnodes and --spare-nodes"});
  }

  std::optional<Link> join_best() {
    std::erase_if(connections_,
                  [](const Connection& connection) { return connection.greeting.empty(); });
    if (connections_.empty()) return std::nullopt;
    const Connection& best = connections_.front();
    require_same_shape(best.greeting);
    const std::string leader_nonce = best.greeting.at(3);
    const std::string nonce = random_token();
    wire::Message join{"join",
                       VERSION,
                       nonce,
                       prove(best.secret, follower_role, leader_nonce, nonce),
                       std::to_string(rendezvous_.index),
                       std::to_string(rendezvous_.size),
                       own_host_name()};
    for (const Connection& connection : connections_) join.push_back(connection.address);

    Link link{std::move(connections_.front().channel), leader_host_};
    link.secret = best.secret;
    const std::string wanted_proof = prove(best.secret, leader_role, leader_nonce, nonce);
    connections_.clear();
    const wire::Message answer = ask(*link.channel, join, wanted_proof);
    if (answer.empty()) return std::nullopt;
    if (answer[0] == "welcome") {
      link.follower_index = parse_integer<int>(answer.back()).value_or(rendezvous_.index);
      return link;
    }
    // The secret of a stale rendezvous file is turned away too; the next one read may be right.
    const Finding finding = rejection_finding(answer[1], answer[2], own_host_name());
    if (rendezvous_.endpoint || finding.id == "version-mismatch") throw Refusal(finding);
    problems_["rejected"] = "turned away: " + finding.summary;
    return std::nullopt;
  }

  /// A welcome that is proved, a rejection, or nothing.
  wire::Message ask(Channel& channel, const wire::Message& join, const std::string& wanted_proof) {
    std::optional<wire::Message> answer;
    const auto on_message = [&](wire::Message message) {
      if (message[0] == "welcome" && is_same_secret(wire::text_at(message, 1), wanted_proof)) {
        channel.set_limit(wire::largest_frame_bytes);
        keep_alive(loop_, channel, rendezvous_.link_timeout, handlers_);
      } else if (message[0] != "rejected" || message.size() < 3) {
        throw wire::Malformed("no proof");
      }
      answer = std::move(message);
    };
    channel.set_handlers({on_message, [&](int) { answer = answer.value_or(wire::Message{}); }});
    channel.send(join);
    loop_.run_until([&] { return answer.has_value(); }, rendezvous_.join_timeout);
    return answer.value_or(wire::Message{});
  }

  [[nodiscard]] std::string name_leader() const {
    const std::string where =
        rendezvous_.endpoint ? format_endpoint(*rendezvous_.endpoint) : leader_host_;
    return rendezvous_.noun + " 0" + (where.empty() ? "" : " (" + where + ")");
  }

  [[nodiscard]] Finding never_reached() const {
    Finding finding{
        .id = "rendezvous-unreachable",
        .summary = fmt::format("{} {} ({}) did not reach {} within {}", rendezvous_.noun,
                               rendezvous_.index, own_host_name(), name_leader(),
                               format_duration(rendezvous_.join_timeout)),
        .fix = "see that gpulaunch starts there, and that no firewall bars the port",
        .hosts = known_hosts({rendezvous_.endpoint ? rendezvous_.endpoint->host : leader_host_})};
    if (!rendezvous_.endpoint) finding.fix += "; --rendezvous HOST:PORT chooses one";
    for (const auto& [label, problem] : problems_) finding.evidence.push_back(problem);
    if (problems_.empty() && !rendezvous_.folders.empty()) {
      finding.evidence = {"it has left no address in " + join(rendezvous_.folders, " or ")};
      finding.fix =
          "if the nodes share neither folder, set GPULAUNCH_RENDEZVOUS_DIR to one that "
          "they do share, or give --rendezvous HOST:PORT";
    } else if (problems_.empty()) {
      finding.fix = "start gpulaunch in every task, all in one network namespace";
    }
    return finding;
  }

  EventLoop& loop_;
  const Rendezvous& rendezvous_;
  const Channel::Handlers& handlers_;
  std::list<Connection> connections_;  // The likeliest first. Handlers point into it.
  std::string leader_host_;
  std::map<std::string, std::string> problems_;  // The latest for each address.
};

}  // namespace

Link join_leader(EventLoop& loop, const Rendezvous& rendezvous, const Channel::Handlers& handlers) {
  return RendezvousClient(loop, rendezvous, handlers).run();
}

}  // namespace gpulaunch
