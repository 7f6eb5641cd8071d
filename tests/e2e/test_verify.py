"""The verification before a launch, on simulated machines."""

import hashlib
import os
import re
import signal
from pathlib import Path

import pytest
from conftest import ROOT

H100 = {"name": "NVIDIA H100 80GB HBM3", "compute_capability": "9.0", "memory_mib": 81559}
# What a hang costs these tests. It is also the limit for every healthy step, so not too short.
HANG = ("--verify-timeout", "4")


def machine(gpulaunch, *faults, gpus=4, **fields):
    content = {"format": 1, "driver": "580.178.04", "cuda": "13.0", "gpus": [H100] * gpus}
    return "--simulate", gpulaunch.write("machine.json", {**content, "faults": faults, **fields})


def refusal(gpulaunch, *args, **options):
    """The message of a launch that must not start its program."""
    result = gpulaunch(*args, "echo", "started", status=125, **options)
    assert result.stdout == ""
    assert result.stderr.count("error[") == 1, result.stderr
    return result.stderr


def launch(gpulaunch, *args, **options):
    result = gpulaunch(*args, "echo", "started", **options)
    assert "started" in result.stdout
    return result.stderr


@pytest.mark.parametrize(
    "name, gpus, transport",
    [("workstation-2", 2, "shared memory"), ("pcie-4", 4, "P2P"), ("hgx-8", 8, "NVLink")],
)
def test_a_healthy_machine_gets_one_line_and_no_warning(gpulaunch, name, gpus, transport):
    words = launch(gpulaunch, "--simulate", name)
    (line,) = [line for line in words.splitlines() if "verified" in line]
    assert f"verified (SIMULATED): {gpus} distinct GPUs" in line
    assert f"all-reduce correct over {transport}; modelled, not measured: latency" in line
    assert "warning" not in words


@pytest.mark.parametrize(
    "options",
    [
        ("--visible", "all"),
        ("--visible", "rotate", "--mask-format", "index"),
        ("--gpus-per-rank", "2"),
        ("--gpus-per-rank", "2", "--visible", "all"),
        ("--gpu-ids", "3,1"),
        ("-n", "6", "--oversubscribe"),
    ],
)
def test_every_kind_of_mapping_is_verified(gpulaunch, options):
    assert "all-reduce correct" in launch(gpulaunch, "--simulate", "pcie-4", *options)


def test_one_rank_says_what_was_not_verified(gpulaunch):
    words = launch(gpulaunch, "--simulate", "pcie-4", "-n", "1")
    assert "all-reduce not verified: one rank has no peer" in words


def test_with_no_nccl_the_job_goes_on_and_says_so(gpulaunch):
    words = launch(gpulaunch, *machine(gpulaunch, {"call": "dlopen libnccl.so.2", "error": 1}))
    assert "4 distinct GPUs; all-reduce not verified: no NCCL was found" in words
    assert "warning" not in words


def test_verify_ids_makes_no_context_and_verify_none_does_not_start_cuda(gpulaunch):
    no_context = machine(gpulaunch, {"call": "cuDevicePrimaryCtxRetain", "crash": True})
    assert "4 distinct GPUs\n" in launch(gpulaunch, *no_context, "--verify", "ids")
    no_cuda = machine(gpulaunch, {"call": "cuInit", "crash": True})
    assert "verified" not in launch(gpulaunch, *no_cuda, "--verify", "none")


def test_a_driver_with_no_uuid_call_is_verified_by_pci_address(gpulaunch):
    calls = ("cuDeviceGetUuid", "cuDeviceGetUuid_v2")
    old = machine(gpulaunch, *({"call": call, "missing": True} for call in calls))
    assert "4 distinct GPUs; NCCL" in launch(gpulaunch, *old)


def test_given_duplicate_gpus_nccl_is_never_started(gpulaunch):
    # Every rank is handed GPU 0, and any that reached NCCL would crash.
    trap = [{"call": call, "crash": True} for call in ("ncclGetUniqueId", "ncclCommInitRank")]
    words = refusal(gpulaunch, *machine(gpulaunch, *trap, gpus=2, forced_mask="0"))
    assert "error[verify-duplicate-gpu]: ranks 0-1 have the same GPU" in words
    assert re.search(r"rank 1 on \S+ was given GPU-\S+ at \S+, and has GPU-", words)
    # The trap itself works.
    assert "verify-crashed" in launch(gpulaunch, *machine(gpulaunch, trap[1], gpus=2))


