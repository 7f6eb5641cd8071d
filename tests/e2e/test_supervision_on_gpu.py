import subprocess
import sys
import time

import pytest

from processes import read_lines, survivors, wait_until

HOLDER = """
import ctypes, os, signal
if os.fork():
    signal.pause()
os.setsid()
cuda, context, memory = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_uint64()
assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
assert cuda.cuCtxSetCurrent(context) == 0
assert cuda.cuMemAlloc_v2(ctypes.byref(memory), ctypes.c_size_t(1 << 30)) == 0
print("holding")
signal.pause()
"""


def used_mib():
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return sum(map(int, subprocess.check_output(query).split()))


@pytest.mark.gpu
def test_sigkill_of_gpulaunch_frees_the_gpu_memory_of_detached_grandchildren(gpulaunch):
    before = used_mib()
    job = gpulaunch.start(
        "-n", 2, "--oversubscribe", "--verify", "none", sys.executable, "-c", HOLDER
    )
    assert read_lines(job.stdout, 2) == ["holding"] * 2
    assert used_mib() > before + 2000
    killed = time.monotonic()
    job.kill()
    wait_until(lambda: used_mib() < before + 100 and not survivors(gpulaunch), "free memory")
    print(f"the memory was free {time.monotonic() - killed:.2f} s after SIGKILL")
