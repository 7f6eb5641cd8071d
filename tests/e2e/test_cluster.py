"""Every way to start a job on several nodes, under a real Slurm, sshd, Open MPI and MPICH."""

import json
import re
import shutil
import subprocess

import pytest
from cluster import gpu_uuid, running_cluster, shell  # noqa: F401
from conftest import example
from namespaces import SYSTEM_PATH, wait_until

TWO_NODES = "-N2 -w node1,node2"
OPEN_MPI = "mpirun.openmpi --oversubscribe --bind-to none --host node1:4,node2:4 -x PATH"
MPICH = "mpirun.mpich -hosts node1,node2 -ppn 4"
TASK_PER_RANK = f"srun {TWO_NODES} --ntasks-per-node=4 --gres=gpu:4"
TASK_PER_NODE = f"srun {TWO_NODES} --ntasks-per-node=1 --gres=gpu:4"
BY_HAND = "--nnodes 2 --node-rank {node} --rendezvous node1:29400"
TOKEN = {"GPULAUNCH_TOKEN": "the secret of this test"}

# What stands before gpulaunch, and its own options, for eight ranks on two nodes.
LINES = {
    "open-mpi": (f"{OPEN_MPI} -n 8", ""),
    "mpich": (f"{MPICH} -n 8", ""),
    "srun-task-per-rank": (TASK_PER_RANK, ""),
    "srun-gpus-per-task": (f"srun {TWO_NODES} --ntasks-per-node=4 --gpus-per-task=1", ""),
    "srun-cyclic": (f"{TASK_PER_RANK} -m cyclic", ""),
    "srun-task-per-node": (TASK_PER_NODE, "-n 8"),
    "sbatch": ("", "-n 8"),
    "hosts": ("", "--hosts node1,node2 -n 8"),
    "hostfile": ("", "--hostfile hosts -n 8"),
    "by-hand": ("", BY_HAND),
}
SHOW_RANK = """#!/bin/sh
echo "rank=$RANK $WORLD_SIZE $(hostname) $CUDA_VISIBLE_DEVICES $MASTER_ADDR:$MASTER_PORT"
"""
# Each rank leaves a file and waits. The one that the test names then fails.
WAIT = """#!/bin/sh
touch "up.$RANK"
while [ ! -e "fail.$RANK" ]; do sleep 0.1; done
echo "rank $RANK gives up" >&2
exit 3
"""
# It sends nothing. Under Slurm's PMIx, a message that reaches an Open MPI 4 rank which is still in
# MPI_Init now and then crashes its TCP transport.
MPI_PROGRAM = r"""
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
int main(int argc, char** argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  printf("mpi %d/%d as %s on %s\n", rank, size, getenv("RANK"), getenv("CUDA_VISIBLE_DEVICES"));
  return MPI_Finalize();
}
"""


def require(tool):
    if not shutil.which(tool, path=SYSTEM_PATH):
        pytest.skip(f"needs {tool}")


def begin(shell, way, command, rest):
    """Starts one of LINES other than sbatch: a process for each command that a user would type."""
    outer, options = LINES[way]
    if way.startswith("host"):
        require("mpirun.openmpi")
        shell.write("hosts", "# two nodes\nnode1\nnode2\n")
    if outer:
        require(outer.split()[0])
    line = f"{outer} gpulaunch {command} {options} {rest}"
    if way != "by-hand":
        return [shell.begin(line)]
    return [shell.begin(line.format(node=node), f"node{node + 1}", TOKEN) for node in (0, 1)]


def finish(shell, processes, status=0):
    results = [shell.finish(process, None) for process in processes]
    out, err = ("".join(getattr(one, name) for one in results) for name in ("stdout", "stderr"))
    statuses = {result.returncode for result in results}
    assert 124 not in statuses, f"it never ended\n{out}\n{err}"
    assert (
        statuses == {status} if status is not None else 0 not in statuses
    ), f"{statuses}\n{out}\n{err}"
    return subprocess.CompletedProcess([], status, out, err)


