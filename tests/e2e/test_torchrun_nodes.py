"""`gpulaunch torchrun` on several nodes: over loopback, and on the test cluster."""

import os
import re

import pytest
from cluster import running_cluster, shell  # noqa: F401
from test_agents import TOKEN, finish, port  # noqa: F401
from test_frameworks import ON_CPUS, PROGRAMS, PYTHON, need, torchrun

SHOW = "echo $RANK/$WORLD_SIZE $GROUP_RANK $LOCAL_RANK $MASTER_ADDR:$MASTER_PORT"
ON_TWO = "-N2 -w node1,node2 --gres=gpu:2"


@pytest.fixture
def node(gpulaunch):
    def start(words, env=None):
        env = {"CUDA_VISIBLE_DEVICES": "", "GPULAUNCH_TOKEN": TOKEN, **(env or {})}
        return gpulaunch.start("torchrun", *words.split(), "--no-python", "sh", "-c", SHOW, env=env)

    return start


def rows(outputs):
    return sorted(line.split() for line in "".join(outputs).splitlines())


@pytest.mark.parametrize(
    "place", ["--master_addr localhost --master_port {}", "--rdzv-endpoint=localhost:{}"]
)
def test_static_nodes_keep_their_numbers_and_the_store_its_address(node, port, place):
    words = "--nnodes 2 " + place.format(port)
    out, _ = finish(node(f"{words} --node_rank 1"), node(f"{words} --nproc_per_node 2"))
    master = f"localhost:{port}"
    assert rows(out) == [
        ["0/3", "0", "0", master],
        ["1/3", "0", "1", master],
        ["2/3", "1", "0", master],
    ]


def test_pods_are_described_by_pet_variables_alone(node, port):
    env = {"PET_NNODES": 2, "PET_MASTER_ADDR": "127.0.0.1", "PET_MASTER_PORT": port}
    out, _ = finish(*[node("", {**env, "PET_NODE_RANK": number}) for number in (0, 1)])
    assert [text.split()[0] for text in out] == ["0/2", "1/2"]


@pytest.mark.parametrize("extra", ["", "--node-rank 0", "--rdzv-conf join_timeout=90,timeout=60"])
def test_c10d_numbers_nodes_that_have_the_same_command_line(node, port, extra):
    words = f"--nnodes 3 --rdzv-backend c10d --rdzv-endpoint localhost:{port} --rdzv-id 7 {extra}"
    out, _ = finish(*[node(words) for _ in range(3)])
    assert [row[:2] for row in rows(out)] == [["0/3", "0"], ["1/3", "1"], ["2/3", "2"]]
    assert len({row[3] for row in rows(out)}) == 1


def test_a_node_of_another_rdzv_id_is_told_so_and_the_job_goes_on(node, port):
    words = f"--nnodes 2 --rdzv-backend c10d --rdzv-endpoint localhost:{port}"
    first = node(f"{words} --rdzv-id a --rdzv-conf is_host=1")
    assert "waiting for node 1" in first.stderr.readline()
    _, (err,) = finish(node(f"{words} --rdzv-id b --rdzv-conf is_host=0,timeout=1"), status=125)
    assert "a job with another --rdzv-id listens there" in err
    out, _ = finish(first, node(f"{words} --rdzv-id a"))
    assert [text.split()[0] for text in out] == ["0/2", "1/2"]


@pytest.mark.parametrize(
    "line",
    [
        "srun gpulaunch torchrun --rdzv-backend c10d --rdzv-endpoint node2:29500",
        "srun gpulaunch torchrun --master-addr node1",
        "srun gpulaunch torchrun",
        "gpulaunch torchrun",
        "gpulaunch torchrun --hosts node1,node2",
    ],
)
@pytest.mark.parametrize("count", ["2", "gpu"])
def test_a_batch_script_makes_one_verified_job(shell, line, count):
    if "--hosts" in line and count == "gpu":
        count = "2 --gpu-ids 0,1"
    shell.write("show", f"#!/bin/sh\n{SHOW}\n", True)
    done = shell.sbatch(ON_TWO, f"{line} --nnodes 2 --nproc-per-node {count} --no-python ./show")
    found = [" ".join(row[:3]) for row in rows(done.stdout)]
    assert found == ["0/4 0 0", "1/4 0 1", "2/4 1 0", "3/4 1 1"]
    assert len(re.findall("4 distinct GPUs on 2 nodes", done.stderr)) == 1
    assert done.stderr.count("rank 3 ") == 1 and done.stderr.count("warning[") <= 1


@pytest.mark.parametrize(
    "place", ["--master-addr node1 --node-rank {}", "--rdzv-backend c10d --rdzv-endpoint node2"]
)
def test_ddp_on_two_nodes_gives_torchruns_loss_after_a_restart(gpulaunch, shell, place):
    need("torch")
    script = [PROGRAMS / "ddp.py", "gloo"]
    alone = torchrun(gpulaunch, "--standalone", "--nproc-per-node=2", *script).stdout
    line = f"gpulaunch torchrun --nnodes 2 --max-restarts 1 {place} {script[0]} gloo checkpoint 6"
    env = {**ON_CPUS, "PYTHON_EXEC": os.path.abspath(PYTHON), "GLOO_SOCKET_IFNAME": None}
    nodes = [shell.begin(line.format(number), f"node{number + 1}", env) for number in (0, 1)]
    out = "".join(shell.finish(process).stdout for process in nodes)
    assert alone.splitlines()[-1].replace("step 0", "step 6") in out
