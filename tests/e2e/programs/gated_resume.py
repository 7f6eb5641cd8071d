"""examples/resume.py, which stops in each of its first attempts until a fault ends that attempt.

GATES has a word for each: at `all` every rank sleeps, and at `one` the last rank does.
"""

import os
import sys
import time
from pathlib import Path

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).parents[3] / "examples"))
import resume  # noqa: E402

attempt, rank = int(os.environ["TORCHELASTIC_RESTART_COUNT"]), int(os.environ["RANK"])
gates = os.environ.get("GATES", "").split()
make_batch = resume.make_batch


def gated(step, device):
    # Three steps after a checkpoint, so that there is work to do again.
    if attempt < len(gates) and step == 10 * attempt + 13:
        Path(f"at.{attempt}.{rank}").write_text(f"{os.uname().nodename} {os.getpid()}\n")
        if gates[attempt] == "all" or rank == int(os.environ["WORLD_SIZE"]) - 1:
            time.sleep(600)
    return make_batch(step, device)


resume.make_batch = gated
sys.argv += ["--steps", "60", "--save-every", "10"]
resume.main()
