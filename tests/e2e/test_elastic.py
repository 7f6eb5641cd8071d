"""Spare nodes and ranges of nodes, with each node started by hand on this machine."""

import os
import signal

import pytest
from processes import agent_of, state
from test_agents import TOKEN, finish, node, port  # noqa: F401
from test_restarts import causes, errors, report

# A rank says where it is, and ends once the test has made the file end.ATTEMPT.
RANK = """echo $TORCHELASTIC_RESTART_COUNT $RANK/$WORLD_SIZE $$
until [ -e end.$TORCHELASTIC_RESTART_COUNT ]; do sleep 0.05; done"""
JOB = ["--report", "r.json", "--watch-interval", "50ms", "sh", "-c", RANK]
BAD_GPU = {"faults": [{"call": "cuDevicePrimaryCtxRetain", "error": 214}]}


def place(process):
    """Its next rank's attempt and place, as `1 0/2`."""
    return " ".join(process.stdout.readline().split()[:2])


def await_line(process, text):
    assert any(text in line for line in process.stderr)


@pytest.fixture
def three(node):
    def start(*options, nodes=3, machines={}):
        return [
            node(number, *options, *JOB, nodes=nodes, gpus=1, machine=machines.get(number))
            for number in range(3)
        ]

    return start


@pytest.mark.parametrize("victim", ["guard", "agent"])
def test_a_spare_takes_the_ranks_of_a_killed_node_and_the_others_keep_theirs(
    gpulaunch, node, victim
):
    counts = [1, 2, 1, 3]
    nodes = [node(n, "--spare-nodes", 1, *JOB, nodes=4, gpus=counts[n]) for n in range(4)]
    first = [sorted(place(nodes[n]) for _ in range(counts[n])) for n in range(3)]
    assert first == [["0 0/4"], ["0 1/4", "0 2/4"], ["0 3/4"]]
    gpulaunch.write("end.1", "")
    lost = nodes.pop(1)
    os.kill(lost.pid if victim == "guard" else agent_of(lost), signal.SIGKILL)
    out, _ = finish(*nodes)
    second = [sorted(line[:5] for line in text.splitlines()) for text in out]
    assert second == [["1 0/4"], ["1 3/4"], ["1 1/4", "1 2/4"]]
    found = report(gpulaunch)
    assert causes(gpulaunch) == ["node-lost", None] and found["status"] == 0
    assert found["bad_hosts"] == found["attempts"][0]["left_out"]["hosts"] == ["host1"]
    assert found["lost_s"] == found["attempts"][0]["lost_s"] > 0


@pytest.mark.parametrize("bad", [0, 1])
def test_a_node_that_is_bad_at_the_start_is_replaced_at_no_cost(gpulaunch, three, bad):
    gpulaunch.write("end.0", "")
    nodes = three("--spare-nodes", 1, "--max-restarts", 0, machines={bad: BAD_GPU})
    if bad != 0:
        finish(nodes.pop(bad), status=125)
    out, _ = finish(*nodes)
    assert sorted(line[:5] for line in "".join(out).splitlines()) == ["0 0/2", "0 1/2"]
    assert out[-1].startswith(f"0 {bad}/2")
    assert report(gpulaunch)["bad_hosts"] == [f"host{bad}"]


def test_a_node_with_no_gpu_to_replace_a_failed_one_is_left_out(gpulaunch, three):
    gpulaunch.write("end.1", "")
    xid = {"faults": [{"call": "nvmlEventSetWait", "gpu": 0, "xid": 79}]}
    nodes = three("--spare-nodes", 1, "--restart-on", "machine", machines={1: xid})
    finish(nodes.pop(1), status=125)
    out, _ = finish(*nodes)
    assert out[1].startswith("1 1/2")
    found = report(gpulaunch)
    assert found["bad_hosts"] == [gpu["host"] for gpu in found["bad_gpus"]] == ["host1"]


