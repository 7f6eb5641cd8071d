"""The Dask example, with real dask.distributed on simulated GPUs."""

import re
import sys

import pytest
from conftest import ROOT

EXAMPLE = ROOT / "examples" / "dask_workers.py"
# As a library does that starts CUDA when it is imported, before Dask could set a worker's mask.
EARLY_CUDA = f"""
import ctypes, runpy
assert ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
runpy.run_path({str(EXAMPLE)!r}, run_name="__main__")
"""


@pytest.mark.parametrize("early", [False, True], ids=["plain", "after an import starts CUDA"])
def test_each_worker_computes_on_its_own_planned_gpu(gpulaunch, early):
    pytest.importorskip("distributed", reason="needs dask.distributed")
    machine = ("--simulate", "workstation-2" if early else "pcie-4")
    script = gpulaunch.write("early.py", EARLY_CUDA) if early else EXAMPLE
    output = gpulaunch(*machine, sys.executable, script,
                       env={"DASK_TEMPORARY_DIRECTORY": gpulaunch.folder}).stdout
    planned = [rank["gpus"][0]["uuid"] for rank in gpulaunch.json("plan", *machine)["ranks"]]
    assert re.findall(r"rank-\d computes on (\S+)", output) == planned
    assert f"{len(planned)} workers, {len(planned)} distinct GPUs" in output
