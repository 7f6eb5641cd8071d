"""What the ranks get when gpulaunch is signalled, or one of them fails."""

import os
import signal
import sys

import pytest

from conftest import GPULAUNCH
from processes import CPU_JOB, agent_of, finish, read_lines, survivors, wait_until

# Reports each signal, and ends when the test writes to its pipe.
REPORTER = """
import os, signal, time
for name in ("TERM", "INT", "HUP", "QUIT", "USR1", "USR2"):
    signal.signal(signal.Signals["SIG" + name], lambda *_, n=name: os.write(1, f"{n}\\n".encode()))
gate = os.open("gate", os.O_RDWR)
wake, waker = os.pipe2(os.O_NONBLOCK)
signal.set_wakeup_fd(waker)
if os.environ.get("LOADER") and os.fork() == 0:
    os.execvp("sleep", ["sleep", "600"])
if worker := os.environ.get("WORKER"):
    ready = os.pipe()
    if os.fork() == 0:
        signal.signal(signal.SIGTERM, signal.SIG_DFL if worker == "plain" else lambda *_: exit())
        signal.signal(signal.SIGBUS, print if worker == "old torch" else signal.SIG_DFL)
        with open("/proc/self/comm", "w") as name:
            name.write("pt_data_worker" if worker == "torch" else "data_worker")
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGUSR2, lambda *_: os.write(1, b"worker lives\\n"))
        os.write(ready[1], b".")
        while True:
            time.sleep(0.01)
    os.read(ready[0], 1)
os.write(1, b"ready\\n")
import select
while gate not in select.select([gate, wake], [], [])[0]:
    os.read(wake, 99)
os.write(1, b"saved\\n")
"""


def start(gpulaunch, *options, wrapper=(), **how):
    os.mkfifo(gpulaunch.folder / "gate")
    program = [*wrapper, sys.executable, gpulaunch.write("reporter.py", REPORTER)]
    job = gpulaunch.start(*CPU_JOB, "-n", 2, "--grace", "1h", *options, *program, **how)
    assert read_lines(job.stdout, 2) == ["ready"] * 2
    return job


def release(gpulaunch, job):
    (gpulaunch.folder / "gate").write_text("go")
    return finish(job)[:2]


SHELL = ("sh", "-c", '"$@"; exit $?', "-")
TIDY_SHELL = ("bash", "-c", 'trap : EXIT; "$@"; exit $?', "-")
# As `conda run`: a Python that starts a shell that starts the program.
CONDA_RUN = (sys.executable, "-c", "import subprocess, sys; subprocess.Popen(sys.argv[1:]).wait()")


@pytest.mark.parametrize("name", ["TERM", "INT", "HUP", "QUIT"])
@pytest.mark.parametrize("wrapper", [(), SHELL, CONDA_RUN + SHELL], ids=["bare", "shell", "conda"])
def test_each_rank_gets_the_signal_once_and_time_to_save(gpulaunch, name, wrapper):
    job = start(gpulaunch, wrapper=wrapper)
    number = signal.Signals["SIG" + name]
    job.send_signal(number)
    assert read_lines(job.stdout, 2) == [name] * 2
    assert release(gpulaunch, job) == (128 + number, "saved\n" * 2)


@pytest.mark.parametrize("name", ["TERM", "INT"])
def test_a_program_keeps_its_tee_while_it_saves(gpulaunch, name):
    job = start(gpulaunch, wrapper=("bash", "-c", '"$@" 2>&1 | tee log.$RANK | cat', "-"))
    number = signal.Signals["SIG" + name]
    job.send_signal(number)
    assert read_lines(job.stdout, 2) == [name] * 2
    assert release(gpulaunch, job) == (128 + number, "saved\n" * 2)
    assert (gpulaunch.folder / "log.1").read_text() == f"ready\n{name}\nsaved\n"


@pytest.mark.parametrize("worker", ["plain", "torch", "old torch"])
def test_a_program_keeps_its_data_loaders_while_it_saves_and_no_longer(gpulaunch, worker):
    job = start(gpulaunch, env={"WORKER": worker})
    workers = [pid for pid, name in survivors(gpulaunch).items() if name.endswith("data_worker")]
    job.terminate()
    assert read_lines(job.stdout, 2) == ["TERM"] * 2
    for pid in workers:
        os.kill(pid, signal.SIGUSR2)
    assert len(workers) == 2 and read_lines(job.stdout, 2) == ["worker lives"] * 2
    assert release(gpulaunch, job) == (143, "saved\n" * 2)


def test_a_program_in_a_session_of_its_own_gets_the_signal_too(gpulaunch):
    job = start(gpulaunch, wrapper=("setsid", "--fork", "--wait"))
    job.terminate()
    assert read_lines(job.stdout, 2) == ["TERM"] * 2
    assert release(gpulaunch, job) == (143, "saved\n" * 2)


