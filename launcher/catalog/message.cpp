#include <array>

#include "launcher/catalog/sections.hpp"

namespace gpulaunch {

CatalogSection message_section() {
  static constexpr auto entries = std::to_array<CatalogEntry>({
      {"gpu-out-of-memory", "A rank ran out of GPU memory",
       "Use a smaller batch or model. If the message shows far less memory held by this process "
       "than the GPU has, something else holds the rest: another job, or other ranks that all "
       "opened the same GPU. gpulaunch gpus lists the holders."},
      {"gpu-hardware-error", "A GPU had a hardware error",
       "An uncorrectable memory or NVLink error, or a GPU that left the bus. The program is not at "
       "fault. Leave the GPU out with --gpu-ids and tell the administrator: it needs a reset, and "
       "repair if this recurs."},
      {"kernel-fault", "A GPU kernel faulted",
       "It touched memory that is not its own, or one of its assertions failed; in PyTorch an "
       "index or class label out of range is the commonest reason. The error surfaces at a later "
       "call, so the traceback may mislead. CUDA_LAUNCH_BLOCKING=1 or compute-sanitizer finds the "
       "kernel."},
      {"invalid-device-ordinal", "A rank asked for a GPU number that it cannot see",
       "CUDA numbers the visible GPUs from 0. A rank that sees only its own GPU has just number 0, "
       "so a program that picks a GPU by its rank fails. Use --visible all, or let the program "
       "take GPU LOCAL_RANK, which gpulaunch always sets to a valid number. Under other launchers "
       "this means more ranks than GPUs."},
      {"mask-read-as-number", "The program reads CUDA_VISIBLE_DEVICES as numbers",
       "gpulaunch spells the mask as UUIDs, which mean the same GPU in every numbering. Some "
       "programs, such as vLLM up to 0.20 and PyTorch 1.13.0, parse it as integers. --mask-format "
       "index gives them numbers, for the same GPUs."},
      {"no-gpu-visible", "The program found no GPU",
       "Either CUDA_VISIBLE_DEVICES hides every GPU (it lists GPU numbers from 0, and is not a "
       "count), or the job was granted none, or the program was built for a newer CUDA than the "
       "driver supports. gpulaunch check -- PROGRAM, run in the same environment, tells which."},
      {"cuda-after-fork", "CUDA was used in a forked child",
       "A child cannot use CUDA if its parent had started CUDA before the fork. Start workers with "
       "the spawn method, or keep CUDA out of the parent until they exist."},
      {"library-not-loaded", "The program could not load a library",
       "A shared library is missing, or an older copy that lacks a symbol comes first on the "
       "search path. gpulaunch check -- PROGRAM shows which copies of CUDA and NCCL would be "
       "loaded, and why."},
      {"library-error", "CUDA or NCCL failed without naming a cause",
       "NCCL's error codes say little. With NCCL_DEBUG=WARN it prints the system or CUDA call that "
       "failed, and gpulaunch explain can then read that."},
      {"network-unreachable", "A rank has no network path to its peers",
       "NCCL or the program chose an interface, such as a container bridge, that the other nodes "
       "cannot reach, or a firewall is in the way. Name the right interface in "
       "NCCL_SOCKET_IFNAME."},
      {"nccl-transport-failed", "NCCL could not set up a path between GPUs",
       "The driver offers P2P or NVLink SHARP, and it failed when NCCL used it. NCCL_P2P_DISABLE=1 "
       "or NCCL_NVLS_ENABLE=0 makes NCCL take a slower path. PCI ACS, the IOMMU and the fabric "
       "manager are the usual causes. gpulaunch check tries each setting, and names the one that "
       "helps."},
      {"rank-not-told", "The program did not get its rank as it expects",
       "It reads RANK and its kin but was started without a launcher, or its launcher passed "
       "--local-rank, which the script does not accept. gpulaunch sets torchrun's variables, and "
       "passes no argument."},
      {"not-enough-slots", "mpirun or srun was asked for more ranks than it has room for",
       "Open MPI gives a host one slot for each core, or for each task that the scheduler granted, "
       "and just one if -H names it with no count. Ask for as many tasks as ranks, or write "
       "HOST:SLOTS. mpirun's own --oversubscribe shares cores, not GPUs."},
      {"launcher-refused", "mpirun or Slurm would not start the job",
       "No rank ran, so the program is not at fault. Open MPI refuses root, as in most containers, "
       "without --allow-run-as-root. Slurm refuses a request that no node of the partition can "
       "meet: sinfo shows what they have."},
      {"open-files-limit", "A rank ran out of file descriptors",
       "Data-loader workers pass tensors as descriptors, and NCCL holds sockets for each peer, so "
       "the usual limit of 1024 is soon met. Any user may raise it to the hard limit, which ulimit "
       "-Hn shows."},
      {"port-in-use", "A port is taken",
       "Another job, or what is left of an earlier one, listens on the port that the program "
       "wants. gpulaunch puts a free port in MASTER_PORT unless --master-port names one; a program "
       "that sets its own port loses that."},
      {"disk-full", "A disk or a quota is full",
       "A write failed for want of space. Besides the output folder, look at /tmp, /dev/shm and "
       "the caches in the home folder."},
      {"profiler-counters-busy", "Another collector holds the GPU's counters",
       "A GPU serves one collector of metrics at a time. Let one rank per GPU collect them, as "
       "--profile nsys --gpu-metrics does. DCGM gives them up after dcgmi profile --pause."},
      {"profiler-wrong-flag", "nsys does not know the GPU metrics flag",
       "The flag is --gpu-metrics-device up to Nsight Systems 2024.3, and --gpu-metrics-devices "
       "from 2025.1. --profile nsys --gpu-metrics picks the one that the installed version has."},
      {"duplicate-gpu", "Two ranks use the same GPU",
       "NCCL and XGBoost need a GPU for each rank. Every rank took GPU 0, or the mask was changed "
       "after CUDA had started, when it no longer has any effect. gpulaunch sets each rank's mask "
       "before the program starts; the program should take GPU LOCAL_RANK and leave the mask "
       "alone."},
      {"driver-too-old", "The program needs a newer driver",
       "It was built for a CUDA version that the driver does not support. Without root, install a "
       "build for the CUDA version that nvidia-smi shows, or an older one."},
      {"no-kernel-image", "The program holds no code for this GPU",
       "It was compiled for other GPU architectures, with no PTX that this one can use. Install or "
       "compile a build that covers the GPU's compute capability."},
      {"gpu-unavailable", "The program found its GPU taken",
       "The GPU is in exclusive mode, and another process has a context on it. gpulaunch gpus "
       "shows which."},
      {"cpu-only-build", "The program was built without GPU support",
       "Install the CUDA build of the package in the environment that the job uses."},
  });
  return {"Errors in a program's output", entries};
}

}  // namespace gpulaunch
