#pragma once

// The part of nccl.h that gpulaunch uses. tests/unit/driver holds it to the vendor's header.

#include <array>
#include <string>

#include "runtime/driver/cuda.hpp"

namespace gpulaunch::nccl {

inline constexpr const char* soname = "libnccl.so.2";

enum class Result : int {
  success = 0,
  cuda_error = 1,
  system_error = 2,
  internal_error = 3,
  invalid_argument = 4,
  invalid_usage = 5,
  remote_error = 6,
  in_progress = 7,
};

enum class DataType : int {
  int8,
  uint8,
  int32,
  uint32,
  int64,
  uint64,
  float16,
  float32,
  float64,
  bfloat16,
};
enum class Operation : int { sum, product, max, min, average };

using Comm = struct CommHandle*;

struct UniqueId {
  std::array<char, 128> bytes;
};

template <class... Arguments>
using Call = Symbol<Result(Arguments...), Result::internal_error>;

/// NCCL's entry points. `const nccl::Api api{SharedLibrary(path)};` loads a chosen copy.
struct Api {
  SharedLibrary library{driver_library_path(soname)};

  Symbol<const char*(Result), nullptr> error_string{library, "ncclGetErrorString"};
  /// NCCL 2.13. The communicator may be null.
  Symbol<const char*(Comm), nullptr> last_error{library, "ncclGetLastError"};
  Call<int*> version{library, "ncclGetVersion"};
  Call<UniqueId*> unique_id{library, "ncclGetUniqueId"};
  /// The number of ranks, the id, this rank.
  Call<Comm*, int, UniqueId, int> init_rank{library, "ncclCommInitRank"};
  Call<Comm> destroy{library, "ncclCommDestroy"};
  Call<Comm, Result*> async_error{library, "ncclCommGetAsyncError"};
  Call<const void*, void*, size_t, DataType, Operation, Comm, cuda::Stream> all_reduce{
      library, "ncclAllReduce"};
  /// These two count the elements of one rank's part.
  Call<const void*, void*, size_t, DataType, Comm, cuda::Stream> all_gather{library,
                                                                            "ncclAllGather"};
  Call<const void*, void*, size_t, DataType, Operation, Comm, cuda::Stream> reduce_scatter{
      library, "ncclReduceScatter"};
  /// NCCL 2.2.
  Call<const void*, void*, size_t, DataType, int, Comm, cuda::Stream> broadcast{library,
                                                                                "ncclBroadcast"};
  /// NCCL 2.7.
  Call<const void*, size_t, DataType, int, Comm, cuda::Stream> send{library, "ncclSend"};
  Call<void*, size_t, DataType, int, Comm, cuda::Stream> receive{library, "ncclRecv"};
  Call<> start_group{library, "ncclGroupStart"};
  Call<> end_group{library, "ncclGroupEnd"};
};

/// NCCL's words for a result, and its last warning where it keeps one.
std::string error_text(const Api& api, Result result);
/// "2.28.3", from what ncclGetVersion gives.
std::string format_version(int code);

}  // namespace gpulaunch::nccl