def launch(shell, way, command, rest, status=0):
    if way != "sbatch":
        return finish(shell, begin(shell, way, command, rest), status)
    line = f"gpulaunch {command} {LINES[way][1]} {rest}"
    return shell.sbatch(f"{TWO_NODES} --gres=gpu:4", line, status)


def shown_ranks(output):
    """(rank, world size, host, mask, master) for each line of SHOW_RANK, by rank."""
    rows = re.findall(r"rank=(\d+) (\d+) (\S+) (\S+) (\S+)", output)
    return sorted((int(rank), int(size), *rest) for rank, size, *rest in rows)


def start_waiting(shell, way, options=""):
    shell.write("wait", WAIT, True)
    processes = begin(shell, way, "run", f"{options} ./wait")

    def all_up():
        for process in processes:
            assert process.poll() is None, process.communicate()
        return len(list(shell.folder.glob("up.*"))) == 8

    wait_until(all_up, "every rank is up")
    return processes


def assert_nothing_is_left(shell):
    wait_until(lambda: not shell.cluster.leftovers(), "every process of the job ends")


@pytest.fixture
def show(shell):
    return shell.write("show", SHOW_RANK, True)


@pytest.mark.parametrize("way", LINES)
def test_eight_ranks_get_eight_gpus_and_one_master(shell, show, way):
    result = launch(shell, way, "run", show)
    ranks, sizes, hosts, masks, masters = zip(*shown_ranks(result.stdout))
    assert ranks == tuple(range(8)) and set(sizes) == {8}
    expected = {(node, gpu_uuid(node, index)) for node in ("node1", "node2") for index in range(4)}
    assert set(zip(hosts, masks)) == expected
    assert len(set(masters)) == 1 and masters[0].split(":")[0] in ("node1", "10.77.0.1")
    assert len(re.findall(r"verified.* 8 ", result.stderr)) == 1, result.stderr
    assert_nothing_is_left(shell)


@pytest.mark.parametrize("way", LINES)
def test_check_gives_one_report_for_the_whole_job(shell, way):
    report = json.loads(launch(shell, way, "check", "--json").stdout)
    assert report["simulated"] and report["verdict"] == "pass", report["findings"]
    assert gpu_uuid("node2", 3) in json.dumps(report)


@pytest.mark.parametrize("way", LINES)
def test_bench_sweeps_once_over_the_whole_job(shell, way):
    out = launch(shell, way, "bench", "-b 1K -e 2K --iters 1 --warmup 1").stdout
    assert out.count("busbw") in (1, 2) and "node2" in out, out


@pytest.mark.parametrize("way", ["open-mpi", "srun-cyclic", "sbatch", "by-hand"])
def test_the_runtime_library_spans_the_nodes(shell, way):
    assert launch(shell, way, "run", example("allreduce")).stdout.count("sum to 36") == 8


@pytest.mark.parametrize("way", ["mpich", "sbatch"])
def test_xgb_trainer_trains_one_model_on_both_nodes(shell, way):
    out = launch(shell, way, "run", f"{example('xgb_trainer')} --rounds 2 nthread=1").stdout
    assert re.search(r"\b8 (ranks|workers)", out), out
    assert json.loads((shell.folder / "xgb_model.json").read_text())["learner"]


@pytest.mark.parametrize(
    "family, line",
    [
        ("openmpi", f"{OPEN_MPI} -n 8 gpulaunch"),
        ("openmpi", f"{TASK_PER_RANK} --mpi=pmix gpulaunch"),
        ("openmpi", "gpulaunch --hosts node1,node2 -n 8"),
        ("mpich", f"{MPICH} -n 8 gpulaunch"),
        ("mpich", f"{TASK_PER_RANK} --mpi=pmi2 gpulaunch"),
    ],
)
def test_an_mpi_program_sees_the_whole_world(shell, family, line):
    require(f"mpicc.{family}")
    source = shell.write("app.c", MPI_PROGRAM)
    subprocess.run([f"mpicc.{family}", source, "-o", shell.folder / "app"], check=True)
    # MPICH keeps its default: over UCX's TCP, 4.0 hangs in MPI_Finalize when one rank is late.
    over_tcp = {"OMPI_MCA_btl": "self,tcp", "OMPI_MCA_mpi_yield_when_idle": 1}
    rows = re.findall(r"mpi (\d)/8 as \1 on (\S+)", shell.run(f"{line} ./app", env=over_tcp).stdout)
    assert len(dict(rows)) == 8 and len(set(dict(rows).values())) == 8


