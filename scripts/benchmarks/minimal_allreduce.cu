// The least that a hand-written program needs to prove an all-reduce: the floor for the verifier.
// It forks two ranks onto GPU 0, and sums and checks each size that its arguments give, in bytes
// and ascending. It picks no GPU, compares no UUID, keeps no deadline and, like the verifier, skips
// NCCL's slow shutdown.

#include <cuda_runtime.h>
#include <nccl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

namespace {

void require(bool ok, const char* action) {
  if (ok) return;
  std::fprintf(stderr, "cannot %s\n", action);
  std::_Exit(1);
}

__global__ void fill(float* data, size_t count, int rank) {
  const size_t at = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (at < count) data[at] = static_cast<float>(at % 1000 + rank);
}

__global__ void check(const float* data, size_t count, int* wrong) {
  const size_t at = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (at < count && data[at] != static_cast<float>(at % 1000 * 2 + 1)) *wrong = 1;
}

[[noreturn]] void run_rank(int rank, int peer, const std::vector<size_t>& sizes) {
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
  int* wrong = nullptr;
  require(cudaMalloc(&input, 2 * sizes.back()) == cudaSuccess &&
              cudaMalloc(&wrong, sizeof *wrong) == cudaSuccess &&
              cudaMemset(wrong, 0, sizeof *wrong) == cudaSuccess,
          "allocate");
  float* output = input + sizes.back() / sizeof(float);
  for (const size_t bytes : sizes) {
    const size_t count = bytes / sizeof(float);
    fill<<<count / 256 + 1, 256>>>(input, count, rank);
    // The verifier times five calls of its first size and two of the others, after untimed ones.
    for (int calls = bytes == sizes.front() ? 7 : 3; calls > 0; --calls) {
      require(ncclAllReduce(input, output, count, ncclFloat, ncclSum, comm, nullptr) == ncclSuccess,
              "all-reduce");
    }
    check<<<count / 256 + 1, 256>>>(output, count, wrong);
  }
  int found = 1;
  cudaMemcpy(&found, wrong, sizeof found, cudaMemcpyDeviceToHost);
  require(found == 0, "get the right sum");

  char token = 0;  // Neither may leave while the other still receives.
  require(write(peer, &token, 1) == 1 && read(peer, &token, 1) == 1, "meet the other rank");
  std::_Exit(0);
}

}  // namespace

int main(int argc, char** argv) {
  require(argc > 1, "run without sizes");
  std::vector<size_t> sizes;
  for (int at = 1; at < argc; ++at) sizes.push_back(std::strtoull(argv[at], nullptr, 10));
  int ends[2];
  require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0, "make a socket");
  for (int rank = 0; rank < 2; ++rank) {
    if (fork() != 0) continue;
    close(ends[1 - rank]);
    run_rank(rank, ends[rank], sizes);
  }
  close(ends[0]);
  close(ends[1]);
  int failed = 0;
  for (int status = 0; wait(&status) > 0;) failed |= status;
  return failed == 0 ? 0 : 1;
}
