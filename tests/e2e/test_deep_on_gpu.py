"""The deep check on a real GPU: that it passes a sound one, and that it can fail."""

import ctypes
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import ROOT

pytestmark = pytest.mark.gpu
DEEP = ("--deep", "--gpu-ids", "0", "--verify", "none")
SM = 7
# The module, the first instruction of each kind, and the bit of its result to flip on one SM.
INSTRUCTIONS = {
    "integer": ("deep", r"mad\.lo\.s32\s+(%r\d+), [^;]*, 739982445, 1;", "xor.b32 {0}, {0}, 1"),
    "fp32": ("deep", r"fma\.rn\.f32\s+(%f\d+),[^;]*;", "xor.b32 {0}, {0}, 1"),
    "fp64": ("deep", r"fma\.rn\.f64\s+(%fd\d+),[^;]*;", "xor.b64 {0}, {0}, 1"),
    "tensor": ("tensor", r"wmma\.mma\S*\s+\{(%f\d+),[^;]*;", "add.f32 {0}, {0}, 0f3F800000"),
}


def real_library(name):
    ctypes.CDLL(name)
    stem = re.escape(name.removesuffix(".1"))
    return re.search(rf"/\S*/{stem}\S*", Path("/proc/self/maps").read_text())[0]


@pytest.fixture
def faulty(gpulaunch):
    """The variables that put programs/faulty_cuda.c between gpulaunch and the driver."""
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    folder = gpulaunch.folder
    source = ROOT / "tests" / "e2e" / "programs" / "faulty_cuda.c"
    build = ["cc", "-shared", "-fPIC", source, real_library("libcuda.so.1"), "-ldl"]
    subprocess.run([*build, "-o", folder / "libcuda.so.1"], check=True)
    (folder / "libnvidia-ml.so.1").symlink_to(real_library("libnvidia-ml.so.1"))
    return {"GPULAUNCH_DRIVER_DIR": folder}


def errors(document):
    return [finding for finding in document["findings"] if finding["severity"] == "error"]


def test_a_sound_gpu_passes_with_nearly_all_of_it_tested(gpulaunch):
    document = gpulaunch.json("check", *DEEP)
    assert {"name": "deep", "status": "pass"} in document["checks"]
    (gpu,) = document["deep"]
    assert gpu["tested_mib"] >= 0.9 * gpu["memory_mib"]
    assert gpu["tested_sms"] == gpu["sms"] > 0
    assert gpu["sm_mhz"] > 0 and gpu["pcie_width"] > 0


def test_one_flipped_bit_of_the_memory_is_found_where_it_is(gpulaunch, faulty):
    log = gpulaunch.folder / "address"
    document = gpulaunch.json("check", *DEEP, env={**faulty, "FAULTY_WORD_LOG": log}, status=1)
    (gpu,) = document["deep"]
    assert [(one["id"], one["gpus"]) for one in errors(document)] == [
        ("gpu-memory-corrupt", [gpu["uuid"]])
    ]
    (word,) = gpu["first_bad_words"]
    assert (gpu["bad_words"], word["address"]) == (1, log.read_text())
    assert int(word["expected"], 16) ^ int(word["found"], 16) == 1 << 37


@pytest.mark.parametrize("unit", INSTRUCTIONS)
def test_a_wrong_last_bit_on_one_sm_is_found_there(gpulaunch, faulty, unit):
    module, instruction, change = INSTRUCTIONS[unit]
    ptx = (ROOT / "runtime" / "verifier" / "deep" / f"{module}.ptx").read_text()
    found = re.search(instruction, ptx)
    fault = (
        f"{{ .reg .pred bad; .reg .b32 sm; mov.u32 sm, %smid; setp.eq.u32 bad, sm, {SM};"
        f" @bad {change.format(found[1])}; }}"
    )
    file = gpulaunch.write("faulty.ptx", ptx[: found.end()] + fault + ptx[found.end() :])
    document = gpulaunch.json("check", *DEEP, env={**faulty, "FAULTY_PTX": file}, status=1)
    assert [one["id"] for one in errors(document)] == ["gpu-miscomputes"]
    assert [(one["sm"], one["unit"]) for one in document["deep"][0]["wrong_sms"]] == [(SM, unit)]


def test_a_driver_that_cannot_load_the_kernels_gives_unknown(gpulaunch):
    env = {"CUDA_DISABLE_PTX_JIT": "1", "CUDA_CACHE_DISABLE": "1"}
    checks = gpulaunch.json("check", *DEEP, env=env)["checks"]
    assert [check["status"] for check in checks if check["name"] == "deep"] == ["unknown"]


def test_a_node_is_like_its_own_snapshot(gpulaunch):
    gpulaunch("snapshot", "--deep", "-o", "good.json")
    line = gpulaunch("check", "--node", "--deep", "--expect", "good.json", "--expect-idle").stdout
    assert line.startswith("pass") and not re.search("(deep|expect|idle) unknown", line)
