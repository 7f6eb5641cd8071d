"""Jobs are recorded, run in the background, and are reached from another shell."""

import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import DEADLINE, ROOT
from processes import CPU_JOB, agent_of, read_lines, survivors, wait_until

QUICK = ("--simulate", "workstation-2", "--verify", "none")
HOLD = ("sh", "-c", "echo ready; exec sleep 999")


class Jobs:
    def __init__(self, gpulaunch):
        self.gpulaunch = gpulaunch
        self.folder = Path(gpulaunch.env["GPULAUNCH_STATE_DIR"], "jobs", socket.gethostname())

    def detach(self, *words):
        return int(self.gpulaunch("--detach", *words).stdout)

    def listed(self, *options):
        return self.gpulaunch.json("jobs", *options)["jobs"]

    def show(self, job="last"):
        return self.gpulaunch.json("jobs", "show", job)

    def end_of(self, job="last"):
        shown = self.show(job)
        return shown["state"], shown["status"]

    def write(self, number, **fields):
        entry = {"format": 1, "command": ["true"], "state": "succeeded", "status": 0, **fields}
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / f"{number}.jsonl").write_text(json.dumps(entry) + "\n")


@pytest.fixture
def jobs(gpulaunch):
    yield Jobs(gpulaunch)
    for pid, name in survivors(gpulaunch).items():  # They have this test's own lease scope.
        if name == "gpulaunch":
            os.kill(pid, signal.SIGKILL)


def test_a_detached_job_is_followed_and_stopped_from_another_shell(gpulaunch, jobs):
    number = jobs.detach("--name", "bert", *QUICK, *HOLD)
    (job,) = jobs.listed()
    assert (job["id"], job["name"], job["state"], job["status"]) == (
        number,
        "bert",
        "running",
        None,
    )
    assert job["command"] == list(HOLD) and len(job["gpus"]) == 2
    assert os.getsid(job["pid"]) == job["pid"]
    follower = gpulaunch.start("jobs", "logs", "bert", "-f", "--rank", 1)
    waiter = gpulaunch.start("jobs", "wait", number)
    assert read_lines(follower.stdout, 1) == ["ready"]
    gpulaunch("jobs", "stop", "bert")
    assert jobs.end_of("bert") == ("stopped", 143)
    assert (follower.wait(DEADLINE), follower.stdout.read(), waiter.wait(DEADLINE)) == (0, "", 143)
    wait_until(lambda: not survivors(gpulaunch))
    gpulaunch("jobs", "stop", "bert")


@pytest.mark.parametrize(
    "words, status, kind",
    [(["-n", 3, "true"], 125, "too-few-gpus"), (["no-such-program"], 127, "program-not-found")],
)
def test_a_refusal_of_a_detached_job_reaches_the_terminal(gpulaunch, jobs, words, status, kind):
    done = gpulaunch("--detach", *QUICK, *words, status=status)
    assert f"error[{kind}]" in done.stderr and done.stdout == ""
    assert jobs.end_of() == ("failed", status) and jobs.show()["findings"][-1]["id"] == kind


def test_detach_returns_while_the_job_waits(gpulaunch, jobs):
    first = jobs.detach(*QUICK, *HOLD)
    second, third = (jobs.detach("--wait", *QUICK, "true") for _ in range(2))
    assert [job["state"] for job in jobs.listed()] == ["waiting", "waiting", "running"]
    for job in (second, first):
        gpulaunch("jobs", "stop", job)
    gpulaunch("jobs", "wait", third)
    assert [job["state"] for job in jobs.listed()] == ["succeeded", "stopped", "stopped"]


@pytest.mark.parametrize("checkout", ["plain", "packed", "worktree"])
def test_show_says_why_a_job_in_the_foreground_died(gpulaunch, jobs, tmp_path, checkout):
    def git(*words):
        settings = [
            "-c",
            "user.name=t",
            "-c",
            "user.email=t@example.org",
            "-c",
            "commit.gpgsign=false",
        ]
        return subprocess.check_output(["git", *settings, *words], cwd=tmp_path, text=True).strip()

    git("init", "-q")
    git("commit", "-q", "--allow-empty", "-m", "Start")
    if checkout != "plain":
        git(*(["pack-refs", "--all"] if checkout == "packed" else ["worktree", "add", "-q", "sub"]))
    (tmp_path / "sub").mkdir(exist_ok=True)
    gpulaunch(
        *QUICK,
        "sh",
        "-c",
        "echo 'RuntimeError: CUDA out of memory' >&2; exit 3",
        cwd=tmp_path / "sub",
        status=3,
    )
    job = jobs.show()
    assert (job["folder"], job["commit"]) == (str(tmp_path / "sub"), git("rev-parse", "HEAD"))
    assert (job["state"], job["findings"][-1]["id"]) == ("failed", "gpu-out-of-memory")
    assert "gpu-out-of-memory" in gpulaunch("jobs", "show", "last").stdout
    gpulaunch("jobs", "logs", "last", status=2)


