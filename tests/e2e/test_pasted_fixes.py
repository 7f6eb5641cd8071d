"""The command that a refusal offers is the user's own, changed so that it runs."""

import re
import shlex

import pytest
from test_agents import mpirun

BUSY = {"gpus": [{"processes": [{"pid": 4242}]}, {}]}
PROGRAM = ["sh", "-c", "echo \"it's $WORLD_SIZE\""]


@pytest.mark.parametrize(
    "fields, words, ranks",
    [
        ({}, "-np 8", 2),
        ({}, "--nproc-per-node=8", 2),
        ({}, "--gpus-per-rank 3", 1),
        ({}, "--gpu-ids 7", 1),
        (BUSY, "-n 2", 1),
        (BUSY, "--gpu-ids 0", 1),
        ({}, "--skip-check slow-start env CUDA_VISIBLE_DEVICES=0", 2),
    ],
)
def test_the_command_in_a_refusal_can_be_pasted(gpulaunch, describe, fields, words, ranks):
    typed = [*describe(fields), "--verify", "none", *words.split(), *PROGRAM]
    said = gpulaunch(*typed, status=125).stderr
    _, *offered = shlex.split(re.search("(?:for example|as in): (.*)", said)[1])
    assert ("slow-start" in offered) == ("slow-start" in typed)
    assert gpulaunch(*offered).stdout.count(f"it's {ranks}") == ranks


def offered_in(said):
    """The words after gpulaunch in the last fix that quotes a command."""
    return shlex.split(re.findall(r"fix: .*?/gpulaunch (.*)", said)[-1], comments=True)


@pytest.mark.parametrize("late", [[], ["--pick", "failed"], ["--pick=incomplete"]])
def test_a_failed_sweep_offers_a_line_that_keeps_the_finished_logs(gpulaunch, late):
    sweep = ["queue", "S=1,2", "S.log", "test", "S", "=", "1"]
    said = gpulaunch(*sweep, status=1).stderr
    finished = (gpulaunch.folder / "1.log").stat()
    if late:
        said = gpulaunch(*sweep, *late, status=2).stderr
    gpulaunch(*offered_in(said), status=None)
    assert (gpulaunch.folder / "1.log").stat().st_mtime_ns == finished.st_mtime_ns
    assert "--pick" in offered_in(said)[:2] and offered_in(said)[-1] == "1"


def test_an_option_of_gpulaunch_is_moved_before_a_torchrun_that_it_would_run(gpulaunch):
    line = "plan --simulate pcie-4 torchrun --nproc_per_node=2 --gpu-ids 2,3 a.py --name b".split()
    offered = offered_in(gpulaunch(*line, status=2).stderr)
    assert offered[-3:] == ["a.py", "--name", "b"]
    plan = gpulaunch.json(*offered)
    assert [gpu["index"] for gpu in plan["ranks"][0]["gpus"]] == [2, 3]


def test_torchrun_offers_a_worker_for_each_of_the_gpus_named(gpulaunch):
    line = ["torchrun", "--simulate", "pcie-4", "--verify=none", "--gpu-ids", "2,3", "--no-python"]
    done = gpulaunch(*line, *PROGRAM)
    assert "[gpus-unused]" in done.stderr and done.stdout.count("it's 1") == 1
    done = gpulaunch(*offered_in(done.stderr))
    assert "[gpus-unused]" not in done.stderr and done.stdout.count("it's 2") == 2


@pytest.mark.parametrize("family", ["mpich", "openmpi"])
def test_tasks_that_lack_a_lost_gpu_are_told_how_many_to_start(gpulaunch, describe, family):
    machine = describe({"gpus": [{}, {"lost": "GPU is lost"}, {}]})
    [error] = [each for each in gpulaunch.json("plan", *machine, under=mpirun(family, 3),
                                               status=125)["findings"]
               if each["severity"] == "error"]
    assert error["id"] == "gpu-lost"
    [tasks] = re.findall(r"mpirun -n (\d+)", error["fix"])
    assert len(gpulaunch.json("plan", *machine, under=mpirun(family, tasks))["ranks"]) == 2


@pytest.mark.parametrize("typed, status, meant", [
    ("logs first", 127, "jobs logs"),
    ("version", 127, "--version"),
    ("explain last", 2, "jobs show last"),
    ("--nproc_per_node=2 a.py", 2, "gpulaunch torchrun"),
    ("queue LR=1,2 python a.py LR", 2, "log/LR.log before"),
])
def test_a_likely_slip_names_what_was_meant(gpulaunch, typed, status, meant):
    assert meant in gpulaunch(*typed.split(), status=status).stderr.partition("fix: ")[2]


def test_a_program_in_a_sweep_may_have_a_pick_of_its_own(gpulaunch):
    for _ in range(2):
        gpulaunch("queue", "S=1,2", "S.log", "echo", "S", "--pick", "failed")
    assert "\n1 --pick failed\n" in (gpulaunch.folder / "1.log").read_text()
