#include <array>

#include "launcher/catalog/sections.hpp"

namespace gpulaunch {

CatalogSection driver_section() {
  static constexpr auto entries = std::to_array<CatalogEntry>({
      {"driver-missing", "No NVIDIA driver was found",
       "libnvidia-ml.so.1 or libcuda.so.1 cannot be loaded. They come with the driver, not with "
       "the "
       "CUDA toolkit, conda or pip. A container gets them from `docker run --gpus all` or "
       "`apptainer "
       "exec --nv`. On a machine without GPUs, --simulate pcie-4 rehearses a job and --no-gpu runs "
       "a "
       "CPU job."},
      {"driver-not-loaded", "The driver's kernel module is not loaded",
       "The libraries are installed, but NVML reaches no kernel module (error 9). That is normal "
       "on "
       "a login node. Elsewhere the module was not rebuilt after a kernel update, Secure Boot "
       "rejects it, or nouveau holds the GPUs. Loading it takes root."},
      {"driver-mismatch", "The kernel module and the libraries differ in version",
       "They must be equal to the last digit (NVML error 18, CUDA error 803). A package upgrade "
       "replaces the libraries at once and the module at the next boot. A copy of the libraries on "
       "LD_LIBRARY_PATH, or baked into a container image, has the same effect and needs no root to "
       "cure."},
      {"driver-stub", "A stub library stands in for the driver",
       "The toolkit's lib64/stubs folder lets programs link on a machine with no driver, and every "
       "call into it fails (CUDA error 34). It belongs on the linker's -L path, never on "
       "LD_LIBRARY_PATH or in /etc/ld.so.conf.d."},
      {"driver-compat", "A cuda-compat library does not fit this machine",
       "The compat folder holds a libcuda that lets a newer CUDA run on certain older drivers. It "
       "fails on a driver newer than itself or from a branch that it does not support (error 803), "
       "and on GeForce cards (804). Without it on the library path, the driver's own libcuda "
       "loads."},
      {"driver-hung", "The driver does not answer",
       "A call into NVML or CUDA did not return by its deadline. It ran in a child process, which "
       "was killed, or left behind if it is stuck in the kernel. A failing GPU or its firmware is "
       "the usual cause, and the kernel's log then has an Xid line."},
      {"driver-failed", "The driver fails to start",
       "A call into NVML or CUDA gave an error or crashed, and nothing else on this machine says "
       "why. The finding quotes the call and its code. nvidia-smi can work while CUDA does not, "
       "since "
       "CUDA also needs the nvidia-uvm module."},
      {"gpu-access-denied", "The GPUs may not be opened",
       "The device nodes exist, but their permissions or a device cgroup bar this process. In a "
       "container that worked earlier, the host's systemd has reloaded and dropped the access that "
       "the NVIDIA hook gave; a restart restores it. Under a scheduler, the job was granted no "
       "GPU."},
      {"uvm-missing", "/dev/nvidia-uvm does not exist",
       "CUDA needs the nvidia-uvm module and nvidia-smi does not, so the GPUs look healthy while "
       "cuInit gives 999. nvidia-modprobe is installed setuid, so any user can load the module "
       "with "
       "it. A container sees the device only if it existed when the container started."},
      {"fabric-manager-down", "The NVSwitch fabric is not ready",
       "On HGX and DGX machines cuInit gives 802 until nvidia-fabricmanager has trained the links. "
       "The service takes a minute after boot, and refuses to start unless its version is the "
       "driver's."},
      {"no-gpus", "The driver shows no GPU",
       "NVML starts and counts no device. Slurm and container runtimes hide the GPUs that a job "
       "did "
       "not ask for. On a bare machine, `dmesg | grep NVRM` says why the driver gave up on a "
       "card."},
      {"machine-unknown", "There is no such machine to simulate",
       "--simulate and GPULAUNCH_SIMULATE take the name of a built-in machine or the path of a "
       "machine file. Each rank reads the file again, so it cannot be a pipe."},
      {"machine-file-invalid", "The machine file cannot be used",
       "It is not JSON, has a value of the wrong kind, is too large or is of a newer format. The "
       "message names the place. `gpulaunch snapshot` writes valid files."},
      {"startup-not-timed", "The snapshot lacks start-up times",
       "`snapshot` times each step of starting CUDA and NCCL on the GPUs that are idle. None was "
       "idle, or a step failed; the message lists the findings, which `gpulaunch check` explains. "
       "The rest of the snapshot is complete."},
      {"leases-unavailable", "GPUs cannot be leased here",
       "A lease is an abstract unix socket, and this sandbox or its limit on open files allows "
       "none. "
       "The job runs, but a job started at the same moment may choose the same GPUs."},
  });
  return {"The driver", entries};
}

}  // namespace gpulaunch
