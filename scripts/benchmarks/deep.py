#!/usr/bin/env python3
"""Runs `check --deep` again and again on a sound GPU: its time, coverage, rates and alarms.

The peer of its memory test is the driver's own device-to-device copy, which the same run times.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time

from launch import judge
from measure import GPULAUNCH, print_heading, print_row

RATES = "memory_gbps copy_gbps fp32_tflops fp64_tflops tensor_tflops from_host_gbps to_host_gbps"


def run(cache: str) -> dict[str, float]:
    command = [GPULAUNCH, "check", "--deep", "--json", "--gpu-ids", "0"]
    began = time.perf_counter()
    output = subprocess.run(
        command, stdout=subprocess.PIPE, env={**os.environ, "CUDA_CACHE_PATH": cache}, timeout=120
    )
    seconds = time.perf_counter() - began
    document = json.loads(output.stdout)
    (gpu,) = document["deep"]
    return {
        "seconds": seconds,
        "alarms": {"name": "deep", "status": "pass"} not in document["checks"],
        "memory tested, %": 100 * gpu["tested_mib"] / gpu["memory_mib"],
        "memory test / driver's copy": gpu["memory_gbps"] / gpu["copy_gbps"],
        **{name: gpu[name] for name in RATES.split() if name in gpu},
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=20)
    rounds = parser.parse_args().rounds
    # In an empty cache, so that the first run has the driver compile the kernels.
    with tempfile.TemporaryDirectory() as cache:
        runs = [run(cache) for _ in range(rounds)]
    figures = {name: [each[name] for each in runs] for name in runs[0]}

    print_heading(f"Of {rounds} runs", "First", "Least", "Median", "Most")
    for name, values in figures.items():
        summary = (values[0], min(values), statistics.median(values), max(values))
        print_row(name, *(f"{value:.4g}" for value in summary))
    print()
    print_heading("Target, in the worst run", "Measured", "Limit", "")
    met = [
        judge("seconds", max(figures["seconds"]), 5),
        judge("memory left out, %", 100 - min(figures["memory tested, %"]), 10),
        judge("behind the copy, %", 100 - 100 * min(figures["memory test / driver's copy"]), 10),
        judge("false alarms, in all", sum(figures["alarms"]), 0),
    ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