def test_a_nodes_only_task_runs_a_rank_for_each_granted_gpu(shell, show):
    out = shell.run(f"srun {TWO_NODES} --ntasks-per-node=1 --gres=gpu:3 gpulaunch {show}").stdout
    assert [row[2] for row in shown_ranks(out)] == ["node1"] * 3 + ["node2"] * 3


def test_nodes_may_differ_in_their_number_of_gpus(shell, show):
    shell.cluster.describe("node2", gpus=2)
    hosts = [row[2] for row in shown_ranks(launch(shell, "by-hand", "run", show).stdout)]
    assert hosts == ["node1"] * 4 + ["node2"] * 2


def test_a_batch_script_on_one_node_is_not_a_task(shell, show):
    out = shell.sbatch("-N1 --ntasks=2 --gres=gpu:4", f"gpulaunch -n 4 {show}").stdout
    assert [row[:2] for row in shown_ranks(out)] == [(rank, 4) for rank in range(4)]


def test_more_tasks_than_gpus_on_a_node_are_refused(shell, show):
    result = shell.run(f"srun {TWO_NODES} --ntasks-per-node=3 --gres=gpu:2 gpulaunch {show}", 125)
    assert result.stdout == "" and "error[" in result.stderr and "--" in result.stderr


def test_two_tasks_bound_to_one_gpu_are_refused_by_name(shell, show):
    line = f"srun {TWO_NODES} --ntasks-per-node=2 --gres=gpu:2 --gpu-bind=map_gpu:0,0"
    result = shell.run(f"{line} gpulaunch {show}", 125)
    assert result.stdout == ""
    assert "node1" in result.stderr and gpu_uuid("node1", 0) in result.stderr


def test_two_jobs_at_once_in_one_folder_never_mix(shell, show):
    line = f"srun {TWO_NODES} --ntasks-per-node=2 --gres=gpu:2 --mem=100 gpulaunch {show}"
    jobs = [shown_ranks(shell.finish(job).stdout) for job in [shell.begin(line), shell.begin(line)]]
    for rows in jobs:
        assert [row[:2] for row in rows] == [(rank, 4) for rank in range(4)]
        assert len({row[4] for row in rows}) == 1


def test_the_hand_over_passes_on_what_it_should_and_no_more(shell):
    env = {"NCCL_ALGO": "Ring", "WANTED": "a b", "PRIVATE": "kept"}
    shell.write("show", '#!/bin/sh\necho "$(hostname):$NCCL_ALGO:$WANTED:$GIVEN:$PRIVATE."\n', True)
    line = "gpulaunch --hosts node1,node2 -n 2 -x WANTED -x GIVEN=c ./show"
    assert "node2:Ring:a b:c:." in shell.run(line, env=env).stdout


@pytest.mark.parametrize("way", ["open-mpi", "mpich", "srun-task-per-rank", "hosts", "by-hand"])
def test_a_failure_on_the_second_node_ends_the_job_with_one_summary(shell, way):
    processes = start_waiting(shell, way)
    shell.write("fail.6", "")
    status = 3 if way in ("hosts", "by-hand") else None
    first = finish(shell, processes[:1], status)
    summaries = re.findall(r"error\[.*rank 6.*", first.stderr)
    assert len(summaries) == 1 and "node2" in first.stderr, first.stderr
    finish(shell, processes[1:], status) if processes[1:] else None
    assert_nothing_is_left(shell)


