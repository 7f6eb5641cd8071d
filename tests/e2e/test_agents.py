"""Several agents on this machine: the rendezvous over loopback, and tasks of mpirun."""

import hashlib
import hmac
import json
import re
import shutil
import signal
import socket
import struct
import subprocess

import pytest
from conftest import DEADLINE, example

TOKEN = "the secret of this test"
SHOW = ["sh", "-c", "echo $RANK/$WORLD_SIZE $GROUP_RANK $CUDA_VISIBLE_DEVICES $GPULAUNCH_TOKEN"]
STAY = ["sh", "-c", "echo up; exec sleep 600"]
QUICK = ["--simulate", "pcie-4", "--verify", "none"]


@pytest.fixture
def port():
    # Held, so that the kernel lends it to nobody else. gpulaunch can still listen on it.
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@pytest.fixture
def node(gpulaunch, port):
    """Starts one node of a job by hand, on a simulated machine of its own."""

    def start(number, *args, nodes=2, gpus=2, token=TOKEN, host="127.0.0.1", machine=None):
        card = {"name": "NVIDIA A100", "compute_capability": "8.0", "memory_mib": 40960}
        described = {
            "format": 1,
            "hostname": f"host{number}",
            "driver": "580.178.04",
            "cuda": "13.0",
        }
        described |= {"gpus": [card] * gpus, **(machine or {})}
        # Leases are per machine file, so one machine has one name.
        file = gpulaunch.folder / f"{hashlib.md5(repr(described).encode()).hexdigest()}.json"
        if not file.exists():
            gpulaunch.write(file.name, described)
        options = ["--nnodes", nodes, "--node-rank", number, "--rendezvous", f"{host}:{port}"]
        return gpulaunch.start(*options, "--simulate", file, *args, env={"GPULAUNCH_TOKEN": token})

    return start


def finish(*processes, status=0):
    """The stdout and the stderr of each."""
    streams = [process.communicate(timeout=DEADLINE) for process in processes]
    assert [process.returncode for process in processes] == [status] * len(processes), streams
    return zip(*streams)


def pack(*fields):
    encoded = [str(field).encode() for field in fields]
    return b"".join(struct.pack("<I", len(field)) + field for field in encoded)


def read_message(connection):
    stream = connection.makefile("rb")
    body, fields = stream.read(struct.unpack("<I", stream.read(4))[0]), []
    while body:
        end = 4 + struct.unpack("<I", body[:4])[0]
        fields, body = [*fields, body[4:end].decode()], body[end:]
    return fields


def call(port, first):
    """A connection to the first node, once it listens, and its greeting."""
    while first.poll() is None:
        try:
            connection = socket.create_connection(("127.0.0.1", port), DEADLINE)
        except ConnectionRefusedError:
            continue
        return connection, read_message(connection)
    raise AssertionError(first.communicate())


def mpirun(family, tasks):
    if not shutil.which(f"mpirun.{family}") and (
        family != "openmpi" or not shutil.which("orterun")
    ):
        pytest.skip(f"needs mpirun.{family}")
    program = shutil.which(f"mpirun.{family}") or "orterun"
    extra = ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none"] * (family == "openmpi")
    return ["timeout", DEADLINE - 10, program, *extra, "-n", tasks]


def test_nodes_that_differ_make_one_job_and_the_first_speaks_for_it(node):
    out, err = finish(node(1, *SHOW, gpus=1), node(0, *SHOW, gpus=3))
    rows = sorted(line.split() for line in "".join(out).splitlines())
    assert [row[:2] for row in rows] == [["0/4", "0"], ["1/4", "0"], ["2/4", "0"], ["3/4", "1"]]
    assert len({row[2] for row in rows}) == 4 and TOKEN not in "".join(out)
    assert "verified" not in err[0] and "4 distinct GPUs on 2 nodes" in err[1]


def test_n_counts_the_whole_job_and_follows_the_gpus(node):
    out, _ = finish(node(0, "-n", 5, *SHOW, gpus=1), node(1, "-n", 5, *SHOW, gpus=8))
    assert [len(text.splitlines()) for text in out] == [1, 4]


def test_the_rendezvous_works_over_ipv6(node):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    out, _ = finish(*[node(number, "printenv", "MASTER_ADDR", host="[::1]") for number in (0, 1)])
    assert set("".join(out).split()) == {"::1"}


def test_without_a_token_there_is_a_warning(node):
    _, err = finish(node(0, "true", token=None), node(1, "true", token=None))
    assert all("warning[rendezvous-open]" in text for text in err)


