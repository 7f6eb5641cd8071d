"""Restarts by cause, and the replacement of a GPU, in a job whose nodes are fixed."""

import json
import os
import signal

import pytest
from processes import CPU_JOB, read_lines, wait_until
from test_agents import finish, node, port  # noqa: F401
from test_frameworks import PROGRAMS, PYTHON, need

UUIDS = [f"GPU-0000000{index}-0000-4000-8000-000000000000" for index in range(4)]
# The first attempt stays until it is ended, and the second ends at once.
SHOW = "echo $RANK $GPULAUNCH_GPU_UUID; [ $TORCHELASTIC_RESTART_COUNT = 1 ] || exec sleep 600"
ECC = "RuntimeError: CUDA error: uncorrectable ECC error encountered"


def describe(gpulaunch, lost=(), faults=()):
    gpus = [{"uuid": uuid} for uuid in UUIDS]
    for index in lost:
        gpus[index]["lost"] = "GPU is lost"
    draft = gpulaunch.write("draft", {"format": 1, "gpus": gpus, "faults": list(faults)})
    return draft.replace(gpulaunch.folder / "machine.json")


def report(gpulaunch):
    return json.loads((gpulaunch.folder / "r.json").read_text())


def causes(gpulaunch):
    return [attempt["cause"] for attempt in report(gpulaunch)["attempts"]]


def errors(gpulaunch):
    return [f["id"] for f in report(gpulaunch)["findings"] if f["severity"] == "error"]


def gpus_used(lines):
    return sorted(UUIDS.index(uuid) for line in lines for uuid in line.split()[1].split(","))


@pytest.mark.parametrize(
    "causes_given, script, attempts",
    [
        ("any", "exit 3", 3),
        ("machine", "exit 3", 1),
        ("machine", "echo 'NameError: name x is not defined' >&2; exit 1", 1),
        ("machine", "echo 'RuntimeError: Connection reset by peer' >&2; exit 1", 3),
        ("machine,3", "exit 3", 3),
        (" Hang, 70-80", "exit 75", 3),
        ("137", "kill -KILL $$", 3),
        ("hang", "exit 124", 1),
        ("hang", "exec sleep 600", 3),
        ("machine", "exec sleep 600", 1),
    ],
)
def test_only_the_causes_given_are_restarted(gpulaunch, causes_given, script, attempts):
    options = ["--max-restarts", 2, "--restart-on", causes_given, "--report", "r.json"]
    if "sleep" in script:
        options += ["--progress-timeout", "200ms"]
    assert gpulaunch(*CPU_JOB, "-n", 2, *options, "sh", "-c", script, status=None).returncode != 0
    assert len(causes(gpulaunch)) == attempts


@pytest.mark.parametrize("words", ["", "gpu", "0", "256", "machine,", "machine hang"])
def test_a_cause_that_is_none_is_refused(gpulaunch, words):
    assert "error[usage]" in gpulaunch("--restart-on", words, "true", status=2).stderr


def test_causes_without_restarts_are_said_to_have_no_effect(gpulaunch):
    assert "option-ignored" in gpulaunch(*CPU_JOB, "--restart-on", "machine", "true").stderr


@pytest.mark.parametrize(
    "script, attempts",
    [
        ("exit 3", 3),
        ("echo saved; exit 3", 6),
        ("[ $TORCHELASTIC_RESTART_COUNT != 2 ] || echo saved; exit 3", 5),
        ("exit $((3 + TORCHELASTIC_RESTART_COUNT % 2))", 6),
    ],
)
def test_one_failure_three_times_without_progress_ends_the_job(gpulaunch, script, attempts):
    options = ["--max-restarts", 5, "--progress", "saved", "--report", "r.json"]
    done = gpulaunch(*CPU_JOB, "-n", 1, *options, "sh", "-c", script, status=None)
    assert done.returncode in (3, 4) and len(causes(gpulaunch)) == attempts
    assert ("no-progress" in errors(gpulaunch)) == (attempts < 6)


@pytest.mark.parametrize(
    "words, mask, first, second",
    [
        ("-n 2", None, [0, 1], [0, 2]),
        ("-n 2", "0,1,3", [0, 1], [0, 3]),
        ("-n 2 --gpu-ids 3,1,0", None, [1, 3], [0, 3]),
        ("-n 1 --gpus-per-rank 2", None, [0, 1], [0, 2]),
        ("", None, [0, 1, 2, 3], None),
        ("-n 1 --gpus-per-rank all", "0,1", [0, 1], None),
        ("-n 2", "0,1", [0, 1], None),
        ("--gpu-ids 0,1", None, [0, 1], None),
        ("--gpu-ids 1", None, [1], None),
    ],
)
def test_a_lost_gpu_is_replaced_within_the_grant(gpulaunch, words, mask, first, second):
    options = ["--simulate", describe(gpulaunch), "--max-restarts", 1, "--restart-on", "machine"]
    options += ["--report", "r.json", "--watch-interval", "50ms", *words.split()]
    job = gpulaunch.start(*options, "sh", "-c", SHOW, env={"CUDA_VISIBLE_DEVICES": mask})
    assert gpus_used(read_lines(job.stdout, 1 if "per-rank" in words else len(first))) == first
    describe(gpulaunch, lost=[1])
    (out,), _ = finish(job, status=0 if second else 125)
    assert gpus_used(out.splitlines()) == (second or [])
    assert ("no-spare-gpu" in errors(gpulaunch)) == (second is None)
    found = report(gpulaunch)
    assert [gpu["uuid"] for gpu in found["bad_gpus"]] == [UUIDS[1]]
    assert found["attempts"][0]["cause_class"] == "machine"
    assert found["attempts"][0]["left_out"] == {"hosts": [], "gpus": found["bad_gpus"]}
    assert (found["lost_s"] > 0) == (second is not None)


