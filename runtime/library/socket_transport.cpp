#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>

#include "runtime/base/descriptor.hpp"
#include "runtime/base/error.hpp"
#include "runtime/library/transport.hpp"
#include "runtime/wire/store_protocol.hpp"

namespace gpulaunch {
namespace {

using std::chrono::milliseconds;

// The agent keeps the deadline, since only it knows who is missing. This much more is its to
// answer.
constexpr milliseconds agent_allowance = std::chrono::seconds(60);

class SocketTransport : public Transport {
 public:
  SocketTransport(const std::string& spelling, int rank, int size)
      : socket_(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)), rank_(rank), size_(size) {
    if (!socket_) throw Error("cannot open a socket: " + describe_errno());
    const wire::AbstractAddress address(spelling);
    while (::connect(socket_.get(), address.get(), address.length) != 0) {
      if (errno == EINTR) continue;
      const std::string reason = describe_errno();
      throw Error("cannot reach gpulaunch (" + reason +
                  "): the job has ended, or this process is in a container with a network of its "
                  "own, which needs --network host");
    }
  }

  void set(std::string_view key, std::string_view value, World::Timeout timeout) override {
    ask({wire::store_verb::set, rank_, timeout, std::string(key), std::string(value)}, 0);
  }

  std::string get(std::string_view key, World::Timeout timeout) override {
    return std::move(ask({wire::store_verb::get, rank_, timeout, std::string(key), ""}, 1)[0]);
  }

  std::vector<std::string> gather(std::string_view call, std::string_view value,
                                  World::Timeout timeout) override {
    return ask({wire::store_verb::gather, rank_, timeout, std::string(call), std::string(value)},
               size_);
  }

 private:
  std::vector<std::string> ask(wire::StoreRequest request, int value_count) {
    if (!socket_) throw Error("cannot reach gpulaunch: the connection was lost earlier");
    patience_ = std::clamp(request.timeout, milliseconds(0), wire::longest_timeout);
    patience_ += agent_allowance;
    try {
      send(wire::frame(wire::to_message(std::move(request))));
      wire::Message reply = receive();
      if (reply[0] != wire::store_answer::ok) reject(reply);
      reply.erase(reply.begin());
      reply.resize(static_cast<size_t>(value_count));
      return reply;
    } catch (const wire::Malformed& error) {
      give_up(error.what());
    }
  }

  [[noreturn]] static void reject(const wire::Message& reply) {
    const std::string& text = wire::text_at(reply, 1);
    if (reply[0] == wire::store_answer::refused) throw Error(text);
    std::vector<int> ranks;
    for (size_t i = 2; i < reply.size(); ++i) {
      ranks.push_back(static_cast<int>(wire::number_at(reply, i)));
    }
    throw MissingRanks(text, std::move(ranks), reply[0] == wire::store_answer::timed_out);
  }

  void send(std::string_view bytes) {
    while (!bytes.empty()) {
      const ssize_t sent =
          ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
      if (sent >= 0) {
        bytes.remove_prefix(static_cast<size_t>(sent));
      } else if (errno == EAGAIN || errno == EINTR) {
        await(POLLOUT);
      } else {
        return;  // The agent has hung up, perhaps after saying why.
      }
    }
  }

  wire::Message receive() {
    std::array<char, 16384> buffer{};
    while (true) {
      if (auto message = reader_.next()) return std::move(*message);
      await(POLLIN);
      const ssize_t count = ::recv(socket_.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
      if (count > 0) {
        reader_.feed({buffer.data(), static_cast<size_t>(count)});
      } else if (count == 0 || (errno != EAGAIN && errno != EINTR)) {
        give_up("it has ended");
      }
    }
  }

  // Counts slices, not the clock: time that the job spends suspended is not the agent's silence.
  void await(short events) {
    constexpr milliseconds slice(1000);
    pollfd wanted{socket_.get(), events, 0};
    while (patience_ > milliseconds(0)) {
      const int ready = ::poll(&wanted, 1, static_cast<int>(slice.count()));
      if (ready > 0) return;
      if (ready < 0 && errno != EINTR) give_up(describe_errno());
      if (ready == 0) patience_ -= slice;
    }
    give_up("it does not answer");
  }

  // A reply that came later would be taken for that of the next request.
  [[noreturn]] void give_up(const std::string& reason) {
    socket_.close();
    throw Error("cannot reach gpulaunch: " + reason);
  }

  Descriptor socket_;
  wire::FrameReader reader_;
  int rank_;
  int size_;
  milliseconds patience_{};
};

}  // namespace

std::unique_ptr<Transport> make_socket_transport(const std::string& address, int rank, int size) {
  try {
    return std::make_unique<SocketTransport>(address, rank, size);
  } catch (const wire::Malformed& error) {
    throw Error(std::string("cannot use ") + wire::store_variable + '=' + address + ": " +
                error.what());
  }
}

}  // namespace gpulaunch
