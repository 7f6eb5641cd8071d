#include "launcher/system/channel.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <mutex>
#include <set>

#include "runtime/base/error.hpp"
#include "runtime/wire/store_protocol.hpp"

namespace gpulaunch {
namespace {

struct Senders {
  std::mutex mutex;
  std::set<int> within_frame;  // Sockets that have sent only a part of one.
};

// Never destroyed, since another thread may send until the process exits.
Senders& senders() {
  static Senders& all = *new Senders;
  return all;
}

ssize_t send_rest_of_frame(int socket, std::string_view rest) {
  const std::lock_guard lock(senders().mutex);
  const ssize_t sent = ::send(socket, rest.data(), rest.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
  if (sent == std::ssize(rest)) {
    senders().within_frame.erase(socket);
  } else if (sent > 0) {
    senders().within_frame.insert(socket);
  }
  return sent;
}

}  // namespace

void send_between_frames(int socket, std::string_view frame) {
  const std::lock_guard lock(senders().mutex);
  // A socket that is writable takes a short frame whole. One with an error keeps it for read().
  pollfd room{socket, POLLOUT, 0};
  if (senders().within_frame.contains(socket) || ::poll(&room, 1, 0) != 1) return;
  if (room.revents == POLLOUT)
    ::send(socket, frame.data(), frame.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
}

SharedFrame share_frame(const wire::Message& message) {
  return std::make_shared<const std::string>(wire::frame(message));
}

Channel::Channel(EventLoop& loop, Descriptor socket, size_t limit_bytes)
    : loop_(loop),
      socket_(std::move(socket)),
      reader_(limit_bytes),
      readable_(loop.on_readable(socket_.get(), [this] { read(); })) {}

void Channel::send(SharedFrame frame) {
  if (!socket_) return;
  queue_.push_back(std::move(frame));
  if (queue_.size() == 1) write();
}

void Channel::write() {
  while (!queue_.empty()) {
    const std::string_view rest = std::string_view(*queue_.front()).substr(sent_of_front_);
    const ssize_t sent = send_rest_of_frame(socket_.get(), rest);
    if (sent < 0 && (errno == EAGAIN || errno == EINTR)) {
      if (!writable_) writable_ = loop_.on_writable(socket_.get(), [this] { write(); });
      return;
    }
    // A broken socket is reported by read(), after what the peer had still sent.
    sent_of_front_ += sent < 0 ? rest.size() : static_cast<size_t>(sent);
    if (sent_of_front_ == queue_.front()->size()) {
      queue_.pop_front();
      sent_of_front_ = 0;
    }
  }
  writable_.reset();
}

void Channel::read() {
  std::array<char, 65536> buffer;
  const ssize_t count = ::recv(socket_.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return;
  if (count <= 0) return close(count == 0 ? 0 : errno);
  reader_.feed({buffer.data(), static_cast<size_t>(count)});

  const std::weak_ptr<void> alive = readable_;
  try {
    while (!alive.expired()) {
      std::optional<wire::Message> message = reader_.next();
      if (!message) return;
      const auto handler = handlers_.on_message;  // A copy, since it may replace itself.
      if (handler) handler(std::move(*message));
    }
  } catch (const wire::Malformed&) {
    if (!alive.expired()) close(EPROTO);
  }
}

void Channel::stop() {
  readable_.reset();
  writable_.reset();
  queue_.clear();
}

void Channel::leave_open() {
  stop();
  socket_.release();
}

void Channel::close(int reason) {
  stop();
  // The handlers go first: what they hold may still use the socket.
  const auto handler = std::exchange(handlers_, {}).on_closed;
  socket_.close();
  if (handler) handler(reason);
}

Acceptor::Acceptor(EventLoop& loop, Descriptor socket,
                   std::function<void(Descriptor)> on_connection,
                   std::function<void(int)> on_exhausted)
    : loop_(loop),
      socket_(std::move(socket)),
      on_connection_(std::move(on_connection)),
      on_exhausted_(std::move(on_exhausted)) {
  constexpr int backlog = 65535;  // The kernel lowers this to what it allows.
  if (::listen(socket_.get(), backlog) != 0) throw_errno("listen on a socket");
  watch();
}

void Acceptor::watch() {
  wait_ = loop_.on_readable(socket_.get(), [this] { accept(); });
}

void Acceptor::accept() {
  Descriptor connection(::accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (connection) {
    failures_ = 0;
    on_connection_(std::move(connection));
  } else if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) {
    if (++failures_ == 10 && on_exhausted_) on_exhausted_(errno);
    // The socket stays ready, so trying again at once would spin.
    wait_ = loop_.after(std::chrono::milliseconds(100), [this] { watch(); });
  }
}

Descriptor bind_local(const std::string& address) {
  const wire::AbstractAddress name(address);
  Descriptor socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!socket || ::bind(socket.get(), name.get(), name.length) != 0)
    throw_errno("open a local socket");
  return socket;
}

Descriptor connect_local(const std::string& address) {
  const wire::AbstractAddress name(address);
  Descriptor socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!socket || ::connect(socket.get(), name.get(), name.length) != 0 || !is_own_user(socket))
    return {};
  return socket;
}

bool is_own_user(const Descriptor& socket) {
  ucred peer{};
  socklen_t length = sizeof peer;
  return ::getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0 &&
         (peer.uid == ::geteuid() || peer.uid == 0);
}

}  // namespace gpulaunch