def test_a_bad_spare_is_found_before_it_is_needed(gpulaunch, three):
    first, second, spare = three("--spare-nodes", 1, machines={2: BAD_GPU})
    finish(spare, status=125)
    assert place(second) == "0 1/2"
    second.kill()
    finish(first, status=125)
    assert errors(gpulaunch)[-2:] == ["node-lost", "too-few-nodes"]
    assert sorted(report(gpulaunch)["bad_hosts"]) == ["host1", "host2"]


def test_a_lost_spare_disturbs_nobody(gpulaunch, three):
    *nodes, spare = three("--spare-nodes", 1)
    await_line(spare, "waits")
    spare.kill()
    await_line(nodes[0], "warning[node-lost]")
    gpulaunch.write("end.0", "")
    finish(*nodes)
    assert causes(gpulaunch) == [None]


@pytest.mark.parametrize(
    "words, status, attempts",
    [
        (["sh", "-c", "exit 3"], 3, 1),
        (["--max-restarts", 1, "sh", "-c", "exit 3"], 3, 2),
        (["--max-restarts", 1, "--restart-on", "machine", "sh", "-c", "exit 3"], 3, 1),
        (["--max-restarts", 9, "--progress", "saved", "sh", "-c", "exit 3"], 3, 3),
        (["--max-restarts", 1, "--timeout", "2s", "sleep", 600], 124, 1),
        (["./no-such-program"], 127, 0),
    ],
)
def test_a_programs_failure_costs_no_node(gpulaunch, node, words, status, attempts):
    options = ["--spare-nodes", 1, "--no-gpu", "--report", "r.json", *words]
    finish(*[node(number, *options, nodes=3) for number in range(3)], status=status)
    assert len(causes(gpulaunch)) == attempts and report(gpulaunch)["bad_hosts"] == []


def test_a_fault_of_every_node_leaves_none_out(gpulaunch, three):
    nodes = three("--spare-nodes", 1, "--nproc-per-node", 2)
    finish(*nodes, status=125)
    assert "too-few-gpus" in errors(gpulaunch) and report(gpulaunch)["bad_hosts"] == []


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_range_goes_on_with_fewer_and_takes_in_a_node_that_comes_back(
    gpulaunch, node, three, how
):
    nodes = three("--max-restarts", 1, nodes="2:3")
    assert [place(process) for process in nodes] == ["0 0/3", "0 1/3", "0 2/3"]
    lost = nodes.pop(1)
    lost.send_signal(how)
    assert [place(process) for process in nodes] == ["1 0/2", "1 1/2"]
    assert lost.wait() == (-how if how == signal.SIGKILL else 128 + how)
    nodes.append(node(1, "--max-restarts", 1, *JOB, nodes="2:3", gpus=1))
    assert [place(process) for process in nodes] == ["2 0/3", "2 1/3", "2 2/3"]
    gpulaunch.write("end.2", "")
    finish(*nodes)
    assert causes(gpulaunch)[1:] == ["node-joined", None]
    assert report(gpulaunch)["bad_hosts"] == (["host1"] if how == signal.SIGKILL else [])


def test_a_node_that_has_lost_a_gpu_does_not_come_back_smaller(gpulaunch, node):
    first, second = [node(number, *JOB, nodes="1:2") for number in (0, 1)]
    assert place(second).endswith("/4")
    second.kill()
    await_line(first, "restart")
    finish(node(1, *JOB, nodes="1:2", gpus=1), status=125)
    gpulaunch.write("end.1", "")
    finish(first)
    assert len(report(gpulaunch)["ranks"]) == 2


def test_below_its_range_a_job_waits_for_a_node(gpulaunch, node, three):
    first, *lost = three(nodes="2:3")
    assert place(first) == "0 0/3"
    for process in lost:
        process.kill()
    await_line(first, "waiting up to")
    back = node(2, *JOB, nodes="2:3", gpus=1)
    attempt, rank = place(back).split()
    assert rank == "1/2"
    gpulaunch.write(f"end.{attempt}", "")
    finish(first, back)


@pytest.mark.parametrize("victim", [0, 1])
def test_a_signal_ends_a_job_of_fixed_size(three, victim):
    nodes = three("--spare-nodes", 1, "--max-restarts", 3)
    assert place(nodes[victim]) == f"0 {victim}/2"
    nodes[victim].terminate()
    finish(*nodes, status=143)