def test_stacks_show_the_line_and_leave_the_job_running(gpulaunch, jobs):
    program = gpulaunch.write("train.py", "import time\nprint('ready')\ntime.sleep(999)\n")
    jobs.detach(*CPU_JOB, "-n", 2, sys.executable, program)
    read_lines(gpulaunch.start("jobs", "logs", "last", "-f").stdout, 2)
    askers = [gpulaunch.start("jobs", "stacks", "last") for _ in range(3)]
    assert all("train.py:" in asker.communicate(timeout=DEADLINE)[0] for asker in askers)
    assert jobs.end_of() == ("running", None)
    gpulaunch("jobs", "stop", "last")
    gpulaunch("jobs", "stacks", "last", status=125)


@pytest.mark.parametrize("process", [lambda job: job.pid, agent_of], ids=["guard", "agent"])
def test_a_job_whose_gpulaunch_was_killed_is_lost(gpulaunch, jobs, process):
    job = gpulaunch.start(*CPU_JOB, *HOLD)
    wait_until(lambda: [each["state"] for each in jobs.listed()] == ["running"])
    os.kill(process(job), signal.SIGKILL)
    assert "error[job-lost]" in gpulaunch("jobs", "wait", "last", status=125).stderr
    assert jobs.end_of() == ("lost", None)


@pytest.mark.parametrize("part", [0, 2], ids=["another boot", "another start time"])
def test_a_pid_that_another_process_has_now_is_never_signalled(gpulaunch, jobs, part):
    other = gpulaunch.start(*CPU_JOB, *HOLD)
    wait_until(lambda: [each["state"] for each in jobs.listed()] == ["running"])
    identity = json.loads((jobs.folder / "1.jsonl").read_text().splitlines()[0])["process"].split()
    identity[part] += "1"
    jobs.write(2, state="running", status=None, pid=other.pid, process=" ".join(identity))
    gpulaunch("jobs", "stop", 2)
    assert [job["state"] for job in jobs.listed()] == ["lost", "running"]


def test_jobs_that_start_together_get_a_private_file_each(gpulaunch, jobs):
    started = [gpulaunch.start("--detach", *CPU_JOB, "echo", n, umask=0) for n in range(25)]
    numbers = [int(job.communicate(timeout=DEADLINE)[0]) for job in started]
    assert sorted(numbers) == list(range(1, 26))
    for n, number in enumerate(numbers):
        assert gpulaunch("jobs", "logs", number, "-f").stdout == f"{n}\n"
    assert (len(jobs.listed()), len(jobs.listed("--all"))) == (20, 25)
    assert not [
        path for path in (jobs.folder, *jobs.folder.iterdir()) if path.stat().st_mode & 0o77
    ]


def test_history_is_bounded_but_keeps_active_jobs_and_output(gpulaunch, jobs):
    gpulaunch.start(*CPU_JOB, *HOLD)
    wait_until(jobs.listed)
    for number in range(2, 410):
        jobs.write(number)
    (jobs.folder / "2.log").write_text("last night\n")
    gpulaunch(*CPU_JOB, "true")
    assert [job["id"] for job in jobs.listed("--all")] == [*range(410, 10, -1), 2, 1]


def test_old_output_beyond_its_bound_goes(gpulaunch, jobs):
    for number in (1, 2, 3):
        jobs.write(number)
        with open(jobs.folder / f"{number}.log", "w") as sparse:
            sparse.truncate(6 << 30)
    gpulaunch("jobs", "wait", jobs.detach(*CPU_JOB, "true"))
    assert [job["id"] for job in jobs.listed()] == [4, 3, 2]


def test_no_value_of_a_variable_and_no_token_is_stored(gpulaunch, jobs):
    script = (
        'A="s3cret-a x" true --password s3cret-b; echo "ValueError: $HF_TOKEN $B $c" >&2; exit 1'
    )
    gpulaunch(
        *CPU_JOB,
        "-x",
        "B=s3cret-c",
        "env",
        "c=s3cret-d",
        "sh",
        "-c",
        script,
        "--api-key",
        "s3cret-e",
        "--hub_token=s3cret-f",
        "https://me:s3cret-g@example.org/x",
        "hf_s3cret" + "h" * 20,
        "-H",
        "Authorization: Bearer s3cret.k",
        '{"k":"sk-s3cret' + "l" * 20 + '"}',
        "--eos_token",
        "77",
        "BATCH=32",
        env={"HF_TOKEN": "s3cret-i", "OTHER": "s3cret-j"},
        status=1,
    )
    stored = (jobs.folder / "1.jsonl").read_text()
    assert "s3cret" not in stored and "ValueError" in stored
    assert jobs.show()["command"][-3:] == ["--eos_token", "77", "BATCH=32"]


