#include "launcher/store/store_server.hpp"

#include <sys/socket.h>

#include "launcher/store/secret.hpp"
#include "runtime/base/error.hpp"

namespace gpulaunch {
namespace {

constexpr Duration tick = std::chrono::milliseconds(100);
constexpr size_t largest_request_bytes = wire::largest_value_bytes + 1024;

Descriptor bind_abstract(const std::string& spelling) {
  Descriptor socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const wire::AbstractAddress address(spelling);
  if (!socket || ::bind(socket.get(), address.get(), address.length) != 0) {
    throw_errno("open the ranks' store");
  }
  return socket;
}

// An abstract socket has no permissions, and /proc/net/unix shows its name to everyone.
bool is_own_user(const Descriptor& socket) {
  ucred peer{};
  socklen_t length = sizeof peer;
  return ::getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0 &&
         (peer.uid == ::geteuid() || peer.uid == 0);
}

}  // namespace

StoreServer::StoreServer(EventLoop& loop, int world_size)
    : loop_(loop),
      address_("@gpulaunch-store-" + random_token()),
      state_(world_size),
      acceptor_(loop, bind_abstract(address_),
                [this](Descriptor socket) { admit(std::move(socket)); }) {}

StoreServer::~StoreServer() = default;

std::optional<std::string> StoreServer::find(const std::string& key) const {
  return state_.find(key);
}

void StoreServer::set(std::string key, std::string value) {
  const StoreClient nobody{.connection = -1};
  deliver(state_.on_request(
      nobody, {wire::store_verb::set, 0, {}, std::move(key), std::move(value)}, ticked_time_));
}

void StoreServer::rank_exited(int rank) { deliver(state_.on_rank_exit(rank)); }

void StoreServer::admit(Descriptor socket) {
  const bool welcome = is_own_user(socket);
  auto channel = std::make_unique<Channel>(loop_, std::move(socket), largest_request_bytes);
  if (!welcome) {
    channel->send({wire::store_answer::refused, "the job's store serves only the job's own user"});
    return;
  }
  const int64_t id = next_connection_++;
  channel->set_handlers({[this, id](wire::Message message) { receive(id, std::move(message)); },
                         [this, id](int) { connections_.erase(id); }});
  connections_.emplace(id, std::move(channel));
}

void StoreServer::receive(int64_t connection, wire::Message message) {
  wire::StoreRequest request;
  try {
    request = wire::to_store_request(std::move(message));
  } catch (const wire::Malformed& error) {
    connections_.at(connection)->send({wire::store_answer::refused, error.what()});
    throw;
  }
  if (on_set_ && request.verb == wire::store_verb::set) {
    on_set_(request.rank, request.name, request.value);
  }
  // The tick in progress may be nearly over, and a wait must never end early.
  deliver(state_.on_request({0, connection}, std::move(request), ticked_time_ + tick));
}

void StoreServer::deliver(const StoreReplies& replies) {
  for (const StoreReply& reply : replies) {
    const SharedFrame frame = share_frame(reply.message);
    for (const StoreClient& client : reply.clients) {
      const auto found = connections_.find(client.connection);
      if (found != connections_.end()) found->second->send(frame);
    }
  }
  if (!state_.has_waits()) {
    ticker_.reset();
  } else if (!ticker_) {
    ticker_ = loop_.every(tick, [this] { deliver(state_.on_time(ticked_time_ += tick)); });
  }
}

}  // namespace gpulaunch
