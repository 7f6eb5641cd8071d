#pragma once

// A World over an MPI communicator. This is header code, so that it uses the program's own MPI.

#include <mpi.h>

#include <chrono>
#include <climits>
#include <string>
#include <thread>
#include <vector>

#include "gpulaunch/world.hpp"

namespace gpulaunch {
namespace detail {

inline void check_mpi(int result, const std::string& action) {
  if (result == MPI_SUCCESS) return;
  std::string reason(MPI_MAX_ERROR_STRING, '\0');
  int length = 0;
  MPI_Error_string(result, reason.data(), &length);
  throw Error("cannot " + action + ": " + reason.substr(0, length));
}

/// MPI cannot cancel a collective, so the deadline is put on one that has no buffers.
inline void await_all_ranks(MPI_Comm comm, World::Timeout timeout) {
  const auto start = std::chrono::steady_clock::now();
  MPI_Request request{};
  check_mpi(MPI_Ibarrier(comm, &request), "wait for the other ranks");
  for (int done = 0;; std::this_thread::sleep_for(std::chrono::microseconds(100))) {
    check_mpi(MPI_Test(&request, &done, MPI_STATUS_IGNORE), "wait for the other ranks");
    if (done != 0) return;
    const auto waited = std::chrono::steady_clock::now() - start;
    if (std::chrono::duration_cast<World::Timeout>(waited) > timeout) {
      throw MissingRanks(
          "not every MPI rank made the same call within " + std::to_string(timeout.count()) + " ms",
          {}, true);
    }
  }
}

inline std::vector<std::string> mpi_all_gather(MPI_Comm comm, int size, const std::string& value) {
  const int length = static_cast<int>(value.size());
  std::vector<int> lengths(size);
  check_mpi(MPI_Allgather(&length, 1, MPI_INT, lengths.data(), 1, MPI_INT, comm), "all-gather");
  std::vector<int> starts;
  int total = 0;
  for (const int each : lengths) {
    if (each > INT_MAX - total) throw Error("cannot all-gather more than 2 GiB through MPI");
    starts.push_back(total);
    total += each;
  }
  std::string all(total, '\0');
  check_mpi(MPI_Allgatherv(value.data(), length, MPI_CHAR, all.data(), lengths.data(),
                           starts.data(), MPI_CHAR, comm),
            "all-gather");
  std::vector<std::string> values(size);
  for (int rank = 0; rank < size; ++rank) values[rank] = all.substr(starts[rank], lengths[rank]);
  return values;
}

}  // namespace detail

/// Collective, after MPI_Init. The ranks are those of `comm`, which must outlive the world. It
/// works under bare mpirun, and under gpulaunch, whose choice of GPU it then keeps.
inline World world_from_mpi(MPI_Comm comm) {
  int rank = 0;
  int size = 0;
  int local_rank = 0;
  MPI_Comm node{};
  detail::check_mpi(MPI_Comm_rank(comm, &rank), "read the MPI rank");
  detail::check_mpi(MPI_Comm_size(comm, &size), "read the number of MPI ranks");
  detail::check_mpi(MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, rank, MPI_INFO_NULL, &node),
                    "find the MPI ranks of this node");
  MPI_Comm_rank(node, &local_rank);
  MPI_Comm_free(&node);
  return World::over(rank, size, local_rank,
                     [comm, size](const std::string& value, World::Timeout timeout) {
                       detail::await_all_ranks(comm, timeout);
                       return detail::mpi_all_gather(comm, size, value);
                     });
}

}  // namespace gpulaunch
