"""The probe, `gpus`, and the findings of a driver that does not start."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

LEAST_NVML = r"""
#include <stdio.h>
int nvmlInit_v2(void) { return puts("chatter on stdout") < 0; }
int nvmlDeviceGetCount_v2(unsigned* count) { *count = 1; return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, void** device) { return 0; }
int nvmlDeviceGetUUID(void* device, char* text, unsigned size) {
  return snprintf(text, size, "GPU-5e1f0a7c-3b42-4d19-8c6e-90a1b2c3d4e5") < 0;
}
"""
# As in drivers 535.43 to 535.86, whose _v3 entries are longer than any other driver's.
NVML_535 = r"""
#define LIST(name, ...)                                                     \
  int name(void* device, unsigned* count, void* into) {                     \
    struct { unsigned pid; long bytes, instances __VA_ARGS__; }* entry = into; \
    for (*count = 0; *count < 2; ++*count) entry[*count].pid = 4100 + *count; \
    return 0;                                                               \
  }
LIST(nvmlDeviceGetComputeRunningProcesses_v2)
LIST(nvmlDeviceGetComputeRunningProcesses_v3, , protected_bytes)
"""


def machine(gpulaunch, gpus=({}, {}), **fields):
    return gpulaunch.write("machine.json", {"format": 1, "gpus": list(gpus), **fields})


def test_the_three_numberings_are_shown_side_by_side(gpulaunch):
    path = machine(gpulaunch, [{"minor": 2}, {"minor": 0}, {"minor": 1}], cuda_order=[1, 2, 0])
    gpus = gpulaunch.json("gpus", "--simulate", path)["gpus"]
    assert [(g["index"], g["cuda"], g["minor"]) for g in gpus] == [(0, 2, 2), (1, 0, 0), (2, 1, 1)]
    assert "SIMULATED" in gpulaunch("gpus", "--simulate", path).stdout


def test_gpus_that_the_mask_hides_are_listed_as_hidden(gpulaunch):
    listing = gpulaunch.json("gpus", "--simulate", "pcie-4", env={"CUDA_VISIBLE_DEVICES": "3,1"})
    assert [gpu.get("cuda") for gpu in listing["gpus"]] == [None, 1, None, 0]
    assert [gpu["hidden"] for gpu in listing["gpus"]] == [True, False, True, False]


def test_one_lost_gpu_leaves_the_other_seven_listed(gpulaunch):
    path = machine(gpulaunch, [{}, {}, {"lost": "GPU is lost"}] + [{}] * 5)
    listing = gpulaunch.json("gpus", "--simulate", path)
    assert ["unusable" in gpu for gpu in listing["gpus"]] == [i == 2 for i in range(8)]
    assert [finding["id"] for finding in listing["findings"]] == ["gpu-lost"]


def test_mig_slices_are_listed_with_their_own_memory(gpulaunch):
    path = machine(gpulaunch, [{"mig_slices": [{"memory_mib": 4864}, {"memory_mib": 9856}]}])
    gpus = gpulaunch.json("gpus", "--simulate", path)["gpus"]
    assert [(gpu["uuid"][:4], gpu["memory_mib"]) for gpu in gpus] == [
        ("MIG-", 4864),
        ("MIG-", 9856),
    ]


def test_a_desktop_is_shown_but_only_a_computing_program_makes_a_gpu_busy(gpulaunch):
    desktop = {"pid": 4100, "kind": "graphics", "user": "gdm", "command": "Xorg"}
    trainer = {"pid": 4200, "user": "ml", "command": "python \x1b[2Jtrain.py"}
    path = machine(gpulaunch, [{"processes": [desktop]}, {"processes": [trainer]}])
    assert [gpu["busy"] for gpu in gpulaunch.json("gpus", "--simulate", path)["gpus"]] == [
        False,
        True,
    ]
    text = gpulaunch("gpus", "--simulate", path).stdout
    assert "Xorg" in text and "pid 4200, user ml" in text and "\x1b" not in text


def test_a_failed_query_is_unknown_and_not_zero(gpulaunch):
    path = machine(gpulaunch, faults=[{"call": "nvmlDeviceGetMemoryInfo", "error": 3}])
    gpu = gpulaunch.json("gpus", "--simulate", path)["gpus"][0]
    assert gpu["free_mib"] == {"unknown": "Not Supported"} and not gpu["busy"]


def test_a_driver_from_before_uuids_in_cuda_is_matched_by_pci_address(gpulaunch):
    old = ["cuDeviceGetUuid", "cuDeviceGetUuid_v2", "nvmlDeviceGetMigMode"]
    path = machine(gpulaunch, cuda_order=[1, 0], faults=[{"call": c, "missing": True} for c in old])
    assert [gpu["cuda"] for gpu in gpulaunch.json("gpus", "--simulate", path)["gpus"]] == [1, 0]


@pytest.mark.parametrize(
    "fault, finding",
    [
        ({"call": "dlopen libnvidia-ml.so.1", "error": 1}, "driver-missing"),
        ({"call": "nvmlInit", "error": 9}, "driver-not-loaded"),
        ({"call": "nvmlInit", "error": 18}, "driver-mismatch"),
        ({"call": "nvmlInit", "error": 999}, "driver-failed"),
        ({"call": "nvmlInit", "crash": True}, "driver-failed"),
        ({"call": "nvmlDeviceGetHandleByIndex", "error": 4}, "gpu-access-denied"),
    ],
)
def test_a_driver_that_does_not_start_is_one_finding_and_no_worker(gpulaunch, fault, finding):
    path = machine(gpulaunch, faults=[fault])
    result = gpulaunch("--simulate", path, "echo", "started", status=125)
    assert result.stdout == "" and result.stderr.count("error[") == 1
    assert f"error[{finding}]" in result.stderr and "fix:" in result.stderr


@pytest.mark.parametrize(
    "command, rest, advice",
    [
        ("run", "true", "--no-gpu"),
        ("check", "", "--no-gpu"),
        ("queue", "--gpu 1 a.log true", "--gpu 0"),
        ("torchrun", "--nproc-per-node gpu --no-python true", "--nproc-per-node cpu"),
        ("gpus", "", None),
        ("bench", "", None),
        ("check", "--node -v", None),
    ],
)
def test_with_no_driver_a_cpu_job_is_offered_in_the_commands_own_words(
    gpulaunch, command, rest, advice
):
    path = machine(gpulaunch, faults=[{"call": "dlopen libnvidia-ml.so.1", "error": 1}])
    report = path.with_name("report.json")
    reports = command not in ("queue", "gpus")
    words = [command, "--simulate", path, *["--report", report] * reports, *rest.split()]
    result = gpulaunch(*words, status=1 if command == "check" else 125)
    said = result.stdout + result.stderr
    assert "error[driver-missing]" in said
    assert re.findall("for a CPU job, use (.*)", said) == ([advice] if advice else [])
    if reports:
        (finding,) = json.loads(report.read_text())["findings"]
        assert finding["fix"].endswith(advice or "--simulate pcie-4")


def test_a_driver_that_hangs_is_given_up_on(gpulaunch):
    path = machine(gpulaunch, faults=[{"call": "nvmlInit", "hang": True}])
    refusal = gpulaunch.json("gpus", "--simulate", path, "--timeout", "300ms", status=125)
    assert [finding["id"] for finding in refusal["findings"]] == ["driver-hung"]


@pytest.mark.skipif(Path("/dev/nvidiactl").exists(), reason="this machine has a driver")
def test_a_machine_with_no_driver_is_offered_the_simulator(gpulaunch):
    assert "--simulate" in gpulaunch("true", status=125).stderr


def test_a_mistyped_machine_gets_the_nearest_name(gpulaunch):
    assert "--simulate hgx-8" in gpulaunch("gpus", "--simulate", "hgx8", status=125).stderr


def test_a_broken_machine_file_is_named_with_the_place(gpulaunch):
    path = machine(gpulaunch, [{"name": 7}])
    assert "gpus[0].name" in gpulaunch("gpus", "--simulate", path, status=125).stderr


def test_a_simulation_survives_a_change_of_directory(gpulaunch):
    machine(gpulaunch)
    result = gpulaunch("--simulate", "machine.json", "-n", 1, "printenv", "GPULAUNCH_SIMULATE")
    assert Path(result.stdout.strip()) == (gpulaunch.folder / "machine.json").resolve()


def library(gpulaunch, name, source):
    if shutil.which("cc") is None:
        pytest.skip("needs a C compiler")
    path = gpulaunch.write(name, "")
    subprocess.run(
        ["cc", "-xc", "-shared", "-fPIC", "-o", path, "-"], input=source, text=True, check=True
    )
    return path


@pytest.mark.parametrize(
    "folder, code, finding", [("stubs", 34, "stub"), ("compat", 803, "compat")]
)
def test_a_libcuda_ahead_of_the_driver_is_named_with_a_fix_that_works(
    gpulaunch, folder, code, finding
):
    driver = library(gpulaunch, "driver/libnvidia-ml.so.1", LEAST_NVML)
    wrong = library(
        gpulaunch, f"my cuda/{folder}/libcuda.so.1", f"int cuInit() {{ return {code}; }}"
    )
    env = {"LD_LIBRARY_PATH": f"{wrong.parent}:{driver.parent}"}
    refusal = gpulaunch("true", env=env, status=125).stderr
    assert f"error[driver-{finding}]: {wrong}" in refusal
    typed = re.search("export .*", refusal)[0] + "; printenv LD_LIBRARY_PATH"
    after = subprocess.run(
        typed, shell=True, env=gpulaunch.environment(env), capture_output=True, text=True
    )
    assert after.stdout == f"{driver.parent}\n"


def test_an_nvml_with_hardly_any_symbols_still_launches(gpulaunch):
    driver = library(gpulaunch, "driver/libnvidia-ml.so.1", LEAST_NVML)
    env = {"LD_LIBRARY_PATH": driver.parent}
    result = gpulaunch("--verify", "none", "printenv", "CUDA_VISIBLE_DEVICES", env=env)
    assert result.stdout.startswith("GPU-5e1f0a7c")


def test_processes_are_read_rightly_from_an_early_535_driver(gpulaunch):
    driver = library(gpulaunch, "driver/libnvidia-ml.so.1", LEAST_NVML + NVML_535)
    listing = gpulaunch("gpus", env={"LD_LIBRARY_PATH": driver.parent}, status=None).stdout
    assert re.findall(r"pid (\d+)", listing) == ["4100", "4101"]


@pytest.mark.gpu
def test_the_real_gpus_are_listed_as_nvidia_smi_lists_them(gpulaunch):
    query = ["nvidia-smi", "--query-gpu=uuid,name,memory.total", "--format=csv,noheader,nounits"]
    expected = subprocess.run(query, capture_output=True, text=True, check=True).stdout.splitlines()
    listing = gpulaunch.json("gpus")
    assert [f"{g['uuid']}, {g['name']}, {g['memory_mib']}" for g in listing["gpus"]] == expected
    assert not listing["simulated"] and listing["findings"] == []
    assert all("cuda" in gpu for gpu in listing["gpus"])
