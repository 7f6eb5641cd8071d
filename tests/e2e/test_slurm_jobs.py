"""The ways in which people ask Slurm for a job, and what gpulaunch makes of each."""

import re
import subprocess

import pytest
from cluster import running_cluster, shell  # noqa: F401
from test_cluster import MPI_PROGRAM, TWO_NODES, require, show, shown_ranks  # noqa: F401


@pytest.mark.parametrize(
    "asked, options, hosts",
    [
        (f"{TWO_NODES} --ntasks-per-node=2 --gpus-per-task=1", "", "1122"),
        (f"{TWO_NODES} --ntasks-per-node=1 --gpus-per-task=2", "", "1122"),
        (f"{TWO_NODES} -n6 --gpus-per-task=1", "", "111122"),
        (f"{TWO_NODES} --ntasks-per-node=2 --gpus-per-node=2 --gpu-bind=single:1 -c4", "", "1122"),
        (f"{TWO_NODES} --gpus=6", "", "111122"),
        (f"{TWO_NODES} --gpus=8 --ntasks-per-gpu=1", "", "11112222"),
        (f"{TWO_NODES} -n8 --ntasks-per-gpu=2", "", "1112"),
        (f"{TWO_NODES} --gres=gpu:2 --ntasks-per-gpu=2", "", "1122"),
        ("-N3 -w node[1-3] --ntasks-per-node=2 --gpus-per-task=1", "-N 2", "1122"),
        ("-N3 -w node[1-3] --gpus=12", "-N 2", "11112222"),
    ],
)
def test_the_hand_over_gets_every_gpu_of_its_nodes(shell, show, asked, options, hosts):
    rows = shown_ranks(shell.sbatch(asked, f"gpulaunch --verify ids {options} {show}").stdout)
    assert "".join(row[2][-1] for row in rows) == hosts
    assert len({row[3] for row in rows}) == len(hosts)


@pytest.mark.parametrize("family", ["openmpi", "mpich"])
@pytest.mark.parametrize("asked", ["--ntasks-per-node=2 --gpus-per-task=1", "--gpus=8"])
def test_an_mpi_program_gets_the_gpus_however_they_were_asked_for(shell, family, asked):
    require(f"mpicc.{family}")
    source = shell.write("app.c", MPI_PROGRAM)
    subprocess.run([f"mpicc.{family}", source, "-o", shell.folder / "app"], check=True)
    line = "OMPI_MCA_btl=self,tcp OMPI_MCA_mpi_yield_when_idle=1 timeout 100 gpulaunch ./app"
    out = shell.sbatch(f"{TWO_NODES} {asked}", line).stdout
    ranks = 8 if asked == "--gpus=8" else 4
    assert len(set(re.findall(rf"mpi \d/{ranks} as \d on (GPU-\S+)", out))) == ranks


def test_the_ranks_get_back_what_was_hidden_from_srun(shell):
    asked = f"{TWO_NODES} --ntasks-per-node=2 --gpus-per-task=1 -c4"
    lines = shell.sbatch(asked, "gpulaunch --verify none env").stdout.splitlines()
    assert lines.count("SLURM_CPUS_PER_TASK=4") == lines.count("SLURM_GPUS_PER_TASK=1") == 4
    assert not [line for line in lines if "HELD_BACK" in line]


def test_a_fix_counts_ranks_by_the_node_where_the_job_has_several(shell, show):
    err = shell.sbatch(f"{TWO_NODES} --gres=gpu:2", f"gpulaunch -n 6 {show}", 125).stderr
    assert "fix: in place of -n, --nproc-per-node 2," in err


@pytest.mark.parametrize("words", ["-N 3", "-N 1", "torchrun --nnodes 3 --no-python"])
def test_a_number_of_nodes_that_srun_has_not_started_is_refused(shell, show, words):
    done = shell.run(f"srun {TWO_NODES} --gres=gpu:2 gpulaunch {words} {show}", 2)
    assert done.stdout == "" and done.stderr.count("srun has started tasks on 2 nodes") == 1


@pytest.mark.parametrize("inner", ["srun --overlap", "srun --overlap ./wrap", ""])
def test_a_job_starts_from_the_shell_of_srun_pty(shell, show, inner):
    require("script")
    shell.write("wrap", '#!/bin/sh\n"$@"\nexit $?\n', True)
    shell.write("typed", f"#!/bin/sh\n{inner} gpulaunch {show} > out 2> err\nexit $?\n", True)
    # One task is the shell, as where salloc opens it on the first node.
    outer = f"salloc {TWO_NODES} --ntasks-per-node=2 --gres=gpu:2"
    outer += " srun -N1 -n1 --preserve-env --pty ./typed"
    shell.run(f"script -qec '{outer}' /dev/null", None)
    out, err = ((shell.folder / name).read_text() for name in ("out", "err"))
    assert [row[:2] for row in shown_ranks(out)] == [(rank, 4) for rank in range(4)], err
    assert err.count("handing over") == (0 if inner else 1)