def test_a_rank_with_another_gpu_than_planned_is_named(gpulaunch):
    stray = machine(gpulaunch, forced_mask="0")
    words = refusal(gpulaunch, *stray, "--gpu-ids", "2", "--verify", "ids")
    assert "error[verify-wrong-gpu]: CUDA gives rank 0 another GPU" in words


def test_a_single_wrong_element_stops_the_launch_and_its_gpu_is_named(gpulaunch):
    bad = machine(gpulaunch, {"call": "ncclAllReduce", "gpu": 2, "wrong_data": True})
    words = refusal(gpulaunch, *bad)
    assert "wrong sum on rank 2 (GPU 2); tests of pairs point to GPU 2\n" in words
    assert "rank 2: 1 wrong element" in words
    fix = re.search(r"use the other GPUs: (.*?);", words)[1]
    assert "3 distinct GPUs" in launch(gpulaunch, *bad, *fix.split())


def test_a_single_wrong_element_in_a_large_buffer_shows_too(gpulaunch):
    late = {"call": "ncclAllReduce", "gpu": 1, "wrong_data": True, "after_calls": 8}
    words = refusal(gpulaunch, *machine(gpulaunch, late, gpus=2))
    assert "rank 1: 1 wrong element in 1 MiB of float" in words


def test_a_bad_link_is_told_from_a_bad_gpu(gpulaunch):
    link = {"call": "ncclAllReduce", "gpu": 1, "peer": 3, "wrong_data": True}
    words = refusal(gpulaunch, *machine(gpulaunch, link))
    assert "point to the link between GPU 1 and GPU 3" in words


def test_a_skipped_finding_lets_the_job_start_and_claims_nothing(gpulaunch):
    bad = machine(gpulaunch, {"call": "ncclAllReduce", "gpu": 2, "wrong_data": True})
    words = launch(gpulaunch, *bad, "--skip-check", "verify-wrong-data")
    assert "skipped as asked" in words
    assert "verified" not in words


@pytest.mark.parametrize(
    "fault, gpus, setting",
    [
        ({"hang": True}, 2, "NCCL_P2P_DISABLE=1"),
        ({"hang": True, "min_ranks": 3}, 4, "NCCL_NVLS_ENABLE=0"),
        ({"error": 2}, 2, "NCCL_SHM_DISABLE=1"),
        ({"wrong_data": True}, 4, "NCCL_P2P_DISABLE=1"),
    ],
)
def test_the_switch_that_helps_is_reported(gpulaunch, fault, gpus, setting):
    bad = machine(gpulaunch, {"call": "ncclAllReduce", "unless": setting, **fault}, gpus=gpus)
    words = refusal(gpulaunch, *bad, *HANG)
    assert f"fix: export {setting}; --verify ids" in words
    name, value = setting.split("=")
    assert "all-reduce correct" in launch(gpulaunch, *bad, env={name: value})


def test_a_rank_that_hangs_in_the_driver_is_named_and_not_those_that_wait(gpulaunch):
    stuck = machine(gpulaunch, {"call": "cuInit", "gpu": 1, "hang": True})
    words = refusal(gpulaunch, *stuck, *HANG)
    assert "error[verify-timeout]: cuInit did not end within 4 s on rank 1 (GPU 1)" in words


def test_a_crash_is_traced_to_its_gpu(gpulaunch):
    crash = machine(gpulaunch, {"call": "ncclAllReduce", "gpu": 3, "crash": True})
    words = refusal(gpulaunch, *crash)
    assert "error[verify-crashed]" in words
    assert "tests of pairs point to GPU 3\n" in words


def test_a_context_that_cannot_be_made_names_the_call_and_the_rank(gpulaunch):
    full = machine(gpulaunch, {"call": "cuDevicePrimaryCtxRetain", "gpu": 2, "error": 2})
    words = refusal(gpulaunch, *full)
    assert "cuDevicePrimaryCtxRetain failed on rank 2 (GPU 2)" in words
    assert "out of memory" in words


def test_an_nccl_that_will_not_start_only_warns_where_it_is_a_guess(gpulaunch):
    broken = machine(gpulaunch, {"call": "ncclCommInitRank", "error": 2, "message": "no socket"})
    result = gpulaunch(*broken, gpulaunch.write("job.sh", "#!/bin/sh\necho started\n", True))
    assert "warning[verify-nccl-failed]" in result.stderr
    assert "no socket" in result.stderr
    assert "started" in result.stdout


