"""Finds a test's processes, and waits for what they do."""

import time
from pathlib import Path

from conftest import DEADLINE

CPU_JOB = ("--no-gpu", "-q")


def wait_until(condition, what="the condition"):
    """For states that the kernel offers no event for. Returns the condition's value."""
    deadline = time.monotonic() + DEADLINE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.002)
    return value


def stat_fields(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return ["gone"]


def state(pid):
    return stat_fields(pid)[0]


def marked(scope):
    """The live processes whose environment has this lease scope, as {pid: name}."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            if f"GPULAUNCH_LEASE_SCOPE={scope}\0".encode() in (folder / "environ").read_bytes():
                found[int(folder.name)] = (folder / "comm").read_text().strip()
        except OSError:
            continue
    return found


def survivors(gpulaunch):
    return marked(gpulaunch.env["GPULAUNCH_LEASE_SCOPE"])


def agent_of(process):
    """The pid of the agent of a running gpulaunch."""
    children = (p.name for p in Path("/proc").glob("[0-9]*"))
    return next(int(p) for p in children if stat_fields(p)[1:2] == [str(process.pid)])


def read_lines(stream, count):
    return [stream.readline().rstrip("\n") for _ in range(count)]


def finish(process):
    """Its status, and the rest of its stdout and stderr."""
    out = process.stdout.read() if process.stdout else None
    err = process.stderr.read() if process.stderr else None
    return process.wait(DEADLINE), out, err
