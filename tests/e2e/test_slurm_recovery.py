"""Jobs that outlive a node under a real Slurm and Open MPI."""

import json
import os

import pytest
from cluster import NODES, gpu_uuid, machine_file, running_cluster, shell  # noqa: F401
from conftest import ROOT
from namespaces import wait_until
from test_frameworks import ON_CPUS, PROGRAMS, PYTHON, need

RANK = """#!/bin/sh
trap 'touch warned.$RANK' USR1
echo $(hostname) $WORLD_SIZE > draft.$RANK; mv draft.$RANK at.$TORCHELASTIC_RESTART_COUNT.$RANK
until [ -e end.$TORCHELASTIC_RESTART_COUNT ]; do sleep 0.1; done
"""
OPTIONS = "--nproc-per-node 1 --link-timeout 4 --report r.json"
IN_SLURM = "salloc --no-kill -N3 -w node[1-3] --gres=gpu:2 gpulaunch"
LAUNCHES = {
    "srun": IN_SLURM,
    "mpirun": "gpulaunch --hosts node1,node2,node3",
    "tasks": "srun --no-kill --kill-on-bad-exit=0 -N3 -w node[1-3] --gres=gpu:2 gpulaunch",
}


def places(shell, attempt, ranks):
    """Once the attempt's ranks are up, the words that each has left."""
    paths = [shell.folder / f"at.{attempt}.{rank}" for rank in range(ranks)]
    wait_until(lambda: all(p.exists() and p.read_text() for p in paths), f"attempt {attempt}")
    return [path.read_text().split() for path in paths]


def hosts(shell, attempt, ranks):
    return [words[0] for words in places(shell, attempt, ranks)]


def kill_tasks(shell, node):
    """All of the job's processes there."""
    pids = [pid for name, pid, _, _ in shell.cluster.leftovers() if name == node]
    shell.cluster.nodes[node].sh("kill -KILL " + " ".join(map(str, pids)), check=False)


def report(shell):
    return json.loads((shell.folder / "r.json").read_text())


def begin(shell, line, env=None):
    """From a node that is none of the job's, as from a login node."""
    shell.write("rank", RANK, True)
    return shell.begin(line, on="node4", env=env)


@pytest.mark.parametrize("launch", ["srun", "mpirun"])
@pytest.mark.parametrize("fault, victim", [("kill", "node1"), ("kill", "node2"), ("cut", "node1")])
def test_another_step_starts_without_the_lost_node(shell, launch, fault, victim):
    job = begin(shell, f"{LAUNCHES[launch]} --spare-nodes 1 {OPTIONS} ./rank")
    before = hosts(shell, 0, 2)
    assert before == ["node1", "node2"]
    if fault == "kill":
        kill_tasks(shell, victim)
    else:
        shell.cluster.head.cut(shell.cluster.nodes[victim])
    assert hosts(shell, 1, 2) == ["node3" if host == victim else host for host in before]
    assert not [
        row
        for row in shell.cluster.leftovers()
        if row[0] == victim and "./rank" in row[3].split()[:2]
    ]
    shell.write("end.1", "")
    said = shell.finish(job).stderr
    assert (f"--exclude={victim}" in said) == (launch == "srun")
    found = report(shell)
    assert [attempt["cause"] for attempt in found["attempts"]] == ["node-lost", None]
    assert found["bad_hosts"] == [victim] and found["status"] == 0


def test_mpirun_on_a_later_host_of_the_list_blames_the_right_one(shell):
    shell.write("rank", RANK, True)
    job = shell.begin(f"{LAUNCHES['mpirun']} --spare-nodes 1 {OPTIONS} ./rank", on="node3")
    assert hosts(shell, 0, 2) == ["node1", "node2"]
    kill_tasks(shell, "node1")
    assert hosts(shell, 1, 2) == ["node3", "node2"]
    shell.write("end.1", "")
    shell.finish(job)
    assert report(shell)["bad_hosts"] == ["node1"]


def test_a_node_that_only_the_others_cannot_reach_is_replaced(shell):
    job = begin(shell, f"{IN_SLURM} --spare-nodes 1 {OPTIONS} ./rank")
    hosts(shell, 0, 2)
    shell.cluster.nodes["node2"].sh("ip route add blackhole 10.77.0.1")
    try:
        assert hosts(shell, 1, 2) == ["node1", "node3"]
    finally:
        shell.cluster.nodes["node2"].sh("ip route del blackhole 10.77.0.1")
    shell.write("end.1", "")
    shell.finish(job)
    assert report(shell)["bad_hosts"] == ["node2"]


def test_a_node_that_spoils_only_the_whole_jobs_all_reduce_is_replaced(shell):
    fault = {"call": "ncclAllReduce", "wrong_data": True, "min_ranks": 3}
    shell.cluster.describe("node2", faults=[fault])
    shell.write("end.0", "")
    shell.finish(begin(shell, f"{IN_SLURM} --spare-nodes 1 --report r.json ./rank"))
    assert hosts(shell, 0, 4)[::2] == ["node1", "node3"] and report(shell)["bad_hosts"] == ["node2"]


def test_a_time_limit_during_recovery_blames_no_healthy_node(shell):
    job = begin(shell, f"{IN_SLURM} --spare-nodes 1 --timeout 3 {OPTIONS} ./rank")
    hosts(shell, 0, 2)
    shell.cluster.head.cut(shell.cluster.nodes["node2"])
    shell.finish(job, status=124)
    assert report(shell)["bad_hosts"] == ["node2"]


