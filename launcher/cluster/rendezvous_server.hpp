#pragma once

#include <map>
#include <set>

#include "launcher/cluster/rendezvous.hpp"

namespace gpulaunch {

/// The leader's side of the rendezvous: takes in those that prove the secret, while it lasts.
class RendezvousServer {
 public:
  struct Handlers {
    std::function<bool(int)> is_free;  // Whether a follower may have this index.
    std::function<void(int, Link)> admit;
    std::function<void(Finding)> on_other_version;
  };

  /// Null if any agent may lead, and another has the port. Throws Refusal. `rendezvous` must
  /// outlast it.
  static std::unique_ptr<RendezvousServer> start(EventLoop& loop, const Rendezvous& rendezvous,
                                                 Handlers handlers);
  /// Throws Failure.
  RendezvousServer(EventLoop& loop, const Rendezvous& rendezvous, Handlers handlers);

  /// The finding for those that have not come, with where it listens and whom it has turned away.
  [[nodiscard]] Finding never_joined(const std::string& missing, int joined,
                                     std::vector<std::string> hosts) const;

 private:
  struct PendingClient {
    std::unique_ptr<Channel> channel;
    std::string nonce;
    bool is_local = false;
    EventLoop::Handle deadline;
  };

  void greet(Descriptor socket, bool is_local);
  void consider(PendingClient client, const wire::Message& join);
  [[nodiscard]] int choose_index(int wished) const;
  void reject(const PendingClient& client, const char* id, const std::string& summary);

  EventLoop& loop_;
  const Rendezvous& rendezvous_;
  Handlers handlers_;
  std::string secret_;
  std::map<int64_t, PendingClient> pending_;  // Oldest first.
  int64_t next_id_ = 0;
  std::set<std::string> rejections_;
  std::optional<Acceptor> local_acceptor_;
  std::optional<Acceptor> tcp_acceptor_;
  std::optional<RendezvousFile> file_;
};

}  // namespace gpulaunch
