"""The tasks of one node ask the driver once, unless they may see different things."""

import json
import os
import signal

import pytest
from conftest import DEADLINE
from processes import stat_fields, survivors, wait_until
from test_agents import mpirun

TASKS = 4
# Long enough for every task to arrive while the first is asking.
SLOW = {"gpus": [{}] * TASKS, "faults": [{"call": "nvmlInit", "delay_s": 2}]}


def plan_in_tasks(gpulaunch, machine, before, *options, status=0):
    """The plan, and the number of probes, which glibc's loader notes as they start."""
    traces = gpulaunch.folder / "traces"
    traces.mkdir()
    under = [*mpirun("mpich", TASKS), "sh", "-c", f'exec {before} "$@"', "sh"]
    env = {"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": traces / "trace"}
    done = gpulaunch("plan", "--json", *machine, *options, under=under, env=env, status=status)
    probes = sum("/gpulaunch-probe" in trace.read_text() for trace in traces.iterdir())
    return json.loads(done.stdout), probes


def test_tasks_share_a_probe_and_keep_their_own_cpus(gpulaunch, describe):
    cpus = sorted(os.sched_getaffinity(0))[:2]
    if len(cpus) < 2:
        pytest.skip("needs two CPUs")
    bind = f"taskset -c $((PMI_RANK % 2 ? {cpus[1]} : {cpus[0]}))"
    plan, probes = plan_in_tasks(gpulaunch, describe(SLOW), bind)
    assert 0 < probes < TASKS
    assert len({rank["gpus"][0]["uuid"] for rank in plan["ranks"]}) == TASKS
    for rank in plan["ranks"]:
        assert rank["cpus"] in ([], [cpus[rank["rank"] % 2]])


@pytest.mark.parametrize("before", ["env NCCL_BUFFSIZE=$((4096 << PMI_RANK))",
                                    "prlimit --memlock=$((4096 << PMI_RANK)):"])
def test_a_task_that_may_see_something_else_asks_alone(gpulaunch, describe, before):
    assert plan_in_tasks(gpulaunch, describe(SLOW), before)[1] == TASKS


@pytest.mark.parametrize("fault, id", [({"hang": True}, "driver-hung"),
                                       ({"delay_s": 1, "error": 18}, "driver-mismatch")])
def test_a_fault_of_the_shared_probe_is_one_finding(gpulaunch, describe, fault, id):
    machine = describe({**SLOW, "faults": [{"call": "nvmlInit", **fault}]})
    plan, _ = plan_in_tasks(gpulaunch, machine, "", "--verify-timeout", 3, "--join-timeout", 60,
                            status=125)
    assert [each["id"] for each in plan["findings"] if each["severity"] == "error"] == [id]


def test_a_task_asks_alone_once_the_one_that_asks_for_it_has_stopped(gpulaunch, describe):
    options = ["--verify-timeout", 4, "--link-timeout", 60, "--join-timeout", 60]
    job = gpulaunch.start("plan", "--json", *describe(SLOW), *options, under=mpirun("mpich", 2))

    def askers():
        probes = [pid for pid, name in survivors(gpulaunch).items() if name == "gpulaunch-probe"]
        return {int(parent) for pid in probes for parent in stat_fields(pid)[1:2]}

    first = wait_until(askers, "a task to ask the driver").pop()
    os.kill(first, signal.SIGSTOP)
    try:
        wait_until(lambda: askers() - {first}, "the other task to ask")
    finally:
        os.kill(first, signal.SIGCONT)
    plan = json.loads(job.communicate(timeout=DEADLINE)[0])
    assert len(plan["ranks"]) == 2 and job.returncode == 0
