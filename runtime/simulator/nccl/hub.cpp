#include "runtime/simulator/nccl/hub.hpp"

#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>

#include <algorithm>
#include <thread>

#include "runtime/base/files.hpp"
#include "runtime/base/text.hpp"
#include "runtime/simulator/model.hpp"
#include "runtime/simulator/nccl/arithmetic.hpp"
#include "runtime/simulator/nccl/ras.hpp"

namespace gpulaunch::nccl {
namespace {

struct Peer {
  Descriptor socket;
  RankProgress progress;
  std::optional<Reduction> asked;
};

in_addr hub_address() {
  in_addr address{htonl(INADDR_LOOPBACK)};
  const std::string local_ranks = simulator::variable("LOCAL_WORLD_SIZE");
  if (local_ranks.empty() || local_ranks == simulator::variable("WORLD_SIZE")) return address;
  const addrinfo wanted{.ai_family = AF_INET};
  addrinfo* found = nullptr;
  if (::getaddrinfo(simulator::variable("MASTER_ADDR").c_str(), "1", &wanted, &found) != 0)
    return address;
  // Connecting a datagram socket sends nothing, and shows which address leads to that node.
  const Descriptor route(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  sockaddr_in own{};
  socklen_t size = sizeof own;
  if (::connect(route.get(), found->ai_addr, found->ai_addrlen) == 0 &&
      ::getsockname(route.get(), reinterpret_cast<sockaddr*>(&own), &size) == 0) {
    address = own.sin_addr;
  }
  ::freeaddrinfo(found);
  return address;
}

void set_patience(int socket, time_t seconds) {
  const timeval patience{.tv_sec = seconds};
  ::setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
}

// Empty if the ranks disagree on their numbers.
std::vector<Peer> gather(Descriptor listener, uint64_t secret) {
  std::vector<Peer> peers;
  std::vector<Member> members;
  while (members.empty() || peers.size() < members.size()) {
    Descriptor socket(::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!socket && errno != EINTR && errno != ECONNABORTED) return {};
    Member member{};
    set_patience(socket.get(), 30);
    if (!receive_bytes(socket.get(), &member, sizeof member) || member.secret != secret) continue;
    set_patience(socket.get(), 0);
    const int yes = 1;
    ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
    const auto rank = static_cast<size_t>(member.rank);
    if (members.empty())
      members.resize(static_cast<size_t>(std::clamp(member.ranks, 1, max_ranks)));
    if (static_cast<size_t>(member.ranks) != members.size() || rank >= members.size() ||
        members[rank].ranks != 0) {
      return {};
    }
    members[rank] = member;
    peers.push_back({std::move(socket), {member}});
  }
  // This process may exit as soon as its own rank has an answer, so that rank is answered last.
  std::ranges::sort(peers, {}, [](const Peer& peer) {
    return std::pair(peer.progress.member.pid == ::getpid(), peer.progress.member.rank);
  });
  for (const Peer& peer : peers) {
    send_bytes(peer.socket.get(), members.data(), members.size() * sizeof(Member));
  }
  return peers;
}

// A rank that has left is a failure only for those that go on to need it.
bool await_requests(std::vector<Peer>& peers, int ras) {
  for (;;) {
    const auto asking =
        std::ranges::count_if(peers, [](const Peer& peer) { return peer.asked.has_value(); });
    const auto present =
        std::ranges::count_if(peers, [](const Peer& peer) { return bool(peer.socket); });
    if (asking == std::ssize(peers)) return true;
    if (present == 0 || (asking > 0 && present < std::ssize(peers))) return false;

    std::vector<pollfd> watched;
    for (const Peer& peer : peers) watched.push_back({peer.socket.get(), POLLIN, 0});
    watched.push_back({ras, POLLIN, 0});
    if (::poll(watched.data(), watched.size(), -1) < 0) continue;
    std::vector<RankProgress> progress(peers.size());
    for (size_t i = 0; i < peers.size(); ++i) {
      Peer& peer = peers[i];
      if (watched[i].revents != 0) {
        if (Reduction asked{}; receive_bytes(peer.socket.get(), &asked, sizeof asked)) {
          peer.asked = asked;
          ++peer.progress.all_reduces;
        } else {
          peer.socket.close();
          peer.progress.has_left = true;
        }
      }
      progress[static_cast<size_t>(peer.progress.member.rank)] = peer.progress;
    }
    if (watched.back().revents != 0) answer_ras(ras, progress);
  }
}

bool route_messages(const std::vector<Peer>& peers) {
  std::vector inboxes(peers.size(), std::vector<std::string>(peers.size()));
  for (const Peer& peer : peers) {
    for (std::vector<std::string>& inbox : inboxes) {
      if (!receive_message(peer.socket.get(), inbox[peer.progress.member.rank])) return false;
    }
  }
  for (const Peer& peer : peers) {
    for (const std::string& message : inboxes[peer.progress.member.rank]) {
      if (!send_message(peer.socket.get(), message)) return false;
    }
  }
  return true;
}

bool reduce(std::vector<Peer>& peers) {
  const Reduction asked = *peers.front().asked;
  const bool agreed =
      std::ranges::all_of(peers, [&](const Peer& peer) { return peer.asked == asked; });
  const Result result = agreed ? Result::success : Result::invalid_usage;
  for (Peer& peer : peers) {
    peer.asked.reset();
    send_bytes(peer.socket.get(), &result, sizeof result);
  }
  if (agreed && asked.type == routed) return route_messages(peers);
  size_t left = agreed ? asked.count * element_bytes(asked.type) : 0;
  std::vector<std::byte> total(std::min(left, chunk_bytes));
  std::vector<std::byte> part(total.size());
  while (left > 0) {
    const std::span chunk(total.data(), std::min(left, chunk_bytes));
    for (const Peer& peer : peers) {
      const bool first = &peer == &peers.front();
      if (!receive_bytes(peer.socket.get(), first ? chunk.data() : part.data(), chunk.size()))
        return false;
      if (!first) accumulate(chunk, part.data(), asked.type, asked.operation);
    }
    finish_reduction(chunk, asked.type, asked.operation, static_cast<int>(peers.size()));
    for (const Peer& peer : peers) {
      if (!send_bytes(peer.socket.get(), chunk.data(), chunk.size())) return false;
    }
    left -= chunk.size();
  }
  return true;
}

}  // namespace

Ticket start_hub() {
  // Not std::random_device, with which the archive for ARM would need glibc 2.36.
  const auto noise = read_file("/dev/urandom", 16);
  if (!noise) throw_errno("read /dev/urandom");
  Ticket ticket{{AF_INET, 0, hub_address()}, stable_hash(*noise)};
  Descriptor listener(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  auto* address = reinterpret_cast<sockaddr*>(&ticket.hub);
  socklen_t size = sizeof ticket.hub;
  if (::bind(listener.get(), address, size) != 0 || ::listen(listener.get(), max_ranks) != 0 ||
      ::getsockname(listener.get(), address, &size) != 0) {
    throw_errno("listen for the other ranks");
  }
  std::thread([listener = std::move(listener), ras = listen_for_ras(),
               secret = ticket.secret]() mutable {
    ++starting_communicators;
    std::vector<Peer> peers = gather(std::move(listener), secret);
    --starting_communicators;
    ++ready_communicators;
    while (!peers.empty() && await_requests(peers, ras.get()) && reduce(peers)) {
    }
    --ready_communicators;
  }).detach();
  return ticket;
}

}  // namespace gpulaunch::nccl