def test_the_first_nodes_death_is_the_jobs(three):
    first, *others = three(nodes="1:3")
    assert [place(process) for process in others] == ["0 1/3", "0 2/3"]
    first.kill()
    _, err = finish(*others, status=125)
    assert all("error[node-lost]" in text and "cannot go on" in text for text in err)


def test_the_ranks_of_a_stopped_agent_are_gone_before_their_replacements_start(gpulaunch, three):
    first, second, spare = three("--spare-nodes", 1, "--link-timeout", 4)
    pid = int(second.stdout.readline().split()[2])
    os.kill(agent_of(second), signal.SIGSTOP)
    assert place(spare) == "1 1/2" and state(pid) in ("gone", "Z")
    gpulaunch.write("end.1", "")
    finish(first, spare)


def test_a_node_with_other_spares_is_refused(node):
    first = node(0, "--spare-nodes", 1, "true", nodes=3)
    _, (err,) = finish(node(1, "true", nodes=3), status=125)
    assert "error[nodes-disagree]" in err and first.poll() is None


@pytest.mark.parametrize(
    "words",
    [
        "--spare-nodes 1",
        "--spare-nodes 1 --standalone",
        "--nnodes 2:4",
        "--nnodes 3:2",
        "--nnodes 0:2",
        "--nnodes 2:20:30",
        "--nnodes 1:2 -n 2",
        "--nnodes 2 --spare-nodes 2 --node-rank 0 --rendezvous localhost",
        "--nnodes 2:3 --spare-nodes 2 --hosts a,b,c",
        "--spare-nodes 1 --hosts a:2,b:2",
        "--hosts a,b --exclude a,b",
        "--hosts a,b --exclude a --nnodes 2",
    ],
)
def test_counts_that_cannot_be_met_are_refused(gpulaunch, words):
    assert "error[usage]" in gpulaunch("--no-gpu", *words.split(), "true", status=2).stderr


def test_a_range_from_one_runs_on_a_workstation(gpulaunch):
    assert gpulaunch("--no-gpu", "--nnodes", "1:4", "printenv", "WORLD_SIZE").stdout == "1\n"


# The command lines of the elastic cases in PyTorch's test/distributed/launcher/test_run.py.
@pytest.mark.parametrize(
    "settings, agents, program, status",
    [
        ("'join_timeout=5,last_call_timeout=1,timeout=5'", 1, "touch rank.$RANK", 0),
        ("'join_timeout=5,last_call_timeout=1,timeout=5'", 1, "exit 1", 1),
        ("timeout=60", 2, "touch rank.$RANK", 0),
    ],
)
def test_torchruns_elastic_lines(gpulaunch, port, settings, agents, program, status):
    words = f"""--nnodes=1:2 --nproc-per-node=4 --rdzv-backend=c10d --rdzv-endpoint=localhost:{port}
        --rdzv_conf={settings} --rdzv-id=7 --monitor-interval=1 --max-restarts=0
        --start-method=spawn --no-python""".split()
    env = {"CUDA_VISIBLE_DEVICES": "", "GPULAUNCH_TOKEN": TOKEN}
    command = ["torchrun", *words, "sh", "-c", program]
    finish(*[gpulaunch.start(*command, env=env) for _ in range(agents)], status=status)
    ranks = sorted(int(path.suffix[1:]) for path in gpulaunch.folder.glob("rank.*"))
    assert ranks == ([] if status else list(range(4 * agents)))


def test_a_latecomer_beyond_the_range_waits_as_a_spare(gpulaunch, port):
    def start():
        words = ["--no-gpu", "--nnodes", "1:2", "--rendezvous", f"localhost:{port}", *JOB]
        return gpulaunch.start(*words, env={"GPULAUNCH_TOKEN": TOKEN})

    nodes = {place(process): process for process in [start(), start()]}
    late = start()
    await_line(late, "waits")
    nodes["0 1/2"].kill()
    assert place(late) == "1 1/2"
    gpulaunch.write("end.1", "")
    finish(nodes["0 0/2"], late)
    assert causes(gpulaunch) == ["node-lost", None]