def test_a_signal_to_both_of_gpulaunchs_processes_counts_once(gpulaunch):
    job = start(gpulaunch)
    os.kill(agent_of(job), signal.SIGINT)
    assert read_lines(job.stdout, 2) == ["INT"] * 2
    job.send_signal(signal.SIGINT)
    job.send_signal(signal.SIGUSR1)
    assert read_lines(job.stdout, 2) == ["USR1"] * 2
    assert release(gpulaunch, job) == (130, "saved\n" * 2)


def test_a_nested_gpulaunch_passes_the_signal_on_once(gpulaunch):
    job = start(gpulaunch, wrapper=(GPULAUNCH, *CPU_JOB, "-n", 1))
    job.send_signal(signal.SIGINT)
    assert read_lines(job.stdout, 2) == ["INT"] * 2
    assert release(gpulaunch, job) == (130, "saved\n" * 2)


def test_a_second_ctrl_c_kills_at_once(gpulaunch):
    job = start(gpulaunch)
    job.send_signal(signal.SIGINT)
    read_lines(job.stdout, 2)
    job.send_signal(signal.SIGINT)
    assert finish(job)[:2] == (130, "")


@pytest.mark.parametrize("name", ["USR1", "USR2"])
@pytest.mark.parametrize("wrapper", [CONDA_RUN + SHELL, TIDY_SHELL], ids=["conda", "exit trap"])
def test_user_signals_reach_the_program_but_not_its_wrapper_or_loaders(gpulaunch, name, wrapper):
    job = start(gpulaunch, wrapper=wrapper, env={"LOADER": 1})
    wait_until(lambda: list(survivors(gpulaunch).values()).count("sleep") == 2)
    before = survivors(gpulaunch)
    job.send_signal(signal.Signals["SIG" + name])
    assert read_lines(job.stdout, 2) == [name] * 2
    assert survivors(gpulaunch) == before
    assert release(gpulaunch, job) == (0, "saved\n" * 2)


def test_a_program_that_dies_of_a_forwarded_signal_is_told_that_it_has_no_handler(gpulaunch):
    job = gpulaunch.start(*CPU_JOB, "-n", 1, "sh", "-c", "exec sleep 600")
    wait_until(lambda: "sleep" in survivors(gpulaunch).values())
    job.send_signal(signal.SIGUSR1)
    status, _, said = finish(job)
    assert status == 138 and "error[signal-unhandled]: rank 0 has no handler for SIGUSR1" in said


def test_under_nohup_a_hangup_is_ignored(gpulaunch):
    job = start(gpulaunch, under=["nohup"])
    job.send_signal(signal.SIGHUP)
    job.send_signal(signal.SIGUSR1)
    assert read_lines(job.stdout, 2) == ["USR1"] * 2
    assert release(gpulaunch, job) == (0, "saved\n" * 2)


def test_after_a_failure_the_others_get_term_and_the_status_is_the_failures(gpulaunch):
    script = """if [ $RANK = 0 ]; then read _ < up; exit 3; fi
        trap 'echo got TERM; exit 9' TERM; echo > up; while :; do sleep 0.05; done"""
    os.mkfifo(gpulaunch.folder / "up")
    assert gpulaunch(*CPU_JOB, "-n", 2, "sh", "-c", script, status=3).stdout == "got TERM\n"


def test_ranks_start_with_default_signal_handling(gpulaunch):
    under = ["env", "--ignore-signal=INT,HUP,PIPE,CHLD", "--block-signal=USR1"]
    masks = gpulaunch(*CPU_JOB, "-n", 1, "grep", "^Sig[BI]", "/proc/self/status", under=under)
    assert [int(line.split()[1], 16) & 0x7FFFFFFF for line in masks.stdout.splitlines()] == [0, 0]


def test_ranks_get_inherited_descriptors_and_none_of_gpulaunchs(gpulaunch):
    with open(gpulaunch.write("data", "x")) as data:
        listing = gpulaunch("--simulate", "pcie-4", "--verify", "none", "-n", 2, "--log-dir", "l",
                            "sh", "-c", "ls /proc/$$/fd; :", pass_fds=[data.fileno()])
        assert set(listing.stdout.split()) == {"0", "1", "2", str(data.fileno())}


def test_1024_ranks_run_under_a_soft_limit_of_1024_files_which_they_keep(gpulaunch):
    under = ["sh", "-c", 'ulimit -Sn 1024; exec "$@"', "-"]
    result = gpulaunch(*CPU_JOB, "-n", 1024, "sh", "-c", "ulimit -Sn", under=under)
    assert result.stdout == "1024\n" * 1024


def test_too_few_descriptors_are_explained_and_leave_nothing(gpulaunch):
    under = ["sh", "-c", 'ulimit -n 64; exec "$@"', "-"]
    result = gpulaunch(*CPU_JOB, "-n", 100, "sleep", 600, under=under, status=125)
    assert "ulimit -Hn" in result.stderr
    assert survivors(gpulaunch) == {}
