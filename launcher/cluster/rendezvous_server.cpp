#include "launcher/cluster/rendezvous_server.hpp"

#include <fmt/core.h>

#include "launcher/cluster/abort.hpp"
#include "launcher/cluster/digest.hpp"
#include "launcher/cluster/sockets.hpp"
#include "launcher/system/process/accounts.hpp"
#include "launcher/system/secret.hpp"
#include "runtime/base/error.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

constexpr Duration time_to_prove = std::chrono::seconds(10);
// Idle connections must not use up the descriptors that real followers need.
constexpr size_t spare_connections = 256;

// A name may resolve to loopback on its own node alone, so only "localhost" is taken at its word.
std::string address_to_bind(const Endpoint& endpoint) {
  if (endpoint.host == "localhost") return "127.0.0.1";
  return is_loopback(endpoint.host) ? endpoint.host : "";
}

}  // namespace

std::unique_ptr<RendezvousServer> RendezvousServer::start(EventLoop& loop,
                                                          const Rendezvous& rendezvous,
                                                          Handlers handlers) {
  try {
    return std::make_unique<RendezvousServer>(loop, rendezvous, std::move(handlers));
  } catch (const Failure& failure) {
    if (rendezvous.any_index) return nullptr;
    throw Refusal(Finding{.id = "rendezvous-unusable",
                          .summary = failure.what(),
                          .fix = "give every node the same free port above 1023 to meet at, and "
                                 "only one node --node-rank 0",
                          .hosts = Hosts{own_host_name()}});
  }
}

RendezvousServer::RendezvousServer(EventLoop& loop, const Rendezvous& rendezvous, Handlers handlers)
    : loop_(loop),
      rendezvous_(rendezvous),
      handlers_(std::move(handlers)),
      secret_(rendezvous.secret) {
  const auto greet_remote = [this](Descriptor socket) { greet(std::move(socket), false); };
  const std::string address = rendezvous.endpoint ? address_to_bind(*rendezvous.endpoint) : "";
  if (rendezvous.endpoint && !rendezvous.on_listening) {
    tcp_acceptor_.emplace(loop_, bind_tcp(address, rendezvous.endpoint->port), greet_remote);
    return;
  }
  local_acceptor_.emplace(loop_, bind_local(local_address_of(rendezvous)),
                          [this](Descriptor socket) {
                            if (is_own_user(socket)) greet(std::move(socket), true);
                          });
  if (rendezvous.folders.empty() && !rendezvous.on_listening) return;
  tcp_acceptor_.emplace(loop_, bind_tcp(address, 0), greet_remote);
  LeaderAddress leader{.host = own_host_name(),
                       .port = local_end(tcp_acceptor_->socket()).port,
                       .addresses = address.empty() ? own_addresses() : std::vector{address}};
  if (rendezvous.on_listening) {
    rendezvous.on_listening(leader);
    return;
  }
  if (secret_.empty()) secret_ = random_token();
  leader.secret = secret_;
  file_.emplace(rendezvous.folders, rendezvous.job, leader);
}

void RendezvousServer::greet(Descriptor socket, bool is_local) {
  if (pending_.size() >= static_cast<size_t>(rendezvous_.size) + spare_connections)
    pending_.erase(pending_.begin());
  watch_link(socket.get(), rendezvous_.link_timeout);
  const int64_t id = next_id_++;
  const auto drop = [this, id](auto...) { pending_.erase(id); };
  PendingClient& client =
      pending_[id] = {std::make_unique<Channel>(loop_, std::move(socket), largest_greeting_bytes),
                      random_token(), is_local, loop_.after(time_to_prove, drop)};
  client.channel->set_handlers({[this, id](const wire::Message& message) {
                                  consider(std::move(pending_.extract(id).mapped()), message);
                                },
                                drop});
  client.channel->send({"gpulaunch", VERSION, rendezvous_.job, client.nonce, rendezvous_.shape});
}

void RendezvousServer::consider(PendingClient client, const wire::Message& join) {
  if (join[0] != "join") return;
  const std::string secret = client.is_local ? "" : secret_;
  const std::string& nonce = wire::text_at(join, 2);
  if (!is_same_secret(wire::text_at(join, 3), prove(secret, follower_role, client.nonce, nonce))) {
    return reject(client, "rendezvous-refused", "GPULAUNCH_TOKEN differs from the first node's");
  }
  const int index = choose_index(static_cast<int>(wire::number_at(join, 4)));
  const auto size = wire::number_at(join, 5);
  const std::string& host = wire::text_at(join, 6);
  const std::string who = fmt::format("{} {} ({})", rendezvous_.noun, index, host);
  if (join[1] != VERSION) {
    const auto text =
        fmt::format("{} runs gpulaunch {}, but {} runs {}", who, join[1], own_host_name(), VERSION);
    // Where there is no secret, anyone could end the job in this way.
    if (client.is_local || !secret.empty())
      handlers_.on_other_version(rejection_finding("version-mismatch", text, host));
    return reject(client, "version-mismatch", text);
  }
  if (size != rendezvous_.size) {
    return reject(client, "rendezvous-refused",
                  fmt::format("{} expects {} {}s, but the first expects {}", who, size,
                              rendezvous_.noun, rendezvous_.size));
  }
  if (!handlers_.is_free(index)) {
    return reject(client, "rendezvous-refused", who + " has a number that another has taken");
  }
  client.channel->send(
      {"welcome", prove(secret, leader_role, client.nonce, nonce), std::to_string(index)});
  client.channel->set_limit(wire::largest_frame_bytes);
  handlers_.admit(index, {std::move(client.channel), host, 0, {join.begin() + 7, join.end()}});
}

int RendezvousServer::choose_index(int wished) const {
  if (!rendezvous_.any_index || handlers_.is_free(wished)) return wished;
  // An elastic job takes more than its size, as spares.
  const int end = rendezvous_.size + (rendezvous_.shape.empty() ? 0 : int{spare_connections});
  int index = 1;
  while (index < end && !handlers_.is_free(index)) ++index;
  return index;
}

void RendezvousServer::reject(const PendingClient& client, const char* id,
                              const std::string& summary) {
  client.channel->send({"rejected", id, summary});
  const std::string from = remote_end(client.channel->socket()).host;
  if (rejections_.size() < 5) {
    rejections_.insert(
        fmt::format("turned away {}: {}", from.empty() ? "a local caller" : from, summary));
  }
}

Finding RendezvousServer::never_joined(const std::string& missing, int joined,
                                       std::vector<std::string> hosts) const {
  Finding finding{
      .id = "node-missing",
      .summary = fmt::format("{} did not join within {}", missing,
                             format_duration(rendezvous_.join_timeout)),
      .evidence = {fmt::format("{} of {} came to {}", joined, rendezvous_.size, own_host_name())},
      .fix =
          "see that gpulaunch starts there and can reach this node; if it is only slow, give a "
          "longer --join-timeout",
      .hosts = known_hosts(std::move(hosts))};
  if (tcp_acceptor_)
    finding.evidence[0] += fmt::format(", port {}", local_end(tcp_acceptor_->socket()).port);
  finding.evidence.insert(finding.evidence.end(), rejections_.begin(), rejections_.end());
  if (file_) {
    finding.evidence.push_back("other nodes look for this one in " +
                               join(rendezvous_.folders, " and "));
    finding.evidence.insert(finding.evidence.end(), file_->problems().begin(),
                            file_->problems().end());
    finding.fix += "; without a shared folder, give --rendezvous HOST:PORT";
  }
  return finding;
}

}  // namespace gpulaunch
