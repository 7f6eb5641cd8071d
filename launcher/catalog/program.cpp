#include <array>

#include "launcher/catalog/sections.hpp"

namespace gpulaunch {

CatalogSection program_section() {
  static constexpr auto entries = std::to_array<CatalogEntry>({
      {"nested-launcher", "The program is itself a launcher",
       "torchrun, accelerate launch, deepspeed, mpirun and srun start ranks of their own, so each "
       "rank of gpulaunch would start a whole job. Give gpulaunch the script itself, or put mpirun "
       "or srun first. One rank that holds several GPUs (-n 1 --gpus-per-rank all) may run another "
       "launcher."},
      {"mask-overridden", "The command replaces CUDA_VISIBLE_DEVICES",
       "gpulaunch gives each rank its GPU through this variable. An env in the command sets or "
       "clears it afterwards, so every rank would see the same GPUs. Choose the job's GPUs with "
       "--gpu-ids, or set the variable for gpulaunch itself."},
      {"container-drops-mapping", "The mapping would not reach the container",
       "Docker and Podman start a container with none of the caller's variables. -e NAME, with no "
       "value, passes on each rank's own value. The containers also need the host's network to "
       "meet at MASTER_ADDR. Apptainer and Singularity get the variables unless --env replaces "
       "them."},
      {"container-without-driver", "The container is not given the NVIDIA driver",
       "Apptainer and Singularity bind the host's driver libraries into a container only with "
       "--nv, or where the site's configuration always does so. Without them CUDA finds no GPU."},
      {"script-hidden", "A wrapper hides the Python script",
       "--visible auto shows a PyTorch program all of the job's GPUs, because Lightning and other "
       "trainers that see one GPU train alone, without an error. Behind a shell script or in a "
       "container gpulaunch cannot read the imports, so each rank sees only its own GPU. Add "
       "--visible all for PyTorch, or --visible own to say that this is right."},
      {"ptx-too-new", "The driver cannot compile the program's PTX",
       "The program has no machine code for this GPU, and its PTX comes from a newer toolkit than "
       "the driver knows. The first kernel fails with \"unsupported toolchain\" (222). Machine "
       "code for the GPU runs on any driver of the same major CUDA version."},
      {"ptx-only", "The driver must compile the program's kernels first",
       "The program has PTX but no machine code for this GPU. Compiling it takes from seconds to "
       "many minutes, in every rank. The result is kept in ~/.nv/ComputeCache, up to "
       "CUDA_CACHE_MAXSIZE bytes."},
      {"nccl-shadowed", "An older NCCL is found ahead of a newer one",
       "The loader takes the first libnccl.so.2 that it finds: LD_PRELOAD, then RPATH, "
       "LD_LIBRARY_PATH, RUNPATH and the system's folders. A program built against the newer copy "
       "may then stop on an undefined symbol, and nodes that load different versions may hang."},
      {"program-needs", "What was read from the program's files",
       "The CUDA version that the program or its framework was built for, and the NCCL that it "
       "will load. Nothing is wrong. A version read from PTX is the least that can have built it."},
      {"program-unknown", "The program's needs cannot be read",
       "gpulaunch reads the CUDA version, the GPU code and the NCCL from an ELF file or a Python "
       "environment, without running it. A shell script, a container or an environment manager "
       "hides these, and what is not known is not checked. --python PATH names the interpreter "
       "that such a wrapper will use."},
  });
  return {"The program", entries};
}

}  // namespace gpulaunch
