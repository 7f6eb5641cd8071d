#!/usr/bin/env python3
"""Sets `bench` and `check` beside nccl-tests under Open MPI, as two ranks on one real GPU."""

import argparse
import statistics
import subprocess
import sys
import time
from pathlib import Path

from launch import SHARED, judge
from measure import GPULAUNCH, Command, medians, milliseconds, print_heading, print_row, wall_time

PEERS = {
    "all-reduce": "all_reduce_perf",
    "all-gather": "all_gather_perf",
    "reduce-scatter": "reduce_scatter_perf",
    "broadcast": "broadcast_perf",
    "all-to-all": "alltoall_perf",
    "sendrecv": "sendrecv_perf",
}
SIZE = ("-b", "64M", "-e", "64M")


def nccl_tests(program: Path, iterations: int) -> Command:
    """Two ranks on one GPU need an NCCL_HOSTID each, as gpulaunch gives them."""
    rank = (
        "NCCL_HOSTID=host$OMPI_COMM_WORLD_RANK NCCL_SOCKET_IFNAME=lo NCCL_TESTS_DEVICE=0 "
        'exec "$@"'
    )
    mpirun = ["mpirun", "--allow-run-as-root", "--bind-to", "none", "-n", "2"]
    return [*mpirun, "sh", "-c", rank, "sh", str(program), *SIZE, "-n", str(iterations), "-w", "1"]


def bench(collective: str, iterations: int) -> Command:
    options = ["--collective", collective, "--iters", str(iterations), "--warmup", "1"]
    return [GPULAUNCH, "bench", *SHARED, *SIZE, *options]


def run(command: Command) -> tuple[float, float]:
    """In seconds: a call, by the mean of the two times that both programs print, and the whole."""
    began = time.perf_counter()
    output = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120)
    whole = time.perf_counter() - began
    rows = [line.split() for line in output.stdout.splitlines() if not line.startswith("#")]
    (row,) = [row for row in rows if len(row) == 13]
    return statistics.mean([float(row[5]), float(row[9])]) / 1e6, whole


def spread(seconds: list[float]) -> str:
    least, most = min(seconds) * 1000, max(seconds) * 1000
    return f"{milliseconds(statistics.median(seconds))} ({least:.1f}-{most:.1f})"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of nccl-tests' programs, built with MPI=1")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--iters", type=int, default=30)
    parser.add_argument("--only", choices=PEERS, action="append")
    arguments = parser.parse_args()
    folder, rounds, iterations = arguments.folder, arguments.rounds, arguments.iters

    print(f"In ms: the median of {rounds}, and the range\n")
    print_heading("64 MiB", "A call, nccl-tests", "bench", "The command, nccl-tests", "bench")
    gaps, shares = [], []
    for name in arguments.only or PEERS:
        commands = (nccl_tests(folder / PEERS[name], iterations), bench(name, iterations))
        runs = [[run(command) for command in commands] for _ in range(rounds)]
        columns = [[pair[side][what] for pair in runs] for what in (0, 1) for side in (0, 1)]
        print_row(name, *map(spread, columns))
        their_call, our_call, their_whole, our_whole = [statistics.median(each) for each in columns]
        gaps.append(abs(our_call / their_call - 1))
        shares.append(our_whole / their_whole)

    trials = {
        "all_reduce_perf, 3 iterations": lambda: wall_time(
            nccl_tests(folder / PEERS["all-reduce"], 3)
        ),
        "gpulaunch bench, the same": lambda: wall_time(bench("all-reduce", 3)),
        "gpulaunch check": lambda: wall_time([GPULAUNCH, "check", *SHARED]),
    }
    times = medians(trials, rounds)
    print()
    print_heading("Command", "ms")
    for name, seconds in times.items():
        print_row(name, milliseconds(seconds))
    theirs, ours, check = times.values()

    print()
    print_heading("Target", "Measured", "Limit", "")
    met = [
        judge("largest gap in a call's time, %", 100 * max(gaps), 5),
        judge("bench / nccl-tests, at most", max(shares), 1),
        judge("the same, of 3 all-reduces", ours / theirs if ours and theirs else None, 0.7),
        judge("check / all_reduce_perf", check / theirs if check and theirs else None, 1),
    ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
