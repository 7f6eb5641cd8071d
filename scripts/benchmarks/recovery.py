#!/usr/bin/env python3
"""Times an elastic job from the loss of a node to its new workers, beside torchrun.

Three nodes meet on loopback with the same options, `--nnodes 2:3 --max-restarts 3`, and otherwise
their defaults. Their workers all-reduce over Gloo. One node's processes are then killed, or stopped
so that it falls silent. PyTorch is that of $GPULAUNCH_TORCH_PYTHON, or of this Python.
"""
import argparse
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Optional

from measure import GPULAUNCH, Command, medians, print_heading, print_row, start

PYTHON = os.environ.get("GPULAUNCH_TORCH_PYTHON", sys.executable)
WORKER = """
import os, sys, time
def note(name):
    open(f"{sys.argv[1]}/{name}.{os.environ['WORLD_SIZE']}.{os.environ['RANK']}", "w").close()
note("started")
import torch, torch.distributed as dist
dist.init_process_group("gloo")
note("working")
while True:
    dist.all_reduce(torch.ones(1))
    time.sleep(0.1)
"""
LIMIT_S = 150

# Without this, torchrun's new workers call the store of the round before, and never come up.
os.environ.update(TORCH_DISABLE_SHARE_RDZV_TCP_STORE="1")
os.environ.update(CUDA_VISIBLE_DEVICES="", GLOO_SOCKET_IFNAME="lo", GPULAUNCH_TOKEN="benchmark")


def signal_tree(pid: int, how: int) -> None:
    listed = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, text=True)
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGSTOP)
    for child in listed.stdout.split():
        signal_tree(int(child), how)
    with suppress(ProcessLookupError):
        os.kill(pid, how)


def await_files(folder: str, pattern: str, count: int) -> bool:
    deadline = time.monotonic() + LIMIT_S
    while len(list(Path(folder).glob(pattern))) < count and time.monotonic() < deadline:
        time.sleep(0.005)
    return time.monotonic() < deadline


def time_recovery(launcher: Command, how: int) -> Optional[float]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = "--nnodes=2:3 --max-restarts=3 --rdzv-backend=c10d --rdzv-id=1 --local-addr=127.0.0.1"
    if launcher[0] == GPULAUNCH:
        options = options.rpartition(" ")[0]
    with tempfile.TemporaryDirectory() as folder:
        words = [*launcher, *options.split(), f"--rdzv-endpoint=127.0.0.1:{port}"]
        worker = ["--no-python", PYTHON, "-c", WORKER, folder]
        nodes = [start([*words, f"--rdzv-conf=is_host={int(n == 0)}", *worker]) for n in range(3)]
        try:
            if not await_files(folder, "working.3.*", 3):
                return None
            began = time.monotonic()
            signal_tree(nodes[2].pid, how)
            return time.monotonic() - began if await_files(folder, "started.2.*", 2) else None
        finally:
            for node in nodes:
                signal_tree(node.pid, signal.SIGKILL)
                node.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    launchers = {
        "torchrun": [PYTHON, "-m", "torch.distributed.run"],
        "gpulaunch": [GPULAUNCH, "torchrun"],
    }
    print_heading("A node is", "torchrun, s", "gpulaunch torchrun, s")
    for fault, how in (("killed", signal.SIGKILL), ("silent", signal.SIGSTOP)):
        trials = {name: partial(time_recovery, words, how) for name, words in launchers.items()}
        times = medians(trials, rounds).values()
        print_row(fault, *(f"over {LIMIT_S}" if each is None else f"{each:.2f}" for each in times))


if __name__ == "__main__":
    main()
