#include <array>

#include "launcher/catalog/sections.hpp"

namespace gpulaunch {

CatalogSection cluster_section() {
  static constexpr auto entries = std::to_array<CatalogEntry>({
      {"outer-launcher-unclear", "Another launcher's variables are incomplete",
       "The environment says that mpirun, srun or a relative started this process, but not which "
       "task of how many it is. Usually the variables are left over in a shell that a job "
       "started. Unset them, or add --standalone, which ignores them."},
      {"outer-launcher-missing", "There is no srun or mpirun to start the other nodes",
       "gpulaunch starts no process on another node itself. In a Slurm job it hands over to srun, "
       "and for --hosts, PBS and LSF to mpirun. Put that on PATH, or start gpulaunch on each node "
       "with --nnodes, --node-rank and --rendezvous."},
      {"mpi-needs-launcher", "An MPI program would not see the whole job",
       "A program that calls MPI_Init finds its peers through the mpirun of its own MPI, or "
       "through srun with a PMI plugin. Started otherwise, each process is a world of one and "
       "reports no error. Start one task for each rank: mpirun -n 4 gpulaunch ./app. If the "
       "program never uses MPI in this job, --skip-check mpi-needs-launcher starts it like any "
       "other."},
      {"rendezvous-open", "Anyone who reaches the rendezvous can join the job",
       "With --rendezvous, nodes prove to each other that they know GPULAUNCH_TOKEN. Without one, "
       "a stranger or another job on the same port can take a node's place. The port is open only "
       "until all have joined. Under srun and mpirun without --rendezvous, gpulaunch makes a "
       "secret itself."},
      {"rendezvous-unusable", "The first node cannot listen for the others",
       "The port of --rendezvous is taken or privileged, two nodes have --node-rank 0, or the "
       "outer launcher gives the job no name by which its nodes could find each other. Choose a "
       "free port above 1023, and give the same --rendezvous on every node."},
      {"rendezvous-unreachable", "A node did not reach the first one",
       "The first node never started, its address is barred by a firewall, or the nodes share "
       "neither the home nor the working folder, where it leaves its address. The evidence lists "
       "what was tried. GPULAUNCH_RENDEZVOUS_DIR names another folder; --rendezvous needs none."},
      {"rendezvous-refused", "The first node turned this one away",
       "Its GPULAUNCH_TOKEN or --nnodes differs from the first node's, or another node has the "
       "same "
       "--node-rank. It may also have reached another job on the same port. That job goes on."},
      {"version-mismatch", "The nodes run different versions of gpulaunch",
       "All agents of a job must be the same version. Usually PATH finds another installation on "
       "some node. Start gpulaunch by its full path, from a folder that the nodes share."},
      {"nodes-disagree", "The nodes were not started as one job",
       "The command, -n, --no-gpu, --verify, --max-restarts and whether the machine is simulated "
       "must be the same on every node, and no two may take one GPU. --nproc-per-node and "
       "--gpu-ids may differ."},
      {"node-missing", "A node never joined",
       "Not every agent reached the first within --join-timeout, so nothing was started. The "
       "finding names those that are missing, and any caller that was turned away. A missing "
       "node's own log usually has the cause."},
      {"node-lost", "A node has gone during the job",
       "Its gpulaunch was killed, which shows at once, or the node stopped answering for "
       "--link-timeout. Every other node has ended its ranks, and a node that is cut off ends its "
       "own. --max-restarts does not cover this, since the job lacks a node."},
      {"node-stuck", "A node's gpulaunch does not go on",
       "Its connection is up, but it did not finish a step in time. It has been stopped with a "
       "signal, or waits in the kernel for a GPU or a file server. The job is ended on the "
       "others."},
      {"node-interrupted", "One node's gpulaunch got a signal",
       "A signal that ends gpulaunch on one node ends the job on all. The ranks of the others get "
       "SIGTERM and the usual time to save a checkpoint. In Kubernetes this is an evicted pod."},
  });
  return {"Several nodes", entries};
}

}  // namespace gpulaunch
