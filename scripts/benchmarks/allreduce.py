#!/usr/bin/env python3
"""Sets `check` and `bench` beside nccl-tests under Open MPI, as two ranks on one real GPU."""

import argparse
import functools
import statistics
import subprocess
import sys

from launch import SHARED, judge
from measure import GPULAUNCH, Command, medians, milliseconds, print_heading, print_row, wall_time

ONE_SIZE = ("-b", "64M", "-e", "64M")
LARGE_SIZES = ("-b", "16M", "-e", "128M", "-f", "2")


def nccl_tests(path: str, sizes: Command, iterations: int) -> Command:
    """Two ranks on one GPU need an NCCL_HOSTID each, as gpulaunch gives them."""
    rank = (
        "NCCL_HOSTID=host$OMPI_COMM_WORLD_RANK NCCL_SOCKET_IFNAME=lo NCCL_TESTS_DEVICE=0 "
        'exec "$@"'
    )
    return [
        "mpirun",
        "--allow-run-as-root",
        "--bind-to",
        "none",
        "-n",
        "2",
        "sh",
        "-c",
        rank,
        "sh",
        path,
        *sizes,
        "-n",
        str(iterations),
        "-w",
        "1",
    ]


def bench(sizes: Command, iterations: int) -> Command:
    return [GPULAUNCH, "bench", *SHARED, *sizes, "--iters", str(iterations), "--warmup", "1"]


def bus_bandwidths(command: Command) -> dict[int, float]:
    """By size, from the out-of-place and in-place times of a table that both programs print."""
    output = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120)
    rows = [line.split() for line in output.stdout.splitlines() if not line.startswith("#")]
    return {
        int(row[0]): int(row[0]) / 1e3 / statistics.mean([float(row[5]), float(row[9])])
        for row in rows
        if len(row) == 13
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("all_reduce_perf", help="nccl-tests' program, built with MPI=1")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    peer, rounds = arguments.all_reduce_perf, arguments.rounds

    commands = {
        "all_reduce_perf, 64 MiB, 3 iterations": nccl_tests(peer, ONE_SIZE, 3),
        "gpulaunch bench, the same": bench(ONE_SIZE, 3),
        "gpulaunch check": [GPULAUNCH, "check", *SHARED],
    }
    trials = {name: functools.partial(wall_time, argv) for name, argv in commands.items()}
    times = medians(trials, rounds)
    print_heading("Command", f"ms, median of {rounds}")
    for name, seconds in times.items():
        print_row(name, milliseconds(seconds))
    theirs, ours, check = times.values()

    runs = [
        (bus_bandwidths(nccl_tests(peer, LARGE_SIZES, 10)), bus_bandwidths(bench(LARGE_SIZES, 10)))
        for _ in range(rounds)
    ]
    print()
    print_heading("MiB", "all_reduce_perf, GB/s (range)", "bench, GB/s (range)")
    gaps = []
    for size in runs[0][0]:
        sides = [[run[side][size] for run in runs] for side in (0, 1)]
        print_row(
            size >> 20,
            *(f"{statistics.median(side):.3f} ({min(side):.2f}-{max(side):.2f})" for side in sides),
        )
        gaps.append(abs(statistics.median(sides[1]) / statistics.median(sides[0]) - 1))

    print()
    print_heading("Target", "Measured", "Limit", "")
    met = [
        judge("check / all_reduce_perf", check / theirs if check and theirs else None, 1),
        judge("bench / all_reduce_perf", ours / theirs if ours and theirs else None, 0.7),
        judge("largest gap in bandwidth, %", 100 * max(gaps), 5),
    ]
    return 0 if all(met) and all(times.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
