#!/usr/bin/env python3
"""Times gpulaunch queue: many trivial jobs beside its peers, and the handing on of a GPU.

Set KALDI_RUN_PL to a copy of Kaldi's run.pl to have it among the peers.
"""
import argparse
import os
import statistics
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from measure import GPULAUNCH, Command, medians, milliseconds, print_heading, print_row, wall_time

# Bash reads the clock itself, so that starting another program is no part of the figure.
TIMED_JOB = ["echo", "$CUDA_VISIBLE_DEVICES", "$EPOCHREALTIME", ">>times", ";", "sleep", "0.1JOB",
             ";", "echo", "$CUDA_VISIBLE_DEVICES", "$EPOCHREALTIME", ">>times"]


def throughput(jobs: int, rounds: int, machine: list[str]) -> None:
    at_once = str(len(os.sched_getaffinity(0)))
    words = ["--max-jobs-run", at_once, f"JOB=1:{jobs}", "log/JOB.log", "true"]
    commands: dict[str, Command] = {
        "gpulaunch queue": [GPULAUNCH, "queue", *words],
        "gpulaunch queue --gpu 1": [GPULAUNCH, "queue", *machine, "--gpu", "1", *words],
        "xargs -P, a bash and a log each": [
            "sh", "-c", f"seq {jobs} | xargs -P {at_once} -I% bash -c 'true >log/%.log'"]}
    if "KALDI_RUN_PL" in os.environ:
        commands["run.pl"] = ["perl", os.environ["KALDI_RUN_PL"], *words]
    print_heading(f"{jobs} jobs of `true`, at most {at_once} at once", "ms")
    trials = {name: partial(wall_time, command, 300) for name, command in commands.items()}
    for name, seconds in medians(trials, rounds).items():
        print_row(name, milliseconds(seconds))


def handover_gaps(ranges: list[str], machine: list[str]) -> list[float]:
    """The times from one job's last command to the next one's first, on the same GPU."""
    Path("times").write_text("")
    queues = [subprocess.Popen([GPULAUNCH, "queue", *machine, "--gpu", "1", f"JOB={jobs}",
                                "log/JOB.log", *TIMED_JOB], stderr=subprocess.DEVNULL,
                               env={**os.environ, "LC_ALL": "C"}) for jobs in ranges]
    if any([queue.wait() for queue in queues]):
        raise SystemExit("a queue failed")
    by_gpu: dict[str, list[float]] = {}
    for line in Path("times").read_text().splitlines():
        gpu, time = line.split()
        by_gpu.setdefault(gpu, []).append(float(time))
    return [start - end for times in by_gpu.values()
            for end, start in zip(times[1::2], times[2::2])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--simulate", metavar="MACHINE", help="for a machine with no GPU")
    options = parser.parse_args()
    machine = ["--simulate", options.simulate] if options.simulate else []
    if options.simulate:
        print(f"The GPUs are SIMULATED: {options.simulate}\n")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        throughput(options.jobs, options.rounds, machine)
        print()
        print_heading("A freed GPU goes to the next job", "median ms", "worst ms")
        for name, ranges in (("of one queue of 32", ["1:32"]),
                             ("of 16 separate queues", [str(job) for job in range(1, 17)])):
            gaps = handover_gaps(ranges, machine)
            print_row(name, milliseconds(statistics.median(gaps)), milliseconds(max(gaps)))


if __name__ == "__main__":
    main()