@pytest.mark.parametrize("way", ["srun-task-per-node", "by-hand"])
def test_every_node_restarts_after_a_failure_on_one(shell, way):
    script = '#!/bin/sh\n[ "$TORCHELASTIC_RESTART_COUNT$RANK" != 06 ] || exit 3\n'
    shell.write("flaky", script + 'echo "attempt $TORCHELASTIC_RESTART_COUNT"\n', True)
    assert launch(shell, way, "run", "--max-restarts 1 ./flaky").stdout.count("attempt 1") == 8


@pytest.mark.parametrize("node", ["node1", "node2"])
@pytest.mark.parametrize("way", ["srun-task-per-node", "by-hand"])
def test_a_killed_agent_ends_the_job_and_its_node_is_named(shell, way, node):
    processes = start_waiting(shell, way)
    machine = shell.cluster.nodes[node]
    rows = machine.processes()
    ranks = {pid: parent for pid, parent, command in rows if command == "/bin/sh ./wait"}
    (agent,) = set(ranks.values()) - set(ranks)
    machine.sh(f"kill -KILL {agent}")
    assert re.search(rf"error\[.*{node}", finish(shell, processes, None).stderr)
    assert_nothing_is_left(shell)


def test_a_cut_link_ends_the_job_on_both_sides(shell):
    first, second = start_waiting(shell, "by-hand")
    shell.cluster.head.cut(shell.cluster.nodes["node2"])
    assert re.search(r"error\[.*node2", finish(shell, [first], None).stderr)
    assert re.search(r"error\[.*node1", finish(shell, [second], None).stderr)
    assert_nothing_is_left(shell)


def test_a_node_that_never_joins_is_named(shell, show):
    line = f"gpulaunch {BY_HAND.format(node=0)} --verify-timeout 2 {show}"
    result = shell.run(line, None, env=TOKEN)
    assert result.returncode in (124, 125) and result.stdout == ""
    assert re.search(r"error\[.*node (rank )?1\b", result.stderr), result.stderr


def test_the_node_with_another_nccl_is_named(shell):
    shell.cluster.describe("node3", nccl="2.19.3")
    report = json.loads(shell.run("srun -N4 --gres=gpu:1 gpulaunch check --json", None).stdout)
    odd = [json.dumps(one) for one in report["findings"] if "2.19.3" in json.dumps(one)]
    assert len(odd) == 1 and "node3" in odd[0], report["findings"]
    assert json.loads(odd[0])["id"] == "node-nccl-differs"
    assert "2 nodes agree: driver" in shell.run("srun -N2 --gres=gpu:1 gpulaunch check").stdout


def test_one_slow_node_among_four_is_given_for_exclusion(shell):
    shell.cluster.describe("node3", faults=[{"call": "ncclAllReduce", "bandwidth_gbs": 0.1}])
    result = shell.run("srun -N4 --gres=gpu:1 gpulaunch check --min-busbw 0.5", 1)
    assert re.findall(r"--exclude[= ](\S+)", result.stdout + result.stderr) == ["node3"]


def test_bridges_beside_the_real_interface_do_not_become_the_master_address(shell, show):
    nodes = [shell.cluster.nodes[name] for name in ("node1", "node2")]
    for node in nodes:
        node.sh("ip link add br-1a2b type veth peer name veth1", "ip link set veth1 up")
        node.sh("ip address add 10.66.0.1/24 dev br-1a2b", "ip link set br-1a2b up")
        # The rendezvous reads the real interfaces, and the checks those of the machine file.
        interfaces = [
            {"name": "br-1a2b", "running": True, "addresses": ["10.66.0.1/24"]},
            {"name": "eth0", "running": True, "addresses": [f"10.77.0.{node.name[-1]}/24"]},
        ]
        shell.cluster.describe(node.name, host={"interfaces": interfaces})
    try:
        result = launch(shell, "srun-task-per-node", "run", f"--verify ids {show}")
        checked = shell.run(f"{TASK_PER_NODE} gpulaunch check --verify ids", None)
    finally:
        for node in nodes:
            node.sh("ip link delete br-1a2b")
    assert shown_ranks(result.stdout)[7][4].split(":")[0] in ("node1", "10.77.0.1")
    assert "NCCL_SOCKET_IFNAME=" in checked.stdout and "eth0" in checked.stdout
