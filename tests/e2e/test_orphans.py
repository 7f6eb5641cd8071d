"""However a job ends, nothing of it is left, and nothing else is touched."""

import ctypes
import os
import signal
import subprocess
from pathlib import Path

import pytest

from processes import CPU_JOB, agent_of, finish, read_lines, survivors, wait_until

# A daemon in a session of its own that ignores TERM and keeps our pipes, then the rank itself.
DAEMON = """mkfifo up$RANK
(setsid sh -c 'trap "" TERM INT HUP; echo > up$RANK; exec sleep 600' &)
read _ < up$RANK; echo ready
"""


def start(gpulaunch, ending, ranks=2):
    job = gpulaunch.start(*CPU_JOB, "-n", ranks, "--grace", "0.2", "sh", "-c", DAEMON + ending)
    assert read_lines(job.stdout, ranks) == ["ready"] * ranks
    return job


@pytest.mark.parametrize("status", [0, 3])
def test_a_daemon_that_holds_the_pipes_neither_survives_nor_delays_the_exit(gpulaunch, status):
    job = start(gpulaunch, f"exit {status}", ranks=1)
    assert finish(job)[0] == status
    assert survivors(gpulaunch) == {}


@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT"])
def test_a_signal_leaves_nothing(gpulaunch, name):
    job = start(gpulaunch, "ulimit -c 0; exec sleep 600")
    job.send_signal(signal.Signals[name])
    assert finish(job)[0] == 128 + signal.Signals[name]
    assert survivors(gpulaunch) == {}


def test_sigkill_of_gpulaunch_ends_the_job_without_grace_and_leaves_no_socket(gpulaunch):
    script = DAEMON + "trap '' TERM; echo $GPULAUNCH_STORE >&2; exec sleep 600"
    job = gpulaunch.start(*CPU_JOB, "-n", 2, "--no-tag", "--grace", "1h", "sh", "-c", script)
    store = read_lines(job.stderr, 2)[0].lstrip("@")
    assert store in Path("/proc/net/unix").read_text()
    job.kill()
    wait_until(lambda: not survivors(gpulaunch), "the job to go")
    wait_until(lambda: store not in Path("/proc/net/unix").read_text(), "the socket to go")


def test_sigkill_of_the_agent_ends_the_job_and_says_so(gpulaunch):
    job = start(gpulaunch, "exec sleep 600")
    os.kill(agent_of(job), signal.SIGKILL)
    status, _, err = finish(job)
    assert (status, survivors(gpulaunch)) == (125, {})
    assert "agent was ended by SIGKILL" in err


def test_a_rank_that_keeps_forking_is_killed_whole(gpulaunch):
    forks = "trap '' TERM; echo ready; for i in $(seq 300); do setsid sleep 600 & done; wait"
    job = gpulaunch.start(*CPU_JOB, "-n", 2, "--grace", "0", "sh", "-c", forks)
    read_lines(job.stdout, 2)
    job.terminate()
    assert finish(job)[0] == 143
    assert survivors(gpulaunch) == {}


def test_children_that_gpulaunch_inherits_by_exec_are_not_the_jobs(gpulaunch):
    before = ["bash", "-c", 'sleep 600 >/dev/null 2>&1 & echo $!; exec "$@"', "-"]
    stranger = int(gpulaunch(*CPU_JOB, "-n", 2, "false", under=before, status=1).stdout)
    try:
        assert list(survivors(gpulaunch)) == [stranger]
    finally:
        os.kill(stranger, signal.SIGKILL)


def test_a_neighbour_in_gpulaunchs_process_group_is_not_signalled(gpulaunch):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as neighbour:
        gpulaunch(*CPU_JOB, "-n", 2, "sh", "-c", "kill -TERM 0", status=143)
    assert neighbour.returncode == 0


def test_a_rank_that_cannot_be_killed_is_reported_and_not_waited_for(gpulaunch):
    # A tracer that never collects its tracee keeps it from being reaped, as a stuck driver does.
    job = gpulaunch.start(*CPU_JOB, "-n", 1, "--grace", "0", "sh", "-c", "echo $$; exec sleep 600")
    pid = int(job.stdout.readline())
    ptrace_seize = 0x4206
    if ctypes.CDLL(None).ptrace(ptrace_seize, pid, None, None) != 0:
        pytest.skip("may not trace a process here")
    try:
        job.terminate()
        status, _, err = finish(job)
    finally:
        os.kill(pid, signal.SIGKILL)
        while os.WIFSTOPPED(os.waitpid(pid, 0)[1]):
            continue
    assert status == 143
    assert "warning[process-unkillable]" in err and f"pid {pid} " in err