def test_a_slow_start_is_timed_and_the_job_goes_on(gpulaunch):
    slow = {"call": "cuDevicePrimaryCtxRetain", "gpu": 1, "delay_s": 5.1}
    words = launch(gpulaunch, *machine(gpulaunch, slow, gpus=2))
    assert re.search(r"warning\[slow-start\]: context took .* on rank 1 \(GPU 1\)", words)
    assert re.search(r"user, .* system, [\d.]+ s waiting", words)
    assert "--verify none" in words


def test_low_bandwidth_only_warns(gpulaunch):
    slow = machine(gpulaunch, {"call": "ncclAllReduce", "bandwidth_gbs": 0.5}, gpus=2)
    assert "warning[bandwidth-low]" in launch(gpulaunch, *slow)


def test_verbose_shows_each_step_of_each_gpu(gpulaunch):
    words = launch(gpulaunch, "--simulate", "workstation-2", "-v")
    for step in ("library load", "cuInit", "context", "first kernel", "ncclCommInitRank"):
        assert len(re.findall(rf"{step} +(\d+\.\d+ s *){{4}}", words)) == 2


def test_the_verifier_leaves_the_users_nccl_log_and_settings_alone(gpulaunch):
    log = gpulaunch.write("nccl.log", "from the last run\n")
    env = {"NCCL_DEBUG": "WARN", "NCCL_DEBUG_FILE": log}
    result = gpulaunch("--simulate", "workstation-2", "printenv", "NCCL_DEBUG", env=env)
    assert result.stdout.split() == ["WARN", "WARN"]
    assert log.read_text() == "from the last run\n"


def test_a_signal_during_verification_ends_it_and_starts_nothing(gpulaunch):
    stuck = machine(gpulaunch, {"call": "ncclAllReduce", "hang": True}, gpus=2)
    process = gpulaunch.start(*stuck, "echo", "started")
    assert "2 ranks" in process.stderr.readline()
    process.send_signal(signal.SIGTERM)
    out, _ = process.communicate(timeout=60)
    assert process.returncode in (128 + signal.SIGTERM, -signal.SIGTERM)
    assert out == ""


@pytest.mark.parametrize(
    "name, target, headers",
    [
        ("kernels", "sm_50", ["pattern.hpp"]),
        ("deep/deep", "sm_50", ["pattern.hpp", "deep/kernel_data.hpp"]),
        ("deep/tensor", "sm_70", ["pattern.hpp", "deep/kernel_data.hpp"]),
    ],
)
def test_the_embedded_ptx_was_made_from_the_present_sources(name, target, headers):
    folder = ROOT / "runtime" / "verifier"
    sources = b"".join((folder / file).read_bytes() for file in (f"{name}.cu", *headers))
    ptx = (folder / f"{name}.ptx").read_text()
    assert hashlib.sha256(sources).hexdigest() in ptx, "run scripts/make-ptx"
    assert f".target {target}" in ptx


def test_an_nccl_that_does_not_block_is_verified_and_left_so(gpulaunch):
    job = ("--simulate", "workstation-2", "printenv", "NCCL_COMM_BLOCKING")
    result = gpulaunch(*job, env={"NCCL_COMM_BLOCKING": "0"})
    assert "all-reduce correct" in result.stderr
    assert result.stdout.split() == ["0", "0"]


def test_a_limit_is_judged_at_a_large_size_however_slow_the_calls(gpulaunch):
    slow = machine(gpulaunch, {"call": "ncclAllReduce", "delay_s": 0.04}, gpus=2)
    result = gpulaunch("check", *slow, "--min-busbw", 9000, status=1)
    assert "at 64 MiB, below --min-busbw" in result.stdout + result.stderr


@pytest.mark.parametrize("error", [0, 2])
def test_the_verifier_leaves_no_file_in_shared_memory(gpulaunch, error):
    mark = str(gpulaunch.folder)
    kept = {"call": "ncclShmUnlink", "error": 2, "message": mark}
    trace = gpulaunch.write("trace", "")
    failing = [{"call": "ncclAllReduce", "error": error}] if error else []
    job = machine(gpulaunch, kept, *failing, gpus=2)
    gpulaunch(*job, "true", status=125 if error else 0, env={"GPULAUNCH_SIMULATOR_TRACE": trace})
    assert "ncclShmUnlink" in trace.read_text()
    files = [path for path in Path("/dev/shm").glob("nccl-*") if os.access(path, os.R_OK)]
    assert [path for path in files if path.read_bytes() == mark.encode()] == []