def test_a_busy_gpu_is_no_replacement_and_a_waiting_job_takes_none_of_ours(gpulaunch):
    options = ["--simulate", describe(gpulaunch), "--watch-interval", "50ms"]
    other = gpulaunch.start(*options, "--gpu-ids", 2, "sh", "-c", SHOW)
    read_lines(other.stdout, 1)
    job = gpulaunch.start(*options, "-n", 2, "--max-restarts", 1, "sh", "-c", SHOW)
    assert gpus_used(read_lines(job.stdout, 2)) == [0, 1]
    waiter = gpulaunch.start(*options, "--wait", "--gpu-ids", 0, "true")
    assert any("in line" in line for line in waiter.stderr)
    describe(gpulaunch, lost=[1])
    (out,), _ = finish(job)
    assert gpus_used(out.splitlines()) == [0, 3]


def test_a_gpu_that_a_rank_reports_as_faulty_is_left_out_though_it_answers(gpulaunch):
    script = f"echo $RANK $GPULAUNCH_GPU_UUID; [ $GPULAUNCH_GPU_UUID != {UUIDS[0]} ] && exit"
    options = ["--simulate", describe(gpulaunch), "-n", 1, "--max-restarts", 1]
    done = gpulaunch(*options, "sh", "-c", f"{script}; echo '{ECC}' >&2; exit 1")
    assert gpus_used(done.stdout.splitlines()) == [0, 1]


def test_a_programs_own_failure_costs_no_gpu(gpulaunch):
    options = [
        "--simulate",
        describe(gpulaunch),
        "-n",
        1,
        "--max-restarts",
        1,
        "--report",
        "r.json",
    ]
    script = "echo 0 $GPULAUNCH_GPU_UUID; echo 'CUDA error: an illegal memory access' >&2; exit 1"
    assert gpus_used(gpulaunch(*options, "sh", "-c", script, status=1).stdout.splitlines()) == [
        0,
        0,
    ]
    assert report(gpulaunch)["bad_gpus"] == []


@pytest.mark.parametrize("restarts", [0, 1])
def test_a_gpu_that_fails_its_verification_is_replaced_if_restarts_are_asked(gpulaunch, restarts):
    fault = {"call": "cuDevicePrimaryCtxRetain", "gpu": 1, "error": 214}
    options = ["--simulate", describe(gpulaunch, faults=[fault]), "-n", 2, "--report", "r.json"]
    script = "echo $TORCHELASTIC_RESTART_COUNT $GPULAUNCH_GPU_UUID"
    words = [*options, "--max-restarts", restarts, "sh", "-c", script]
    lines = gpulaunch(*words, status=0 if restarts else 125).stdout.splitlines()
    assert gpus_used(lines) == [0, 2][: 2 * restarts] and all(line[0] == "0" for line in lines)
    assert [a["started"] for a in report(gpulaunch)["attempts"]] == [False, True][: 2 * restarts]


def test_a_gpu_of_another_node_is_replaced_there(gpulaunch, node):
    xid = {"faults": [{"call": "nvmlEventSetWait", "gpu": 0, "xid": 79}]}
    words = ["--nproc-per-node", 1, "--max-restarts", 1, "--report", "r.json", "sh", "-c", SHOW]
    finish(node(0, *words), node(1, *words, machine=xid))
    found = report(gpulaunch)
    assert [(gpu["host"], gpu["index"]) for gpu in found["bad_gpus"]] == [("host1", 0)]
    assert [rank["gpus"][0]["index"] for rank in found["ranks"]] == [0, 1]


@pytest.mark.gpu
def test_a_killed_rank_is_restarted_on_a_real_gpu_and_resumes(gpulaunch):
    need("torch")
    options = ["-n", 2, "--oversubscribe", "--max-restarts", 1, "--report", "r.json"]
    command = [*options, PYTHON, PROGRAMS / "gated_resume.py"]
    undisturbed = gpulaunch(*command, "a.pt").stdout.splitlines()[-1]
    job = gpulaunch.start(*command, "b.pt", env={"GATES": "all"})
    gate = gpulaunch.folder / "at.0.1"
    pid = wait_until(lambda: gate.exists() and gate.read_text(), "step 13").split()[1]
    os.kill(int(pid), signal.SIGKILL)
    (out,), _ = finish(job)
    assert "resumed at step 10" in out and out.splitlines()[-1] == undisturbed
    assert causes(gpulaunch) == ["killed-from-outside", None]
