#!/usr/bin/env python3
"""What gpulaunch adds under mpirun, and how its rendezvous grows with the job.

Every agent runs on this machine, over loopback.
"""

import argparse
import os
import shutil
import socket
import statistics
import subprocess
import time
from pathlib import Path

from measure import BUILD, GPULAUNCH

RUNS = 21
SIZES = (64, 256, 1024)
DEADLINE_S = 600


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def time_ms(command: list[str]) -> float | None:
    """None if it hangs, as Open MPI now and then does when its tasks exit at once."""
    start = time.perf_counter()
    try:
        subprocess.run(command, check=True, capture_output=True, timeout=10)
    except subprocess.TimeoutExpired:
        return None
    return 1000 * (time.perf_counter() - start)


def compare_under(mpirun: list[str], gpulaunch: str, tasks: int) -> None:
    bare = [*mpirun, "-n", str(tasks)]
    wrapped = [*bare, gpulaunch, "--simulate", "hgx-8", "--verify", "none"]
    # In turns, so that both see the same noise.
    pairs = [(time_ms([*bare, "true"]), time_ms([*wrapped, "true"])) for _ in range(RUNS)]
    without, with_it = (statistics.median(filter(None, times)) for times in zip(*pairs))
    print(f"| {mpirun[0]} | {tasks} | {without:.0f} | {with_it:.0f} | {with_it - without:+.0f} |")


def time_rendezvous(program: Path, agents: int) -> dict[str, float]:
    runs = []
    for _ in range(3):
        command = [str(program), str(agents), str(free_port())]
        words = subprocess.check_output(command, text=True, timeout=DEADLINE_S).split()
        runs.append(dict(zip(words[::2], map(float, words[1::2]))))
    return {name: statistics.median(run[name] for run in runs) for name in runs[0]}


def time_whole_job(gpulaunch: str, agents: int) -> float:
    """From starting the first gpulaunch until the last has exited."""
    options = [
        "--nnodes",
        str(agents),
        "--rendezvous",
        f"127.0.0.1:{free_port()}",
        "--no-gpu",
        "-q",
    ]
    env = {**os.environ, "GPULAUNCH_TOKEN": os.urandom(16).hex()}
    start = time.perf_counter()
    nodes = [
        subprocess.Popen(
            [gpulaunch, *options, "--node-rank", str(node), "true"],
            env=env,
            stdin=subprocess.DEVNULL,
        )
        for node in range(agents)
    ]
    if any([node.wait(DEADLINE_S) for node in nodes]):
        raise SystemExit("a node failed")
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only-mpirun", action="store_true", help="an archive can run that part")
    only_mpirun = parser.parse_args().only_mpirun
    print(f"{len(os.sched_getaffinity(0))} CPUs, load average {os.getloadavg()[0]:.1f}\n")
    print(
        "| Launcher | Tasks | `true`, ms | Through gpulaunch, ms | Added |\n|---|---|---|---|---|"
    )
    open_mpi = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
    for mpirun in (open_mpi, ["mpirun.mpich"]):
        for tasks in (2, 4, 8) if shutil.which(mpirun[0]) else ():
            compare_under(mpirun, GPULAUNCH, tasks)
    if only_mpirun:
        return

    print(
        "\n| Agents | Join and gather, s | All-gather, s | Leader, MiB "
        "| Any other, MiB | Whole job, s |"
    )
    print("|---|---|---|---|---|---|")
    for agents in SIZES:
        seen = time_rendezvous(BUILD / "tests" / "rendezvous", agents)
        print(
            f"| {agents} | {seen['rendezvous_s']:.2f} | {seen['all_gather_s']:.2f} "
            f"| {seen['leader_kib'] / 1024:.1f} | {seen['others_kib'] / 1024:.1f} "
            f"| {time_whole_job(GPULAUNCH, agents):.1f} |"
        )


if __name__ == "__main__":
    main()
