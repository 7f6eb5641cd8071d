#!/usr/bin/env python3
"""What watching costs: gpulaunch's CPU time, and the speed of a GPU-bound program.

Options that this script does not know, such as --simulate or -n, go to gpulaunch.
"""

import argparse
import statistics
import subprocess
import sys
import time
from pathlib import Path

HOLD_A_CONTEXT = """
import ctypes, sys, time
cuda, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
assert cuda.cuInit(0) == 0 and cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
print("ready", flush=True)
time.sleep(float(sys.argv[1]))
print(0)
"""

MULTIPLY = """
import sys, time, torch
matrix = torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16)
def products_per_second(seconds):
    start, count = time.monotonic(), 0
    while time.monotonic() < start + seconds:
        for _ in range(20):
            matrix @ matrix
        torch.cuda.synchronize()
        count += 20
    return count / (time.monotonic() - start)
products_per_second(1)
print("ready", flush=True)
print(products_per_second(float(sys.argv[1])))
"""


def own_cpu_seconds(pid: int) -> float:
    """Of gpulaunch's processes from `pid` down: not of the ranks."""
    process = Path(f"/proc/{pid}")
    if not (process / "comm").read_text().startswith(("gpulaunch", "gl-agent")):
        return 0
    total = 0.0
    for task in (process / "task").iterdir():
        total += sum(own_cpu_seconds(int(n)) for n in (task / "children").read_text().split())
    # The process's CPU clock, as clock_getcpuclockid gives it. /proc counts in steps of 10 ms.
    return total + time.clock_gettime((~pid << 3) | 2)


def measure(command: list[str], seconds: float) -> tuple[float, float]:
    """gpulaunch's share of one core in the steady state, and the program's own rate."""
    with subprocess.Popen([*command, str(seconds + 2)], stdout=subprocess.PIPE, text=True) as job:
        assert job.stdout is not None
        job.stdout.readline()
        time.sleep(1)
        before, start = own_cpu_seconds(job.pid), time.monotonic()
        time.sleep(seconds)
        share = (own_cpu_seconds(job.pid) - before) / (time.monotonic() - start)
        return share, float(job.stdout.read().split()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("gpulaunch")
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--pairs", type=int, default=3, help="runs with and without the watcher")
    parser.add_argument("--idle", action="store_true", help="hold a context; needs no PyTorch")
    args, options = parser.parse_known_args()
    program = [sys.executable, "-c", HOLD_A_CONTEXT if args.idle else MULTIPLY]
    rates: dict[bool, list[float]] = {True: [], False: []}
    for pair in range(args.pairs):
        # The order alternates, since a GPU slows as it warms.
        for watched in (pair % 2 == 0, pair % 2 == 1):
            command = [args.gpulaunch, "--verify", "none", *options]
            command += program if watched else ["--no-watch", *program]
            share, rate = measure(command, args.seconds)
            rates[watched].append(rate)
            speed = "" if args.idle else f", {rate:.1f} products/s"
            print(f"{'watched' if watched else '--no-watch'}: {share:.3%} of a core{speed}")
    if not args.idle:
        print(f"slowdown: {1 - statistics.mean(rates[True]) / statistics.mean(rates[False]):.2%}")


if __name__ == "__main__":
    main()
