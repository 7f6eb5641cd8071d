#!/bin/bash
# A job on two nodes, with a preflight:  sbatch train.sbatch ./xgb_trainer [ARGS]
#SBATCH --nodes=2
#SBATCH --gpus-per-node=4
#SBATCH --time=01:00:00

# Both commands start themselves on every node of the allocation, with a rank for each GPU.
if ! gpulaunch check -- "$@"; then
  echo "The preflight failed. If its report ends in --exclude, submit again with that." >&2
  exit 1
fi

# The preflight has just proved the all-reduce, so the launch compares only the GPUs' identities.
exec gpulaunch --verify ids --log-dir "logs-$SLURM_JOB_ID" -- "$@"
