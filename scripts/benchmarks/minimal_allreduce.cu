// The least that a hand-written program needs to prove an all-reduce: the floor for the verifier.
// It forks two ranks onto GPU 0, sums 64 MiB three times, checks the result and exits. It picks no
// GPU, compares no UUID, keeps no deadline and, like the verifier, skips NCCL's slow shutdown.

#include <cuda_runtime.h>
#include <nccl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

namespace {

constexpr size_t count = 16 << 20;

void require(bool ok, const char* action) {
  if (ok) return;
  std::fprintf(stderr, "cannot %s\n", action);
  std::_Exit(1);
}

__global__ void fill(float* data, int rank) {
  const size_t at = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  data[at] = static_cast<float>(at % 1000 + rank);
}

__global__ void check(const float* data, int* wrong) {
  const size_t at = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (data[at] != static_cast<float>(at % 1000 * 2 + 1)) *wrong = 1;
}

[[noreturn]] void run_rank(int rank, int peer) {
  setenv("NCCL_HOSTID", rank == 0 ? "first" : "second", 1);
  setenv("NCCL_SOCKET_IFNAME", "lo", 1);
  require(cudaSetDevice(0) == cudaSuccess, "start CUDA");
  ncclUniqueId id;
  require(rank == 0
              ? ncclGetUniqueId(&id) == ncclSuccess && write(peer, &id, sizeof id) == sizeof id
              : read(peer, &id, sizeof id) == sizeof id,
          "share NCCL's id");
  ncclComm_t comm;
  require(ncclCommInitRank(&comm, 2, id, rank) == ncclSuccess, "start NCCL");

  float* input = nullptr;
  require(cudaMalloc(&input, 2 * count * sizeof(float)) == cudaSuccess, "allocate");
  float* output = input + count;
  fill<<<count / 256, 256>>>(input, rank);
  for (int call = 0; call < 3; ++call) {
    require(ncclAllReduce(input, output, count, ncclFloat, ncclSum, comm, nullptr) == ncclSuccess,
            "all-reduce");
  }
  int wrong = 1;
  int* flag = reinterpret_cast<int*>(input);
  cudaMemset(flag, 0, sizeof wrong);
  check<<<count / 256, 256>>>(output, flag);
  cudaMemcpy(&wrong, flag, sizeof wrong, cudaMemcpyDeviceToHost);
  require(wrong == 0, "get the right sum");

  char token = 0;  // Neither may leave while the other still receives.
  require(write(peer, &token, 1) == 1 && read(peer, &token, 1) == 1, "meet the other rank");
  std::_Exit(0);
}

}  // namespace

int main() {
  int ends[2];
  require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0, "make a socket");
  for (int rank = 0; rank < 2; ++rank) {
    if (fork() != 0) continue;
    close(ends[1 - rank]);
    run_rank(rank, ends[rank]);
  }
  close(ends[0]);
  close(ends[1]);
  int failed = 0;
  for (int status = 0; wait(&status) > 0;) failed |= status;
  return failed == 0 ? 0 : 1;
}