@pytest.mark.parametrize(
    "env",
    [
        {"HOME": "missing"},
        {"HOME": None},
        {"GPULAUNCH_STATE_DIR": "/dev/null/x"},
        {"HOME": "/proc/self/x"},
    ],
)
def test_without_a_folder_a_job_runs_but_is_not_detached(gpulaunch, tmp_path, env):
    env = {"GPULAUNCH_STATE_DIR": None, "XDG_STATE_HOME": None, **env}
    if env.get("HOME") == "missing":
        env["HOME"] = tmp_path / "missing"
    done = gpulaunch(*CPU_JOB, "echo", "ran", env=env)
    assert (done.stdout, done.stderr) == ("ran\n", "")
    assert (
        "job-not-recorded"
        in gpulaunch("--detach", *CPU_JOB, "touch", "ran", env=env, status=125).stderr
    )
    assert not list(tmp_path.iterdir())


def test_a_folder_that_hangs_holds_up_no_job(gpulaunch, jobs):
    for number in range(2, 402):
        jobs.write(number)
    os.mkfifo(jobs.folder / "1.jsonl")  # It is opened to see whether it can be removed.
    assert gpulaunch(*CPU_JOB, "echo", "ran").stdout == "ran\n"


def test_damaged_files_hide_no_other_job_and_text_stays_text(gpulaunch, jobs):
    jobs.write(1, command=["echo", "\x1b[2J"], name="a\x1b]0;b")
    for number, content in enumerate([b"", b"\xff\0", b'{"format": 1, "state": 7}\n', b"[1]"], 2):
        (jobs.folder / f"{number}.jsonl").write_bytes(content)
    with open(jobs.folder / "1.jsonl", "a") as record:
        record.write('{"state": "fai')
    assert [job["id"] for job in jobs.listed() if job["state"] == "succeeded"] == [1]
    assert "\x1b" not in gpulaunch("jobs").stdout + gpulaunch("jobs", "show", 1).stdout


def test_a_record_of_format_1_opens_whole(jobs):
    jobs.folder.mkdir(parents=True)
    (jobs.folder / "7.jsonl").write_bytes(
        (ROOT / "tests" / "recorded" / "job-1.jsonl").read_bytes()
    )
    job = jobs.show("bert")
    assert (job["id"], job["state"], job["status"], len(job["gpus"])) == (7, "failed", 3, 2)
    assert job["findings"][-1]["id"] == "gpu-out-of-memory" and len(job["gpu_use"]) == 2


def test_a_name_that_two_active_jobs_have_stops_neither(gpulaunch, jobs):
    for _ in range(2):
        jobs.detach("--name", "twin", *CPU_JOB, *HOLD)
    gpulaunch("jobs", "stop", "twin", status=2)
    for left in (1, 0):
        gpulaunch("jobs", "stop", 2 if left else "twin")
        assert [job["state"] for job in jobs.listed()].count("running") == left


@pytest.mark.parametrize(
    "words",
    [
        "jobs show last",
        "jobs show 3",
        "jobs stop",
        "jobs kill 1",
        "jobs list 1",
        "--name 12 true",
        "--name last true",
    ],
)
def test_what_names_no_job_is_bad_usage(gpulaunch, words):
    gpulaunch(*words.split(), status=2)


def test_a_sweep_is_one_job(gpulaunch, jobs):
    gpulaunch("queue", "JOB=1:2", "JOB.log", "true")
    gpulaunch("queue", "--detach", "CODE=0,3", "CODE.log", "exit", "CODE")
    gpulaunch("jobs", "wait", "last", status=1)
    assert [job["command"][:2] for job in jobs.listed()] == [["queue", "CODE=0,3"]]
    assert jobs.show()["findings"][-1]["id"] == "queue-jobs-failed"


def test_a_queue_that_has_no_gpu_yet_is_waiting(gpulaunch, jobs):
    holder = jobs.detach(*QUICK, *HOLD)
    gpulaunch("queue", "--detach", *QUICK[:2], "--gpu", 1, "RUN=1,2", "RUN.log", "true")
    assert jobs.show()["state"] == "waiting" and "1" in jobs.show()["waits_for"]
    gpulaunch("jobs", "stop", holder)
    gpulaunch("jobs", "wait", "last")