def test_plan_leaves_the_spares_out(shell):
    line = f"{IN_SLURM} plan --json --spare-nodes 1"
    ranks = json.loads(shell.finish(begin(shell, line)).stdout)["ranks"]
    assert [rank["host"] for rank in ranks] == ["node1", "node1", "node2", "node2"]


def test_tasks_that_the_user_has_started_go_on_in_their_step(shell):
    job = begin(shell, f"{LAUNCHES['tasks']} --nnodes 2:3 {OPTIONS} ./rank")
    assert hosts(shell, 0, 3) == ["node1", "node2", "node3"]
    (agent,) = [
        row[1]
        for row in shell.cluster.leftovers()
        if row[0] == "node2" and row[3].split()[0].endswith("gpulaunch")
    ][1:2]
    shell.cluster.nodes["node2"].sh(f"kill -KILL {agent}")
    assert places(shell, 1, 2) == [["node1", "2"], ["node3", "2"]]
    shell.write("end.1", "")
    shell.finish(job, status=125)  # srun's, for the task that was killed.
    assert report(shell)["status"] == 0


def test_a_first_node_that_is_bad_is_left_out_at_the_start(shell):
    shell.cluster.describe("node1", faults=[{"call": "cuDevicePrimaryCtxRetain", "error": 214}])
    shell.write("rank", RANK, True)
    shell.write("end.0", "")
    shell.sbatch("-N3 -w node[1-3] --gres=gpu:2", f"gpulaunch --spare-nodes 1 {OPTIONS} ./rank")
    assert hosts(shell, 0, 2) == ["node3", "node2"] and report(shell)["bad_hosts"] == ["node1"]


def test_with_no_spare_left_the_job_says_what_is_missing(shell):
    job = begin(shell, f"{IN_SLURM} --spare-nodes 1 {OPTIONS} ./rank")
    for attempt, victim in enumerate(["node2", "node1"]):
        hosts(shell, attempt, 2)
        kill_tasks(shell, victim)
    assert "error[too-few-nodes]" in shell.finish(job, status=125).stderr
    assert report(shell)["bad_hosts"] == ["node2", "node1"]


@pytest.mark.parametrize("name, status", [("TERM", 143), ("KILL", 137)])
def test_a_step_that_is_cancelled_is_not_started_again(shell, name, status):
    job = begin(shell, f"{IN_SLURM} --nnodes 1:3 --max-restarts 3 {OPTIONS} ./rank")
    hosts(shell, 0, 3)
    shell.run(f"scancel --signal={name} $(squeue -ho %i).0")
    shell.finish(job, status=status)
    assert not list(shell.folder.glob("at.1.*")) and report(shell)["bad_hosts"] == []
    assert [attempt["ending"] for attempt in report(shell)["attempts"]] == ["interrupted"]


def test_the_example_script_passes_the_time_limits_warning_on(shell):
    shell.write("rank", RANK, True)
    shell.run(f"sbatch --gpus-per-node=1 {ROOT}/examples/resume.sbatch ./rank")
    assert hosts(shell, 0, 3) == list(NODES[:3])
    shell.run("scancel --batch --signal=USR1 $(squeue -ho %i)")
    wait_until(lambda: len(list(shell.folder.glob("warned.*"))) == 3, "every rank is warned")
    shell.write("end.0", "")
    wait_until(lambda: not shell.run("squeue -h").stdout, "the job ends")
    (written,) = shell.folder.glob("report-*.json")
    assert json.loads(written.read_text())["status"] == 0


@pytest.mark.parametrize("launch", ["srun", "mpirun"])
def test_exclude_leaves_hosts_out_of_a_plain_job(shell, launch):
    done = shell.finish(begin(shell, f"{LAUNCHES[launch]} --exclude node[1,9] -n 2 hostname"))
    assert sorted(done.stdout.split()) == ["node2", "node3"]


def test_pytorch_trains_through_every_fault_to_the_weights_of_an_undisturbed_run(gpulaunch, shell):
    need("torch")
    program = f"{os.path.abspath(PYTHON)} {PROGRAMS}/gated_resume.py"
    alone = gpulaunch("--no-gpu", "-n", 2, *program.split(), "a.pt", env=ON_CPUS).stdout
    options = "--spare-nodes 2 --max-restarts 4 --restart-on machine,hang --stall-timeout 3"
    line = f"salloc --no-kill -N4 --gres=gpu:2 gpulaunch {options} {OPTIONS} --watch-interval 200ms"
    env = {"GATES": "all all all one", "GLOO_SOCKET_IFNAME": "eth0"}
    job = shell.begin(f"{line} {program} b.pt", on="node4", env=env)

    assert hosts(shell, 0, 2) == ["node1", "node2"]
    kill_tasks(shell, "node1")
    assert hosts(shell, 1, 2) == ["node3", "node2"]
    shell.cluster.head.cut(shell.cluster.nodes["node2"])
    assert hosts(shell, 2, 2) == ["node3", "node4"]
    cards = machine_file("node3")["gpus"]
    cards[0]["lost"] = "GPU is lost"
    shell.cluster.nodes["node3"].path("/run/machine.json").write_text(
        json.dumps({**machine_file("node3"), "gpus": cards})
    )
    out = shell.finish(job).stdout
    assert out.splitlines()[-1] == alone.splitlines()[-1] and "resumed at step 40" in out
    found = report(shell)
    causes = [attempt["cause"] for attempt in found["attempts"]]
    assert causes == ["node-lost", "node-lost", "gpu-lost", "stuck-rank", None]
    assert found["bad_hosts"] == ["node1", "node2"]
    assert [gpu["uuid"] for gpu in found["bad_gpus"]] == [gpu_uuid("node3", 0)]
