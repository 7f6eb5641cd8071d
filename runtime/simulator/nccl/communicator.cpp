#include "runtime/simulator/nccl/communicator.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/mman.h>

#include <algorithm>
#include <thread>

#include "runtime/base/text.hpp"
#include "runtime/simulator/contexts.hpp"
#include "runtime/simulator/model.hpp"
#include "runtime/simulator/nccl/arithmetic.hpp"
#include "runtime/simulator/nccl/links.hpp"

namespace gpulaunch::nccl {
namespace {

constexpr const char* peer_has_gone = "socketProgress: Connection closed by remote peer";

const cuda::Api& driver() {
  static const cuda::Api& api = *new cuda::Api;
  return api;
}

// Like cudart, NCCL takes device 0 when the thread has no context.
cuda::Device current_device() {
  cuda::Device device = 0;
  if (driver().context_device(&device) == cuda::Result::success) return device;
  cuda::Context context = nullptr;
  cuda::Result result = driver().init(0);
  if (result == cuda::Result::success) result = driver().retain_primary_context(&context, 0);
  if (result == cuda::Result::success) result = driver().set_context(context);
  if (result == cuda::Result::success) return 0;
  throw NcclFailure(Result::cuda_error,
                    fmt::format("Cuda failure '{}'", error_text(driver(), result)));
}

Member introduce(const Ticket& ticket, int ranks, int rank) {
  const Machine& machine = simulator::model().machine;
  const std::string host_id = simulator::variable("NCCL_HOSTID");
  Member member{.secret = ticket.secret,
                .host = stable_hash(host_id.empty() ? machine.hostname : host_id),
                .rank = rank,
                .ranks = ranks,
                .pid = ::getpid(),
                .ordinal = current_device()};
  std::array<char, 32> address{};
  driver().pci_bus_id(address.data(), static_cast<int>(address.size()), member.ordinal);
  device_uuid(driver(), member.ordinal, member.uuid);
  std::string digits = to_lower(address.data());
  member.gpu =
      static_cast<int>(std::ranges::find(machine.gpus, digits, &Gpu::pci) - machine.gpus.begin());
  std::erase_if(digits, [](char digit) { return digit == ':' || digit == '.'; });
  member.bus = parse_integer<uint64_t>(digits, 16).value_or(0);
  return member;
}

std::string log_path() {
  std::string path = simulator::variable("NCCL_DEBUG_FILE");
  if (const size_t at = path.find("%p"); at != std::string::npos)
    path.replace(at, 2, std::to_string(::getpid()));
  if (const size_t at = path.find("%h"); at != std::string::npos)
    path.replace(at, 2, simulator::model().machine.hostname);
  return path;
}

}  // namespace

simulator::Verdict admit(std::string_view call, const simulator::Subject& subject) {
  simulator::Verdict verdict = simulator::intercept(call, subject);
  if (verdict.error != 0) throw NcclFailure(static_cast<Result>(verdict.error), verdict.message);
  return verdict;
}

void log_line(std::string_view level, const std::string& text) {
  const std::string asked = to_lower(simulator::variable("NCCL_DEBUG"));
  if (asked != "info" && asked != "trace" && asked != to_lower(level)) return;
  const Descriptor file(
      ::open(log_path().c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  write_all(file ? file.get() : STDOUT_FILENO,
            fmt::format("{0}:{1}:{1} [0] NCCL {2} {3}\n", simulator::model().machine.hostname,
                        ::getpid(), level, text));
}

CommHandle::CommHandle(const Ticket& ticket, int ranks, int rank) : rank_(rank) {
  if (rank < 0 || rank >= ranks || ranks > max_ranks || ticket.hub.sin_family != AF_INET) {
    throw NcclFailure(Result::invalid_argument,
                      fmt::format("Invalid rank requested : {}/{}", rank, ranks));
  }
  const Member self = introduce(ticket, ranks, rank);
  log_line("INFO", fmt::format("NCCL version {} (SIMULATED)", format_version(simulated_version())));
  // Who the peers are is not known yet: they count, but match no GPU.
  admit("ncclCommInitRank", {{self.gpu}, std::vector<int>(static_cast<size_t>(ranks), -1)});

  hub_ = Descriptor(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (::connect(hub_.get(), reinterpret_cast<const sockaddr*>(&ticket.hub), sizeof ticket.hub) !=
      0) {
    throw NcclFailure(Result::remote_error, "socketStartConnect: " + describe_errno());
  }
  const int yes = 1;
  ::setsockopt(hub_.get(), IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
  members_.resize(static_cast<size_t>(ranks));
  exchange(&self, sizeof self, members_.data(), members_.size() * sizeof(Member));
  refuse_duplicates();
  log_routes();
  make_shared_file();
}

CommHandle::~CommHandle() {
  if (!shared_file_.empty()) ::unlink(shared_file_.c_str());
}

// Only where a fault asks for it, or every rank that is killed would leave one behind.
void CommHandle::make_shared_file() {
  const simulator::Verdict verdict = simulator::intercept("ncclShmUnlink", subject());
  if (verdict.error == 0) return;
  shared_file_ = "/dev/shm/nccl-XXXXXX";
  const Descriptor file(::mkstemp(shared_file_.data()));
  if (!file || !write_all(file.get(), verdict.message) ||
      ::mmap(nullptr, 1, PROT_READ, MAP_SHARED, file.get(), 0) == MAP_FAILED) {
    throw_errno("make a file in /dev/shm");
  }
}

// A real rank spins from the start. Here a short wait is left cheap.
void CommHandle::spin_until_answered() const {
  pollfd answer{.fd = hub_.get(), .events = POLLIN};
  for (int wait_ms = 500; ::poll(&answer, 1, wait_ms) == 0; wait_ms = 0) std::this_thread::yield();
}

void CommHandle::agree_on(const Reduction& reduction) {
  Result agreed = Result::success;
  if (send_bytes(hub_.get(), &reduction, sizeof reduction)) spin_until_answered();
  exchange(nullptr, 0, &agreed, sizeof agreed);
  const std::vector<Gpu>& gpus = simulator::model().machine.gpus;
  if (const auto gpu = static_cast<size_t>(subject().gpus.front()); gpu < gpus.size()) {
    if (Descriptor work = simulator::announce_work(gpus[gpu].uuid)) work_ = std::move(work);
  }
  if (agreed != Result::success)
    throw NcclFailure(agreed, "the ranks ask for different reductions");
}

void CommHandle::reduce(const void* from, void* to, const Reduction& reduction) {
  const size_t element = element_bytes(reduction.type);
  if (element == 0 || reduction.operation > Operation::average) {
    throw NcclFailure(Result::invalid_argument, "AllReduce : invalid type or reduction operation");
  }
  agree_on(reduction);
  const size_t bytes = reduction.count * element;
  for (size_t done = 0; done < bytes; done += chunk_bytes) {
    const size_t length = std::min(chunk_bytes, bytes - done);
    exchange(static_cast<const std::byte*>(from) + done, length, static_cast<std::byte*>(to) + done,
             length);
  }
}

void CommHandle::finish(const simulator::Verdict& verdict, void* result, size_t bytes,
                        size_t element, double bus_bytes) {
  // The top byte, so that no tolerance for rounding can hide it.
  if (verdict.wrong_data && bytes > 0)
    static_cast<std::byte*>(result)[(bytes / element / 2 + 1) * element - 1] ^= std::byte{0x40};

  static const Symbol<int64_t(int64_t), 0> advance_clock{driver().library,
                                                         "gpulaunch_advance_clock"};
  advance_clock(ring_nanoseconds(members_, bus_bytes, verdict.bandwidth_gbs));
}

void CommHandle::all_reduce(const void* from, void* to, const Reduction& reduction) {
  const simulator::Verdict verdict = admit("ncclAllReduce", subject());
  reduce(from, to, reduction);
  const size_t element = element_bytes(reduction.type);
  const size_t bytes = reduction.count * element;
  finish(verdict, to, bytes, element, static_cast<double>(bytes) * 2 * (size() - 1) / size());
}

void CommHandle::reduce_scatter(const void* from, void* to, Reduction reduction) {
  const simulator::Verdict verdict = admit("ncclReduceScatter", subject());
  const size_t element = element_bytes(reduction.type);
  const size_t part = reduction.count * element;
  reduction.count *= members_.size();
  std::string whole(part * members_.size(), '\0');
  reduce(from, whole.data(), reduction);
  whole.copy(static_cast<char*>(to), part, part * static_cast<size_t>(rank_));
  finish(verdict, to, part, element, static_cast<double>(part) * (size() - 1));
}

void CommHandle::transfer(std::initializer_list<std::string_view> calls,
                          const std::vector<Transfer>& sends, const std::vector<Transfer>& receives,
                          size_t bus_bytes) {
  simulator::Verdict verdict;
  for (const std::string_view call : calls) {
    const simulator::Verdict own = admit(call, subject());
    verdict.wrong_data = verdict.wrong_data || own.wrong_data;
    if (own.bandwidth_gbs) verdict.bandwidth_gbs = own.bandwidth_gbs;
  }
  std::vector<std::string> messages(members_.size());
  const auto message_of = [&](const Transfer& part) -> std::string& {
    if (part.peer >= 0 && part.peer < size()) return messages[static_cast<size_t>(part.peer)];
    throw NcclFailure(Result::invalid_argument, fmt::format("invalid peer {}", part.peer));
  };
  for (const Transfer& send : sends) message_of(send).append(send.data, send.bytes);
  agree_on({0, routed, Operation::sum});
  bool connected = true;
  for (const std::string& sent : messages) connected = connected && send_message(hub_.get(), sent);
  for (std::string& got : messages) connected = connected && receive_message(hub_.get(), got);
  if (!connected) throw NcclFailure(Result::remote_error, peer_has_gone);
  for (const Transfer& receive : receives) {
    std::string& message = message_of(receive);
    if (message.copy(receive.data, receive.bytes) != receive.bytes)
      throw NcclFailure(Result::invalid_usage, "a receive is larger than its send");
    message.erase(0, receive.bytes);
  }
  const Transfer last = receives.empty() ? Transfer{} : receives.back();
  finish(verdict, last.data, last.bytes, 1, static_cast<double>(bus_bytes));
}

simulator::Subject CommHandle::subject() const {
  simulator::Subject subject{.gpus = {members_[static_cast<size_t>(rank_)].gpu}};
  for (const Member& member : members_) subject.members.push_back(member.gpu);
  return subject;
}

void CommHandle::exchange(const void* request, size_t request_size, void* answer,
                          size_t answer_size) {
  if (!send_bytes(hub_.get(), request, request_size) ||
      !receive_bytes(hub_.get(), answer, answer_size)) {
    throw NcclFailure(Result::remote_error, peer_has_gone);
  }
}

void CommHandle::refuse_duplicates() const {
  const Member& self = members_[static_cast<size_t>(rank_)];
  const bool by_uuid = simulated_version() >= 23000;
  for (const Member& other : members_) {
    if (other.rank == rank_ || other.host != self.host) continue;
    if (by_uuid && other.uuid == self.uuid) {
      throw NcclFailure(Result::invalid_usage, "Multiple Ranks are using the same GPU/Partition");
    }
    if (!by_uuid && other.bus == self.bus) {
      throw NcclFailure(
          Result::invalid_usage,
          fmt::format("Duplicate GPU detected : rank {} and rank {} both on CUDA device {:x}",
                      rank_, other.rank, self.bus));
    }
  }
}

void CommHandle::log_routes() const {
  if (members_.size() == 1) return;
  const Member& self = members_[static_cast<size_t>(rank_)];
  const Member& next = members_[static_cast<size_t>(rank_ + 1) % members_.size()];
  const std::string transport = route_between(self, next).transport;
  log_line("INFO",
           fmt::format("Channel 00/0 : {}[{}] -> {}[{}] {}via {}", self.rank, self.gpu, next.rank,
                       next.gpu, transport.starts_with("NET") ? "[send] " : "", transport));
}

}  // namespace gpulaunch::nccl
