// NCCL: communicators and collectives, whose data really passes between the processes.

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <utility>
#include <vector>

#include "runtime/base/text.hpp"
#include "runtime/simulator/model.hpp"
#include "runtime/simulator/nccl/arithmetic.hpp"
#include "runtime/simulator/nccl/communicator.hpp"
#include "runtime/simulator/nccl/hub.hpp"

namespace gpulaunch::nccl {
namespace {

thread_local std::string last_warning;

template <class Work>
Result guarded(Work work) {
  try {
    work();
    return Result::success;
  } catch (const NcclFailure& failure) {
    last_warning = failure.what();
    log_line("WARN", last_warning);
    return failure.result();
  } catch (const Failure& failure) {
    last_warning = failure.what();
    return Result::system_error;
  }
}

template <class Work>
Result on_communicator(Comm comm, Work work) {
  if (comm == nullptr) return Result::invalid_argument;
  const Result result = guarded(work);
  const bool blocks = simulator::variable("NCCL_COMM_BLOCKING") != "0";
  return result == Result::success && !blocks ? Result::in_progress : result;
}

/// The sends and receives since ncclGroupStart.
struct OpenGroup {
  int depth = 0;
  Comm comm = nullptr;
  std::vector<Transfer> sends;
  std::vector<Transfer> receives;
};
thread_local OpenGroup open_group;

Transfer transfer_of(int peer, const void* data, size_t bytes, size_t offset = 0) {
  return {peer, const_cast<char*>(static_cast<const char*>(data)) + offset, bytes};
}

Result flush_group() {
  if (open_group.depth > 0 || open_group.comm == nullptr) return Result::success;
  const OpenGroup group = std::exchange(open_group, {});
  size_t bus_bytes = 0;
  for (const Transfer& send : group.sends) {
    if (send.peer != group.comm->rank()) bus_bytes += send.bytes;
  }
  return on_communicator(group.comm, [&] {
    group.comm->transfer({"ncclSend", "ncclRecv"}, group.sends, group.receives, bus_bytes);
  });
}

Result add_to_group(std::vector<Transfer>& list, const Transfer& transfer, Comm comm) {
  if (comm == nullptr) return Result::invalid_argument;
  open_group.comm = comm;
  list.push_back(transfer);
  return flush_group();
}

Result unsupported(std::string_view call) {
  last_warning = fmt::format("gpulaunch's simulator has no {}", call);
  return Result::invalid_usage;
}

Result finish(std::string_view call, Comm comm) {
  const std::unique_ptr<CommHandle> owned(comm);
  return guarded([&] { admit(call, comm != nullptr ? comm->subject() : simulator::Subject{}); });
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

const char* gpulaunch_absence(const char* symbol) { return simulator::absence(soname, symbol); }

const char* ncclGetErrorString(Result result) {
  static constexpr std::array words{
      "no error",
      "unhandled cuda error (run with NCCL_DEBUG=INFO for details)",
      "unhandled system error (run with NCCL_DEBUG=INFO for details)",
      "internal error - please report this issue to the NCCL developers",
      "invalid argument (run with NCCL_DEBUG=WARN for details)",
      "invalid usage (run with NCCL_DEBUG=WARN for details)",
      "remote process exited or there was a network error",
      "NCCL operation in progress"};
  const auto index = static_cast<size_t>(result);
  return index < words.size() ? words[index] : "unknown result code";
}

const char* ncclGetLastError(Comm /*comm*/) { return last_warning.c_str(); }

Result ncclGetVersion(int* code) {
  return guarded([&] {
    admit("ncclGetVersion", {});
    *code = simulated_version();
  });
}

Result ncclGetUniqueId(UniqueId* id) {
  return guarded([&] {
    admit("ncclGetUniqueId", {});
    const Ticket ticket = start_hub();
    *id = {};
    std::memcpy(id->bytes.data(), &ticket, sizeof ticket);
  });
}

Result ncclCommInitRank(Comm* comm, int ranks, UniqueId id, int rank) {
  return guarded([&] {
    Ticket ticket{};
    std::memcpy(&ticket, id.bytes.data(), sizeof ticket);
    *comm = new CommHandle(ticket, ranks, rank);
  });
}

Result ncclCommInitRankConfig(Comm* comm, int ranks, UniqueId id, int rank, void* /*config*/) {
  return ncclCommInitRank(comm, ranks, id, rank);
}

Result ncclAllReduce(const void* from, void* to, size_t count, DataType type, Operation operation,
                     Comm comm, cuda::Stream /*stream*/) {
  return on_communicator(comm, [&] { comm->all_reduce(from, to, {count, type, operation}); });
}

Result ncclReduceScatter(const void* from, void* to, size_t count, DataType type,
                         Operation operation, Comm comm, cuda::Stream /*stream*/) {
  return on_communicator(comm, [&] { comm->reduce_scatter(from, to, {count, type, operation}); });
}

Result ncclAllGather(const void* from, void* to, size_t count, DataType type, Comm comm,
                     cuda::Stream /*stream*/) {
  return on_communicator(comm, [&] {
    const size_t bytes = count * element_bytes(type);
    std::vector<Transfer> sends;
    std::vector<Transfer> receives;
    for (int peer = 0; peer < comm->size(); ++peer) {
      sends.push_back(transfer_of(peer, from, bytes));
      receives.push_back(transfer_of(peer, to, bytes, bytes * static_cast<size_t>(peer)));
    }
    comm->transfer({"ncclAllGather"}, sends, receives, bytes * (sends.size() - 1));
  });
}

Result ncclBroadcast(const void* from, void* to, size_t count, DataType type, int root, Comm comm,
                     cuda::Stream /*stream*/) {
  return on_communicator(comm, [&] {
    const size_t bytes = count * element_bytes(type);
    std::vector<Transfer> sends;
    for (int peer = 0; peer < comm->size() && comm->rank() == root; ++peer) {
      sends.push_back(transfer_of(peer, from, bytes));
    }
    comm->transfer({"ncclBroadcast"}, sends, {transfer_of(root, to, bytes)}, bytes);
  });
}

Result ncclSend(const void* from, size_t count, DataType type, int peer, Comm comm,
                cuda::Stream /*stream*/) {
  return add_to_group(open_group.sends, transfer_of(peer, from, count * element_bytes(type)), comm);
}

Result ncclRecv(void* to, size_t count, DataType type, int peer, Comm comm,
                cuda::Stream /*stream*/) {
  return add_to_group(open_group.receives, transfer_of(peer, to, count * element_bytes(type)),
                      comm);
}

// Only sends and receives wait for the group's end. Every other call does its work at once.
Result ncclGroupStart() {
  ++open_group.depth;
  return Result::success;
}

Result ncclGroupEnd() {
  if (open_group.depth == 0) return Result::invalid_usage;
  --open_group.depth;
  return flush_group();
}

Result ncclCommGetAsyncError(Comm comm, Result* error) {
  if (comm == nullptr) return Result::invalid_argument;
  *error = guarded([&] { admit("ncclCommGetAsyncError", comm->subject()); });
  return Result::success;
}

Result ncclCommCount(Comm comm, int* ranks) {
  *ranks = static_cast<int>(comm->subject().members.size());
  return Result::success;
}

Result ncclCommUserRank(Comm comm, int* rank) {
  *rank = comm->rank();
  return Result::success;
}

Result ncclCommDestroy(Comm comm) { return finish(__func__, comm); }
Result ncclCommAbort(Comm comm) { return finish(__func__, comm); }

Result ncclCommFinalize(Comm /*comm*/) { return Result::success; }

// A library that links these, as XGBoost does, would not even load without them.
Result ncclReduce() { return unsupported(__func__); }
Result ncclCommInitAll() { return unsupported(__func__); }

}  // extern "C"
#pragma GCC visibility pop

}  // namespace gpulaunch::nccl