def test_junk_and_strangers_are_dropped_and_the_job_goes_on(node, port):
    first = node(0, "true")
    idle, _ = call(port, first)
    for junk in (
        b"GET / HTTP/1.1\r\n\r\n",
        b"\xff\xff\xff\x7f",
        b"\4\0\0\0\0\0\0\0",
        struct.pack("<I", 8) + pack("join"),
    ):
        with call(port, first)[0] as connection:
            connection.sendall(junk)
            assert connection.recv(1) == b""
    for stranger in (node(1, "true", token="another secret"), node(1, "true", nodes=3)):
        _, (err,) = finish(stranger, status=125)
        assert "error[rendezvous-refused]" in err
    finish(first, node(1, "true"))
    idle.close()


def test_another_version_is_named(node, port):
    first = node(0, "true")
    connection, (_, _, _, nonce, *_) = call(port, first)
    proof = hmac.new(TOKEN.encode(), pack("guest", nonce, "n"), hashlib.sha256).hexdigest()
    join = pack("join", "99.0.0", "n", proof, 1, 2, "elsewhere")
    connection.sendall(struct.pack("<I", len(join)) + join)
    assert read_message(connection)[:2] == ["rejected", "version-mismatch"]
    _, (err,) = finish(first, status=125)
    assert "node 1 (elsewhere) runs gpulaunch 99.0.0" in err


def test_a_node_that_never_comes_is_named_on_either_side(node):
    _, (err,) = finish(node(0, "--join-timeout", "50ms", "true", nodes=3), status=125)
    assert "nodes 1-2 did not join" in err
    _, (err,) = finish(node(1, "--join-timeout", "50ms", "true"), status=125)
    assert "error[rendezvous-unreachable]" in err and "127.0.0.1" in err


@pytest.mark.parametrize(
    "second, status, wanted",
    [
        (["--verify", "ids", "true"], 125, "nodes-disagree"),
        (["./absent"], 127, "on node 1"),
        (["--gpu-ids", "7", "true"], 125, "error["),
    ],
)
def test_what_stops_one_node_stops_both_before_any_rank(node, second, status, wanted):
    out, err = finish(node(0, *SHOW), node(1, *second), status=status)
    assert out == ("", "") and all(wanted in text and text.count("error[") == 1 for text in err)


def test_a_failure_ends_the_other_node_with_its_status(node):
    script = ["sh", "-c", "[ $RANK != 3 ] || { echo gave up >&2; exit 7; }; exec sleep 600"]
    _, err = finish(node(0, *script), node(1, *script), status=7)
    assert re.search(r"error\[.*rank 3", err[0]) and "host1" in err[0] and "gave up" in err[0]
    assert "error[" not in err[1] and "status 7" in err[1]


def test_a_node_that_finishes_first_waits_and_shares_the_status(node):
    finish(node(0, "true"), node(1, "sh", "-c", "exit 4"), status=4)


def test_a_signal_to_one_node_ends_both_and_names_it(node):
    nodes = [node(number, *STAY) for number in (0, 1)]
    assert [process.stdout.readline() for process in nodes] == ["up\n"] * 2
    nodes[1].send_signal(signal.SIGTERM)
    _, err = finish(*nodes, status=143)
    assert re.search(r"node 1 .* got SIGTERM", err[0])


@pytest.mark.parametrize("victim", [0, 1])
def test_a_killed_gpulaunch_ends_the_other_node(node, victim):
    nodes = [node(number, *STAY) for number in (0, 1)]
    assert [process.stdout.readline() for process in nodes] == ["up\n"] * 2
    nodes[victim].kill()
    _, (err,) = finish(nodes[1 - victim], status=125)
    assert f"error[node-lost]: gpulaunch on node {victim}" in err


def test_wait_holds_nothing_on_one_node_while_the_other_is_busy(gpulaunch, node):
    holder = node(0, "--verify", "none", *STAY, nodes=1, machine={"hostname": "host1"})
    assert holder.stdout.readline() == "up\n"
    nodes = [node(number, "--wait", "true") for number in (0, 1)]
    assert "waiting for GPUs" in next(line for line in nodes[0].stderr if "GPUs" in line)
    holder.terminate()
    finish(*nodes)


