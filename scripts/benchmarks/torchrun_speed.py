#!/usr/bin/env python3
"""Times gpulaunch torchrun beside torchrun: with empty workers, and with a small DDP training.

PyTorch is that of $GPULAUNCH_TORCH_PYTHON, or of this Python. With a GPU, the two workers share the
first one over NCCL; torchrun's get the variables that this needs from a shell, and verify nothing.
"""
import argparse
import os
import sys
from functools import partial

from measure import (GPULAUNCH, ROOT, Command, medians, milliseconds, print_heading, print_row,
                     wall_time)

PYTHON = os.environ.get("GPULAUNCH_TORCH_PYTHON", sys.executable)
SHARE_ONE_GPU = 'NCCL_HOSTID=slot$RANK NCCL_SOCKET_IFNAME=lo LOCAL_RANK=0 exec "$@"'
TWO_WORKERS = ["--standalone", "--nproc-per-node=2", "--no-python"]


def compare(job: str, theirs: Command, ours: Command, rounds: int) -> None:
    times = medians({"torchrun": partial(wall_time, theirs, 300),
                     "gpulaunch": partial(wall_time, ours, 300)}, rounds)
    slow, fast = times.values()
    ratio = f"{slow / fast:.1f}" if slow and fast else ""
    print_row(job, milliseconds(slow), milliseconds(fast), ratio)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds

    has_gpu = os.path.exists("/dev/nvidiactl")
    torchrun = [PYTHON, "-m", "torch.distributed.run", *TWO_WORKERS]
    gpulaunch = [GPULAUNCH, "torchrun", *TWO_WORKERS]
    if has_gpu:
        gpulaunch += ["--gpu-ids=0", "--oversubscribe"]
    backend = "nccl" if has_gpu else "gloo"
    training = [PYTHON, str(ROOT / "tests/e2e/programs/ddp.py"), backend]
    wrapper = ["sh", "-c", SHARE_ONE_GPU, "sh"] if has_gpu else []

    print_heading("2 workers", "torchrun, ms", "gpulaunch torchrun, ms", "ratio")
    compare("`true`, `--verify none`", [*torchrun, "true"], [*gpulaunch, "--verify=none", "true"],
            rounds)
    compare(f"DDP over {backend}" + (", verified" if has_gpu else ""),
            [*torchrun, *wrapper, *training], [*gpulaunch, *training], rounds)


if __name__ == "__main__":
    main()
