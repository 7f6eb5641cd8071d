#!/usr/bin/env python3
"""How fast `gpulaunch explain` reads logs of several kinds, beside `grep -c` on the same files."""

import argparse
import os
import random
import subprocess
import tempfile
import time
from pathlib import Path

RECORDED = Path(__file__).resolve().parents[2] / "tests" / "recorded" / "logs"


def samples() -> dict[str, bytes]:
    step = b"[3] epoch 7 step 12000 loss 0.48213 lr 3.0e-04 grad_norm 1.271 tokens/s 181234\n"
    return {
        "training lines": step,
        "NCCL_DEBUG=INFO": (RECORDED / "nccl-info.log").read_bytes(),
        "colour, CRLF": b"\x1b[32mINFO\x1b[0m \x1b[1mstep 12000\x1b[0m loss 0.48213 lr 3e-4\r\n",
        "random bytes": b"start" + random.Random(1).randbytes(1 << 20),
        "one endless line": b" 45%|#####     | 4500/10000 [01:02<01:15, 72.6it/s]\r",
        "empty lines": b"\n",
        "only tracebacks": (RECORDED / "torchrun-duplicate-gpu.log").read_bytes(),
        "only NCCL errors": (RECORDED / "torch-killed.rank0.log").read_bytes(),
        "only short errors": b"[1] RuntimeError: CUDA out of memory\n",
    }


def best_times(command: list[str], repeats: int) -> tuple[float, float]:
    """The least wall time and the least CPU time, in seconds."""
    walls, cpus = [], []
    for _ in range(repeats):
        before, start = os.times(), time.perf_counter()
        subprocess.run(command, stdout=subprocess.PIPE, check=False)
        walls.append(time.perf_counter() - start)
        cpus.append(sum(os.times()[2:4]) - sum(before[2:4]))
    return min(walls), max(min(cpus), 0.01)


def peak_megabytes(gpulaunch: str, log: bytes) -> float:
    """Read from /proc: getrusage would count the memory that the child had before its exec."""
    pipe = subprocess.PIPE
    with subprocess.Popen([gpulaunch, "explain", "-"], stdin=pipe, stdout=pipe) as explain:
        assert explain.stdin is not None
        explain.stdin.write(log)
        status = Path(f"/proc/{explain.pid}/status").read_text()
        explain.communicate()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gpulaunch")
    parser.add_argument("--megabytes", type=int, default=200)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    print("| Log | MB/s | MB per CPU second | grep -c, MB per CPU second | Peak memory, MB |")
    print("|---|---|---|---|---|")
    for name, sample in samples().items():
        log = sample * (args.megabytes * 10**6 // len(sample))
        with tempfile.NamedTemporaryFile() as file:
            file.write(log)
            file.flush()
            wall, cpu = best_times([args.gpulaunch, "explain", file.name], args.repeats)
            _, grep = best_times(["grep", "-acF", "out of memory", file.name], args.repeats)
        rates = " | ".join(f"{args.megabytes / seconds:.0f}" for seconds in (wall, cpu, grep))
        print(f"| {name} | {rates} | {peak_megabytes(args.gpulaunch, log):.1f} |", flush=True)


if __name__ == "__main__":
    main()