def test_the_leader_decides_whether_the_job_waits(node):
    holder = node(0, "--verify", "none", *STAY, nodes=1, machine={"hostname": "host1"})
    assert holder.stdout.readline() == "up\n"
    _, (refused, _) = finish(node(0, "true"), node(1, "--wait", "true"), status=125)
    assert "error[gpus-busy]" in refused
    nodes = [node(0, "--wait", "true"), node(1, "true")]
    assert "waiting for GPUs" in next(line for line in nodes[0].stderr if "GPUs" in line)
    holder.terminate()
    finish(*nodes)


def test_too_few_nodes_with_tasks_are_offered_both_counts(gpulaunch):
    said = gpulaunch(*QUICK, "-N", 3, "true", under=mpirun("mpich", 2), status=2).stderr
    assert "fix: --nnodes 1, or start tasks on 3 nodes" in said


def test_a_wait_that_runs_out_reads_as_it_does_on_one_node(node):
    busy = {"gpus": [{"processes": [{"pid": 4242}]}]}
    words = ["--wait-timeout", "3", "true"]
    _, (alone,) = finish(node(0, *words, nodes=1, machine=busy), status=124)
    _, (first, _) = finish(node(0, *words), node(1, *words, machine=busy), status=124)
    for said in (alone, first):
        waiting, refusal = said.split("error[gpus-busy]")
        assert "pid 4242" in waiting and "after a wait of 3" in refusal
        assert "SIMULATED" in said


def test_a_quiet_node_with_its_own_log_says_that_it_is_simulated(node):
    _, err = finish(node(0, "-q", "true"), node(1, "-q", "true"))
    assert all("SIMULATED" in text for text in err)


@pytest.mark.parametrize("command, status", [("plan", 125), ("check", 1)])
def test_tasks_whose_driver_fails_still_say_that_they_are_simulated(
    gpulaunch, describe, command, status
):
    broken = describe({"faults": [{"call": "nvmlInit", "error": 18}]})
    assert gpulaunch.json(command, *broken, under=mpirun("mpich", 2), status=status)["simulated"]


@pytest.mark.parametrize(
    "options",
    [
        "--nnodes 2",
        "--node-rank 1",
        "-N 2 --node-rank 1",
        "-N 2 --node-rank 2 --rendezvous localhost",
        "--rendezvous a:b",
        "--hosts localhost:x",
        "--hostfile absent",
        "-n 3 --nproc-per-node 2",
        "-x A,B",
    ],
)
def test_options_that_cannot_make_a_job_are_bad_usage(gpulaunch, options):
    err = gpulaunch(*QUICK, *options.split(), "true", status=2).stderr
    assert err.count("error[usage]") == 1 and "fix:" in err


@pytest.mark.parametrize("family", ["openmpi", "mpich"])
def test_tasks_of_mpirun_share_out_the_gpus_and_leave_no_file(gpulaunch, family):
    result = gpulaunch(
        "--simulate", "pcie-4", *SHOW, under=mpirun(family, 4), env={"HOME": gpulaunch.folder}
    )
    assert len(set(re.findall(r"\d/4 0 (GPU-\S+)", result.stdout))) == 4
    assert result.stderr.count("verified") == 1 and not list(gpulaunch.folder.iterdir())


def test_the_terminal_that_open_mpi_lends_a_task_brings_no_colour_into_a_log(gpulaunch):
    out = gpulaunch(*QUICK, *SHOW, under=mpirun("openmpi", 2), env={"TERM": "xterm"}).stdout
    assert "1/2" in out and "\x1b" not in out


def test_plan_under_mpirun_is_one_document(gpulaunch):
    plan = json.loads(gpulaunch("plan", "--json", *QUICK, "-n", 4, under=mpirun("mpich", 2)).stdout)
    assert [rank["env"]["RANK"] for rank in plan["ranks"]] == list("0123")


def test_more_tasks_than_gpus_are_refused_once(gpulaunch):
    result = gpulaunch(*QUICK, *SHOW, under=mpirun("mpich", 5), status=125)
    assert result.stdout == "" and result.stderr.count("error[") == 1


def test_no_task_exits_and_starts_mpiruns_kill_timer_before_the_summary(gpulaunch):
    # Rank 0 ignores SIGTERM for longer than mpirun would wait after task 1's exit.
    script = "trap '' TERM; echo up; "
    script += "[ $RANK != 1 ] || { read _ < go; echo gave up >&2; exit 3; }; sleep 600"
    subprocess.run(["mkfifo", gpulaunch.folder / "go"], check=True)
    job = gpulaunch.start(*QUICK, "--grace", 3, "sh", "-c", script, under=mpirun("openmpi", 2))
    assert all("up" in job.stdout.readline() for _ in range(2))
    (gpulaunch.folder / "go").write_text("\n")
    _, (err,) = finish(job, status=3)
    assert len(re.findall(r"error\[.*rank 1", err)) == 1


