#include <array>

#include "launcher/catalog/sections.hpp"

namespace gpulaunch {

CatalogSection verification_section() {
  static constexpr auto entries = std::to_array<CatalogEntry>({
      {"verify-duplicate-gpu", "Two ranks have the same GPU",
       "Each rank of the verifier asked CUDA for its GPU's UUID, and two answers were the same. "
       "NCCL was not started, since it would fail or hang. Start one rank for each GPU, or add "
       "--oversubscribe to share on purpose. If the plan gave them different GPUs, something "
       "between gpulaunch and the driver has overruled CUDA_VISIBLE_DEVICES."},
      {"verify-wrong-gpu", "A rank has another GPU than the plan gave it",
       "CUDA_VISIBLE_DEVICES named one GPU, and CUDA handed the rank another. A preloaded library "
       "that shares out GPUs can do that, and so can an MPS daemon that was started under a mask "
       "of its own. The program would get the wrong GPU too, which may be somebody else's."},
      {"verify-cuda-failed", "A CUDA call failed in the verifier",
       "The verifier is started just as the program would be, so the program would meet the same "
       "error. The message gives the call, the ranks and CUDA's code. `gpulaunch check` looks at "
       "the driver, the libraries and the GPU's health for the cause."},
      {"verify-nccl-failed", "NCCL would not load, start or all-reduce",
       "The message gives the call, NCCL's own warnings and which copy of NCCL was used. It is "
       "only a warning if NCCL did not start and the program may use another copy, as behind a "
       "shell script. Otherwise gpulaunch tries again with one of NCCL's paths turned off at a "
       "time, and then in pairs, and reports the setting that helped or the part that is bad. "
       "For a program that does not use NCCL, --verify ids is enough."},
      {"verify-wrong-data", "The all-reduce gave a wrong sum",
       "The data are small whole numbers, so their sum is exact and any difference is corruption, "
       "in a GPU's memory or on a link. Training would go on and give a wrong model. Tests of "
       "pairs name the GPU, link or node where they can. Leave that part out and report it. Where "
       "every pair is wrong, suspect P2P through an IOMMU, and try NCCL_P2P_DISABLE=1."},
      {"verify-timeout", "The verifier hung",
       "A step of the start-up took over 180 s or a collective over 30 s, or either took longer "
       "than --verify-timeout. The ranks named are those that were furthest behind. After a hang "
       "in NCCL, gpulaunch tries again with one of NCCL's paths turned off at a time, and then in "
       "pairs. It never sets such a switch for the program: export the one that helped."},
      {"verify-crashed", "The verifier died",
       "A rank of the verifier was killed, or crashed in the step named. Nearly all of its time "
       "is spent in the driver and NCCL, so a mix of their versions or a network plug-in is the "
       "likely cause, and the program would crash there too. Signal 9 points to a memory limit."},
      {"slow-start", "CUDA or NCCL is slow to start",
       "A step that takes well under a second on a healthy machine took many. The job goes on. "
       "User time is spent in the libraries, system time in the kernel module, and waiting time "
       "on a lock, a disk or the hardware. The times alone do not tell the cause: compare a "
       "snapshot of this machine with one of a machine that starts quickly."},
      {"bandwidth-low", "The all-reduce is slower than its links should be",
       "The bus bandwidth is under half of what NVLink gives at that size, or a quarter of what "
       "PCIe does, or some pairs of nodes reach under 60% of what the others do. Another program "
       "on the GPUs, a card in a narrow slot and a failing cable are common causes. `gpulaunch "
       "check` tests pairs to name the part. This is only ever a warning: --min-busbw sets a "
       "limit."},
      {"bandwidth-below-minimum", "The all-reduce is slower than --min-busbw",
       "The limit is held against the bus bandwidth at the largest size that was timed, which is "
       "at most 256 MiB. Published figures are for several GiB and are higher, so take the limit "
       "from what `gpulaunch check` reads on a healthy node. Tests of pairs name the slow part."},
      {"node-driver-differs", "Nodes have different drivers",
       "A job can work across driver versions, but a node that was missed by an update may fail "
       "on a program that the others run. The odd nodes are listed for sbatch --exclude."},
      {"node-nccl-differs", "Nodes load different versions of NCCL",
       "All ranks of a communicator need the same NCCL: others fail or hang in ncclCommInitRank. "
       "Usually a package is installed on each node and one is out of date, or LD_LIBRARY_PATH "
       "names a folder that a node lacks. A copy on a shared file system cures both."},
      {"node-gpus-differ", "Nodes have different GPUs, or different numbers of them",
       "A job may span such nodes, at the pace of the slowest. Where most nodes agree it is a "
       "warning, since a node with one GPU fewer than its twins has usually lost it."},
      {"node-slow-start", "CUDA starts much more slowly on some nodes",
       "Up to its first kernel, a node took three times as long as the usual one, and over 3 s "
       "more. Every start of the job waits for it. `gpulaunch check -v` shows the time by step."},
  });
  return {"Verification", entries};
}

}  // namespace gpulaunch
