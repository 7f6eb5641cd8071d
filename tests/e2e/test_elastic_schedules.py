"""Seeded schedules of deaths, returns and signals in an elastic job, some during its recovery.

None may leave an orphan, a hang, two holders of a rank or a wrong status. A few run by default;
GPULAUNCH_TEST_SCHEDULES=1000 runs that many.
"""

import os
import random
import signal
import time

import pytest
from conftest import DEADLINE
from processes import stat_fields, survivors, wait_until
from test_agents import TOKEN, port  # noqa: F401

NODES = 4
# A rank and its children hold a lock, which the next holder of that rank must find free.
RANK = """exec 9>lock.$RANK; flock -n 9 || touch double
[ $((RANK + TORCHELASTIC_RESTART_COUNT)) != 2 ] || trap '' TERM
echo $$ > pid.$NODE; echo $WORLD_SIZE >> sizes
until [ -e end ]; do sleep 0.05; done
touch ended.$TORCHELASTIC_RESTART_COUNT.$WORLD_SIZE.$RANK"""
EVENTS = ["kill"] * 3 + ["return"] * 4 + ["kill-agent", "stop-agent", "kill-rank", "terminate"]


class Job:
    def __init__(self, gpulaunch, port, shape):
        self.gpulaunch = gpulaunch
        self.words = f"""{shape} --rendezvous 127.0.0.1:{port} --no-gpu --max-restarts 99
            --grace 0.2 --link-timeout 4 --join-timeout 6""".split()
        self.nodes = {}  # The latest start of each.
        self.struck = set()
        self.returned = set()
        self.signalled = self.killed_rank = False
        for number in range(NODES):
            self.start(number)

    def start(self, number):
        env = {"GPULAUNCH_TOKEN": TOKEN, "NODE": number}
        words = [*self.words, "--node-rank", number, "sh", "-c", RANK]
        self.nodes[number] = self.gpulaunch.start(*words, env=env)

    def send(self, number, name, how):
        """To the node's process of that name, which descends from the one that the test started."""
        parents = {self.nodes[number].pid}
        for wanted in ("gl-agent", "sh"):
            found = [
                pid
                for pid, comm in survivors(self.gpulaunch).items()
                if comm == wanted and int((stat_fields(pid) + [0])[1]) in parents
            ]
            if wanted == name and found:
                try:
                    os.kill(found[0], how)
                    return True
                except ProcessLookupError:
                    break
            parents = set(found)
        return False

    def apply(self, event, number):
        process = self.nodes[number]
        if event == "return":
            gone = [n for n in range(1, NODES) if self.nodes[n].poll() is not None]
            if gone:
                self.start(gone[0])
                self.returned.add(self.nodes[gone[0]])
        elif event == "kill-rank":
            self.killed_rank |= self.send(number, "sh", signal.SIGKILL)
        elif event in ("kill", "terminate"):
            process.send_signal(signal.SIGKILL if event == "kill" else signal.SIGTERM)
            self.signalled |= event == "terminate"
            self.struck.add(process)
        elif self.send(number, "gl-agent", signal.SIGKILL if "kill" in event else signal.SIGSTOP):
            self.struck.add(process)


@pytest.mark.parametrize("seed", range(int(os.environ.get("GPULAUNCH_TEST_SCHEDULES", 8))))
def test_a_random_schedule(gpulaunch, port, seed):
    choose = random.Random(seed)
    is_range = seed % 2 == 0
    job = Job(gpulaunch, port, "--nnodes 2:4" if is_range else "--nnodes 4 --spare-nodes 2")
    folder = gpulaunch.folder
    wait_until(lambda: (folder / "sizes").exists(), "the first rank")
    for _ in range(choose.randint(1, 7)):
        time.sleep(choose.choice([0, 0.003, 0.02, 0.1, 0.3]) * choose.random() * 2)
        job.apply(choose.choice(EVENTS), 0 if choose.random() < 0.05 else choose.randrange(1, 4))
    gpulaunch.write("end", "")

    logs = [process.communicate(timeout=DEADLINE)[1] for process in gpulaunch.started]
    wait_until(lambda: not survivors(gpulaunch), "every process has gone")
    assert not (folder / "double").exists(), logs
    sizes = set((folder / "sizes").read_text().split())
    assert sizes <= ({"2", "3", "4"} if is_range else {"2"}), logs
    assert not any("launcher-failed" in log and "agent was ended" not in log for log in logs), logs

    first = job.nodes[0]
    unhurt = [p for p in gpulaunch.started[1:] if p not in job.struck and p not in job.returned]
    allowed = {0}
    if first in job.struck or len(unhurt) < 1:
        allowed.add(125)
    if job.signalled and (first in job.struck or not is_range):
        # A signal that comes while a failed job ends leaves it the failure's status.
        allowed |= {143, 137} if job.killed_rank else {143}
    if first in job.struck:
        assert all(process.returncode in allowed for process in unhurt), logs
    else:
        assert first.returncode in allowed, logs
        assert all(process.returncode == first.returncode for process in unhurt), logs
    if first.returncode == 0:
        ended = [path.name.split(".")[1:] for path in folder.glob("ended.*")]
        attempt, size, _ = max(ended, key=lambda words: int(words[0]))
        assert sum(words[0] == attempt for words in ended) == int(size), logs