def test_an_mpi_program_is_handed_to_mpirun(gpulaunch):
    mpirun("openmpi", 4)
    result = gpulaunch(
        "--simulate", "pcie-4", example("mpi_allreduce"), under=["timeout", DEADLINE - 10]
    )
    assert (
        "handing over" in result.stderr
        and result.stdout.count("of 4: NCCL sums to 10, and MPI to 10") == 4
    )


def test_the_plan_of_an_mpi_program_is_what_run_gives_its_ranks(gpulaunch, describe):
    mpirun("openmpi", 2)
    # Alone, gpulaunch would choose the two of one model. Tasks take the first that they reach.
    mixed = describe({"gpus": [{"name": "Tesla T4"}, *[{"name": "Tesla V100"}] * 2]})
    words = [*mixed, "--verify", "none", "-n", 2, example("mpi_allreduce")]
    under = ["timeout", DEADLINE - 10]
    plan = gpulaunch.json("plan", *words, under=under)
    gpulaunch("--report", "run.json", *words, under=under)
    ran = json.loads((gpulaunch.folder / "run.json").read_text())
    assert [rank["gpus"] for rank in plan["ranks"]] == [rank["gpus"] for rank in ran["ranks"]]


def test_plan_refuses_an_mpi_program_that_run_refuses(gpulaunch):
    words = [*QUICK, "-n", 4, example("mpi_allreduce")]
    for command in ("plan", "run"):
        said = gpulaunch(command, *words, under=mpirun("mpich", 2), status=125).stderr
        assert "error[mpi-needs-launcher]" in said


def test_a_standalone_mpi_program_is_handed_over_once(gpulaunch):
    mpirun("openmpi", 2)
    words = [*QUICK, "--standalone", "-n", 2, example("mpi_allreduce")]
    result = gpulaunch(*words, under=["timeout", DEADLINE - 10])
    assert result.stderr.count("handing over") == 1 and result.stdout.count("of 2: NCCL") == 2


def test_an_mpi_program_runs_on_one_node_where_there_is_no_ssh(gpulaunch):
    mpirun("openmpi", 2)
    tools = gpulaunch.folder / "bin"
    tools.mkdir()
    for name in ("mpirun", "mpirun.openmpi", "orterun", "orted", "timeout", "false"):
        if path := shutil.which(name):
            (tools / name).symlink_to(path)
    words = [*QUICK, "-n", 2, example("mpi_allreduce")]
    result = gpulaunch(*words, under=["timeout", DEADLINE - 10], env={"PATH": tools})
    assert result.stdout.count("of 2: NCCL") == 2


def test_a_launcher_that_numbers_no_tasks_is_not_handed_to_again(gpulaunch):
    gpulaunch.write("bin/mpirun", '#!/bin/sh\nshift $(($# - 6))\nexec "$@"\n', executable=True)
    words = ["--simulate", "pcie-4", "--hosts", "localhost", "true"]
    err = gpulaunch(*words, env={"PATH": gpulaunch.folder / "bin"}, status=125).stderr
    assert err.count("handing over") == 1 and "error[outer-launcher-unclear]" in err


def test_the_library_refuses_duplicates_on_every_rank(gpulaunch):
    program = ["sh", "-c", f"CUDA_VISIBLE_DEVICES=0 {example('allreduce')} 2>&1; true"]
    out = gpulaunch(*QUICK, "-n", 3, *program).stdout
    assert out.count("ranks 0, 1 and 2 hold GPU-") == 3 and "sum to" not in out


@pytest.mark.gpu
def test_two_tasks_on_one_real_gpu_are_refused_unless_they_may_share(gpulaunch):
    under, env = mpirun("openmpi", 2), {"CUDA_VISIBLE_DEVICES": "0"}
    refused = gpulaunch("true", under=under, env=env, status=125).stderr
    assert refused.count("error[") == 1 and "--oversubscribe" in refused and "GPU-" in refused
    shared = gpulaunch("--oversubscribe", example("mpi_allreduce"), under=under, env=env)
    assert (
        shared.stdout.count("NCCL sums to 3, and MPI to 3") == 2
        and "all-reduce correct" in shared.stderr
    )
