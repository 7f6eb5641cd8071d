#include "launcher/logs/signature.hpp"

#include <stdexcept>
#include <string>

namespace gpulaunch {
namespace {

using Table = std::vector<Signature>;

Table verdicts() {
  return {
      {"host-out-of-memory",
       Weight::verdict,
       "ran out of host memory",
       "ask for more memory (Slurm: --mem, Docker: --memory), or use fewer ranks or data-loader "
       "workers",
       {"oom_kill event", "oom-kill event", ": Out Of Memory", "ut of memory: Kill", "OOMKilled",
        "Exceeded job memory limit", "TERM_MEMLIMIT"}},
      {"scheduler-ended-job",
       Weight::verdict,
       "was ended by the scheduler",
       "ask for more time (Slurm: --time), or have a checkpoint saved first (--signal=USR1@120)",
       {"DUE TO TIME LIMIT", "DUE TO PREEMPTION", "DUE TO NODE FAILURE", "job killed: walltime",
        "TERM_RUNLIMIT"}},
  };
}

Table driver_causes() {
  return {
      {"gpu-hardware-error",
       Weight::cause,
       "met a GPU hardware error",
       "gpulaunch check   # then leave that GPU out with --gpu-ids, and tell the administrator",
       {"uncorrectable ECC error", "uncorrectable NVLink error", "fallen off the bus",
        "GPU is lost", "CUDA_ERROR_ECC_UNCORRECTABLE", "cudaErrorECCUncorrectable"}},
      {"driver-mismatch",
       Weight::cause,
       "loaded a driver library that does not match the kernel module",
       "gpulaunch check   # names the library, and the path entry to remove if there is one",
       {"Driver/library version mismatch", "unsupported display driver / cuda driver combination",
        "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH", "forward compatibility was attempted",
        "CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE"}},
      {"driver-stub",
       Weight::cause,
       "loaded the toolkit's stub in place of the driver",
       "remove the folder named stubs from LD_LIBRARY_PATH",
       {"driver is a stub library", "CUDA_ERROR_STUB_LIBRARY"}},
      {"driver-too-old",
       Weight::cause,
       "was built for a newer CUDA than the driver supports",
       "install a build for the CUDA version that nvidia-smi shows, or an older one",
       {"driver version is insufficient", "driver on your system is too old",
        "cudaErrorInsufficientDriver", "compiled with an unsupported toolchain",
        "CUDA_ERROR_UNSUPPORTED_PTX_VERSION",
        "API call is not supported in the installed CUDA driver"}},
      {"fabric-manager-down",
       Weight::cause,
       "could not start CUDA, because the NVSwitch fabric is not ready",
       "ask the administrator to start nvidia-fabricmanager, of the driver's own version",
       {"system not yet initialized", "CUDA_ERROR_SYSTEM_NOT_READY"}},
      {"driver-failed",
       Weight::cause,
       "could not start CUDA",
       "gpulaunch check   # looks at nvidia-uvm, the device nodes and the container's access",
       {"CUDA unknown error", "cuInit: CUDA_ERROR_UNKNOWN",
        "Failed to initialize NVML: Unknown Error", "CUDA driver initialization failed"},
       true},
      {"driver-missing",
       Weight::cause,
       "found no NVIDIA driver",
       "run on a GPU node; in a container, add --gpus all (Docker) or --nv (Apptainer)",
       {"Found no NVIDIA driver", "libcuda.so.1: cannot open",
        "communicate with the NVIDIA driver"},
       true},
      {"no-kernel-image",
       Weight::cause,
       "holds no code for this GPU's architecture",
       "gpulaunch check -- PROGRAM   # shows both; then install or compile a build for this GPU",
       {"no kernel image is available", "CUDA_ERROR_NO_BINARY_FOR_GPU", "invalid device function",
        "cudaErrorNoKernelImageForDevice"}},
      {"gpu-unavailable",
       Weight::cause,
       "found its GPU taken, in exclusive mode",
       "gpulaunch gpus   # shows who holds it",
       {"busy or unavailable", "CUDA_ERROR_DEVICE_UNAVAILABLE", "no more unused GPUs"}},
  };
}

Table mapping_causes() {
  return {
      {"duplicate-gpu",
       Weight::cause,
       "used the same GPU as another rank",
       "start the ranks with gpulaunch, and let the program take GPU LOCAL_RANK and leave "
       "CUDA_VISIBLE_DEVICES alone",
       {"Duplicate GPU detected", "Multiple Ranks are using the same GPU",
        "same CUDA device is not supported"}},
      {"mask-read-as-number",
       Weight::cause,
       "reads CUDA_VISIBLE_DEVICES as numbers, but it holds UUIDs",
       "add --mask-format index to gpulaunch's options",
       {"with base 10: 'GPU-", "with base 10: 'MIG-"}},
      {"invalid-device-ordinal",
       Weight::cause,
       "asked for a GPU number that it cannot see",
       "start no more ranks than there are GPUs; under gpulaunch, add --visible all",
       {"invalid device ordinal", "Invalid device id",
        "cudaErrorInvalidDevice:", "But your machine only has"}},
      {"cpu-only-build",
       Weight::cause,
       "was built without GPU support",
       "install the CUDA build of the package",
       {"not compiled with CUDA enabled", "not compiled with GPU support", "have NCCL built in"}},
      {"no-gpu-visible",
       Weight::cause,
       "found no GPU that it can use",
       "gpulaunch check -- PROGRAM   # tells a bad CUDA_VISIBLE_DEVICES from a driver that is too "
       "old",
       {"no CUDA-capable device", "No CUDA GPUs are available", "CUDA_ERROR_NO_DEVICE",
        "No CUDA GPU detected", "only supported with GPUs, no GPUs found",
        "No visible GPU is found"},
       true},
      {"cuda-after-fork",
       Weight::cause,
       "used CUDA in a child forked after CUDA had started",
       "multiprocessing.set_start_method('spawn')",
       {"re-initialize CUDA in forked subprocess"}},
  };
}

Table program_causes() {
  return {
      {"gpu-out-of-memory",
       Weight::cause,
       "ran out of GPU memory",
       "use a smaller batch or model; `gpulaunch gpus` shows what else holds memory there",
       {"CUDA out of memory", "CUDA error: out of memory", "CUDA_ERROR_OUT_OF_MEMORY",
        "cudaErrorMemoryAllocation", "'out of memory'", "\"out of memory\"",
        "RESOURCE_EXHAUSTED: Out of memory", "OOM when allocating tensor",
        "CUBLAS_STATUS_ALLOC_FAILED", "Failed to allocate a memory region",
        "Memory allocation error on worker", "cuda runtime error (2)",
        "OutOfMemoryError: Out of memory allocating"},
       true},
      {"shm-too-small",
       Weight::cause,
       "ran out of shared memory in /dev/shm",
       "give the container more: docker run --shm-size=8g, or --ipc=host",
       {"insufficient shared memory", "out of shared memory",
        "while creating shared memory segment", "failed to extend /dev/shm",
        "unable to write to file </torch_", "posix_fallocate failed"}},
      {"host-out-of-memory",
       Weight::cause,
       "could not allocate host memory",
       "ask for more memory (Slurm: --mem, Docker: --memory), or use fewer ranks or data-loader "
       "workers",
       {"DefaultCPUAllocator: can't allocate", "DefaultCPUAllocator: not enough",
        "_ArrayMemoryError", "what():  std::bad_alloc"},
       true},
      {"kernel-fault",
       Weight::cause,
       "ran a GPU kernel that faulted",
       "run again with CUDA_LAUNCH_BLOCKING=1, or under compute-sanitizer, to find the kernel",
       {"illegal memory access", "device-side assert triggered", "CUDA_ERROR_ILLEGAL_ADDRESS",
        "unspecified launch failure", "misaligned address", "illegal instruction was encountered"}},
      {"library-not-loaded",
       Weight::cause,
       "could not load a library that it needs",
       "gpulaunch check -- PROGRAM   # shows which libraries it would load, and from where",
       {"error while loading shared libraries", "undefined symbol: nccl", "symbol lookup error"}},
      {"memlock-low",
       Weight::cause,
       "could not register memory with the RDMA card",
       "ulimit -l unlimited   # Docker: --ulimit memlock=-1",
       {"Call to ibv_reg_mr", "Call to ibv_create_qp failed", "Call to ibv_create_cq failed"}},
      {"network-unreachable",
       Weight::cause,
       "has no network path to its peers",
       "export NCCL_SOCKET_IFNAME=NAME   # an interface that every node can reach",
       {"no socket interface found", "No route to host", "Network is unreachable"},
       true},
      {"port-in-use",
       Weight::cause,
       "could not listen on its port",
       "end the older job that holds the port, or choose another with --master-port",
       {"ddress already in use", "EADDRINUSE"},
       true},
      {"disk-full",
       Weight::cause,
       "could not write, because a disk or a quota is full",
       "df -h . /tmp /dev/shm",
       {"No space left on device", "Disk quota exceeded"},
       true},
  };
}

Table profiler_causes() {
  return {
      {"profiler-counters-busy",
       Weight::cause,
       "could not have the GPU's counters: another collector holds them",
       "let one rank per GPU collect GPU metrics; beside DCGM, run `dcgmi profile --pause` first",
       {"Already under profiling"}},
      {"profiling-restricted",
       Weight::cause,
       "may not read the GPU's performance counters",
       "profile without GPU metrics, or ask the administrator for "
       "NVreg_RestrictProfilingToAdminUsers=0",
       {"ERR_NVGPUCTRPERM", "- Insufficient privilege", "CUPTI_ERROR_INSUFFICIENT_PRIVILEGES"}},
      {"nsys-broken-metrics",
       Weight::cause,
       "met an Nsight Systems error that 2023.1 and 2023.2 are known for",
       "use Nsight Systems 2023.3.1 or later, or profile without GPU metrics",
       {"QuadDCommon::InvalidArgumentException", "Type: InvalidArgumentException"}},
      {"profiler-wrong-flag",
       Weight::cause,
       "gave nsys a GPU metrics flag that this version lacks",
       "use --gpu-metrics-device up to nsys 2024.3, and --gpu-metrics-devices from 2025.1",
       {"ognized option '--gpu-metrics-device", "ognised option '--gpu-metrics-device"}},
  };
}

Table lesser_signs() {
  return {
      {"program-error",
       Weight::exception,
       "failed with an error of its own",
       "",
       {"Check failed: ", "ASSERTION_FAILED (", "' failed.", "panicked at ", "Fatal Python error",
        "what():  ", "ERROR: AddressSanitizer"}},
      {"rank-crashed",
       Weight::death,
       "crashed",
       "PYTHONFAULTHANDLER=1 shows where in Python; else `ulimit -c unlimited`, and open the core "
       "in gdb",
       {"Segmentation fault", "(SIGSEGV)", "signal SIGSEGV", "Signals.SIGSEGV", "(exitcode: -11)",
        "Bus error", "(SIGBUS)", "(exitcode: -7)", "Illegal instruction",
        "Floating point exception"}},
      {"killed-from-outside",
       Weight::death,
       "was killed from outside, by SIGKILL",
       "dmesg -T | grep -i 'killed process'   # under Slurm: sacct -j JOB -o State,MaxRSS,ReqMem",
       {"(exitcode: -9)", "(SIGKILL)", "Signals.SIGKILL", "signal SIGKILL", "(Killed)", ": Killed",
        "Killed      ", "return code = -9"}},
      {"library-error",
       Weight::vague,
       "got an error from CUDA or NCCL that names no cause",
       "gpulaunch check -- PROGRAM   # and run the job again with NCCL_DEBUG=WARN",
       {"unhandled system error", "unhandled cuda error", "ncclInternalError", "ncclInvalidUsage",
        "ncclSystemError", "ncclUnhandledCudaError", "NCCL error in: ", "Test NCCL failure"}},
      {"peer-lost",
       Weight::victim,
       "lost contact with another rank",
       "read the output of the rank that went first; `gpulaunch explain` takes all the logs at "
       "once",
       {"remote process exit", "ncclRemoteError", "onnection closed", "onnection reset by peer",
        "Connection was likely closed", "failed : Connection refused", "client socket has failed",
        "Broken pipe", "failed to recv, got 0 bytes", "communicator was aborted",
        "Got completion from peer", "Got completion with error"}},
      {"collective-timeout",
       Weight::victim,
       "waited in vain for another rank",
       "find the rank that is behind: run under gpulaunch, or set TORCH_NCCL_DESYNC_DEBUG=1",
       {"collective operation timeout", "Timed out waiting ", "waiting for clients",
        "wait timeout after", "Socket Timeout", "client socket has timed out",
        "Timed out initializing process group"}},
      {"program-error",
       Weight::echo,
       "failed, and the log does not say why",
       "",
       {"ChildFailedError", "CalledProcessError", "ProcessExitedException",
        "ProcessRaisedException", "SignalException", "KeyboardInterrupt", "exited unexpectedly"}},
  };
}

}  // namespace

std::span<const Signature> signatures() {
  static const Table table = [] {
    Table all;
    for (const Table& part : {verdicts(), driver_causes(), mapping_causes(), program_causes(),
                              profiler_causes(), lesser_signs()}) {
      all.insert(all.end(), part.begin(), part.end());
    }
    return all;
  }();
  return table;
}

const Signature& signature_named(std::string_view id) {
  for (const Signature& signature : signatures()) {
    if (signature.id == id) return signature;
  }
  throw std::out_of_range("no signature is named " + std::string(id));
}

}  // namespace gpulaunch
