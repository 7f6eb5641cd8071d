#!/usr/bin/env python3
"""Times a verified launch on one real GPU, beside torchrun and a minimal hand-written program."""

import argparse
import functools
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Optional

from measure import (GPULAUNCH, Command, Trial, medians, milliseconds, print_heading, print_row,
                     wall_time)

SHARED = ("-n", "2", "--gpu-ids", "0", "--oversubscribe")
VERIFIED = "gpulaunch -n 2 --oversubscribe true"
UNVERIFIED = "the same with --verify none"
TORCHRUN = "torchrun --no-python true"
MINIMAL = "minimal_allreduce.cu"


def build_minimal(folder: str) -> Optional[str]:
    nvcc = shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")
    if nvcc is None:
        return None
    program = f"{folder}/minimal_allreduce"
    source = str(Path(__file__).with_name(MINIMAL))
    subprocess.run([nvcc, "-O2", "-arch=native", source, "-lnccl", "-o", program], check=True)
    return program


def verified_sizes(report: Path) -> list[str]:
    """The sizes that the verifier chose last. It goes by the clock, so they vary between runs."""
    curve = json.loads(report.read_text())["curve"]
    if not curve:
        sys.exit(f"no all-reduce was verified: see what `{VERIFIED}` says")
    return [str(point["bytes"]) for point in curve]


def judge(what: str, value: Optional[float], limit: float) -> bool:
    """A target whose peer is missing is reported as such, and does not fail."""
    verdict = "not measured" if value is None else "met" if value <= limit else "MISSED"
    print_row(what, "" if value is None else f"{value:.2f}", limit, verdict)
    return verdict != "MISSED"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds

    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "record.json")
        commands: dict[str, Command] = {
            VERIFIED: [GPULAUNCH, *SHARED, "--report", str(report), "true"],
            "the same with --verify ids": [GPULAUNCH, *SHARED, "--verify", "ids", "true"],
            UNVERIFIED: [GPULAUNCH, *SHARED, "--verify", "none", "true"],
        }
        wall_time(commands[VERIFIED])  # Fills the caches of files and PTX.
        print(f"The all-reduce's sizes at first, in bytes: {' '.join(verified_sizes(report))}\n")
        if shutil.which("torchrun"):
            commands[TORCHRUN] = ["torchrun", "--no-python", "true"]
        trials: dict[str, Trial] = {
            name: functools.partial(wall_time, argv) for name, argv in commands.items()
        }
        if built := build_minimal(folder):
            minimal: str = built
            trials[MINIMAL] = lambda: wall_time([minimal, *verified_sizes(report)])
        times = medians(trials, rounds)

    print_heading("Command", f"ms, median of {rounds}")
    for name, seconds in times.items():
        print_row(name, milliseconds(seconds))
    verified, unverified = times[VERIFIED], times[UNVERIFIED]
    if verified is None or unverified is None:
        return 1
    print()
    print_heading("Target", "Measured", "Limit", "")
    met = [judge("--verify none, ms", unverified * 1000, 60)]
    for name, limit in ((TORCHRUN, 0.25), (MINIMAL, 1.1)):
        peer = times.get(name)
        met.append(judge(f"verified launch / {name}", verified / peer if peer else None, limit))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
