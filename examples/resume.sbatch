#!/bin/bash
# Three nodes train and one waits:  sbatch resume.sbatch python resume.py checkpoint.pt
#SBATCH --nodes=4
#SBATCH --gpus-per-node=4
#SBATCH --time=12:00:00
#SBATCH --no-kill
#SBATCH --signal=B:USR1@300

# With exec, the signal that Slurm sends this script reaches gpulaunch, which passes it to the ranks.
exec gpulaunch --spare-nodes 1 --max-restarts 5 --restart-on machine,hang --stall-timeout 10m \
  --progress "saved step" --report "report-$SLURM_JOB_ID.json" -- "$@"
