"""One cause gives one finding, whichever steps of `check` or `run` meet it."""

import json
import re

import pytest
from described import INTERFACES, RDMA, second_gpu

LOST = {"lost": "GPU is lost"}
SLICES: dict[str, object] = {"gpus": [{"mig_slices": [{}, {}]}]}
MASK = "CUDA_VISIBLE_DEVICES"


def nccl_says(message):
    return {"faults": [{"call": "ncclCommInitRank", "error": 2, "message": message}]}


def labels(text):
    return re.findall(r"^(?:error|warning)\[[\w-]+\]", text, re.MULTILINE)


# The id, the machine, the options and the environment.
CAUSES = {
    "too few are left": ("gpu-lost", {"gpus": [{}, LOST]}, "-n 2", {}),
    "the mask names it": ("gpu-lost", {"gpus": [{}, LOST]}, "", {MASK: "1"}),
    "--gpu-ids names it": ("gpu-lost", {"gpus": [{}, LOST]}, "--gpu-ids 1", {}),
    "the only GPU": ("gpu-lost", {"gpus": [LOST]}, "", {}),
    "NCCL opens it": (
        "gpu-lost",
        {"gpus": [{}, {}, LOST], **nccl_says("nvmlDeviceGetHandleByIndex(2) failed")},
        "",
        {},
    ),
    "compute is prohibited": ("gpu-unusable", {"gpus": [{"compute_mode": "prohibited"}]}, "", {}),
    "two slices": ("mig-shared-card", SLICES, "", {}),
    "two slices for a rank": ("mig-one-per-process", SLICES, "--gpus-per-rank 2", {}),
    "bad memory": (
        "gpu-remap-pending",
        {
            **second_gpu(remap_pending=True),
            "faults": [{"call": "cuDevicePrimaryCtxRetain", "gpu": 1, "error": 214}],
        },
        "",
        {},
    ),
    "/dev/shm": (
        "shm-too-small",
        {"p2p": False, "host": {"shm_mib": 8}, **nccl_says("failed to extend /dev/shm/nccl-x")},
        "",
        {},
    ),
    "an interface": (
        "nccl-interface",
        {"host": {"interfaces": INTERFACES}, **nccl_says("Bootstrap : no socket interface found")},
        "",
        {"NCCL_SOCKET_IFNAME": "eth0"},
    ),
    "no grant, and the GPUs are hidden": ("no-gpu-granted", {"gpus": []}, "", {MASK: "NoDevFiles"}),
    "no grant, on a CPU node": (
        "no-gpu-granted",
        {"faults": [{"call": "nvmlInit", "error": 9}], "host": {"nvidia_pci_devices": 0}},
        "",
        {MASK: "NoDevFiles"},
    ),
    "a context that fails for no known reason": (
        "verify-cuda-failed",
        {"faults": [{"call": "cuDevicePrimaryCtxRetain", "gpu": 1, "error": 999}]},
        "",
        {},
    ),
}


@pytest.mark.parametrize("name", CAUSES)
def test_check_and_run_name_the_cause_alone(gpulaunch, describe, name):
    finding, fields, words, env = CAUSES[name]
    options = [*describe(fields), *words.split()]
    checked = gpulaunch("check", *options, env=env, status=1).stdout
    assert labels(checked) == [f"error[{finding}]"]
    assert "all-reduce" not in re.search(r"^passed:.*|$", checked, re.MULTILINE)[0]
    assert not re.search(r"fix: `?gpulaunch check", checked)

    # An NCCL that the program may not use only warns.
    ran = gpulaunch(*options, "--report", "run.json", "true", env=env, status=None)
    severity = {0: "warning", 125: "error"}[ran.returncode]
    assert labels(ran.stderr) == [f"{severity}[{finding}]"]
    recorded = json.loads((gpulaunch.folder / "run.json").read_text())["findings"]
    assert [f["id"] for f in recorded if f["severity"] != "note"] == [finding]


def test_locked_memory_explains_a_failed_registration(check):
    host = {"rdma_ports": RDMA, "locked_memory_kib": 64}
    (finding,) = check({"host": host, **nccl_says("Call to ibv_reg_mr failed")}, status=1)
    assert finding.startswith("error[memlock-low]")


@pytest.mark.parametrize("name", ["two slices", "bad memory", "/dev/shm"])
def test_the_skip_that_is_offered_works(gpulaunch, describe, name):
    options = describe(CAUSES[name][1])
    offered = re.search(r"--skip-check \S+", gpulaunch("check", *options, status=1).stdout)[0]
    checked = gpulaunch.json("check", *options, *offered.split())
    assert {c["name"]: c["status"] for c in checked["checks"]}["all-reduce"] == "unknown"
    assert any(f["summary"].startswith("skipped as asked") for f in checked["findings"])


def test_skipping_a_drivers_fault_as_offered_starts_the_job(gpulaunch, describe):
    options = describe({"faults": [{"call": "cuInit", "error": 802}]})
    offered = re.search(r"--skip-check \S+", gpulaunch(*options, "true", status=125).stderr)[0]
    assert "started" in gpulaunch(*options, *offered.split(), "echo", "started").stdout


def test_a_bad_gpu_is_not_blamed_for_anothers_error(check):
    fault = {"call": "cuDevicePrimaryCtxRetain", "gpu": 0, "error": 214}
    found = check({**second_gpu(remap_pending=True), "faults": [fault]}, status=1)
    assert labels("\n".join(found)) == ["error[gpu-remap-pending]", "error[verify-cuda-failed]"]


@pytest.mark.parametrize(
    "command, words",
    [
        ("plan", "-n 2"),
        ("plan", "--gpu-ids 1"),
        ("queue", "--gpu 2 log true"),
        ("queue", "--gpu 1 --gpu-ids 1 log true"),
        ("run", "--gpu-ids 1 true"),
    ],
)
def test_every_command_blames_a_lost_gpu_and_offers_the_others(gpulaunch, describe, command, words):
    said = gpulaunch(command, *describe({"gpus": [{}, LOST]}), *words.split(), status=125).stderr
    assert labels(said) == ["error[gpu-lost]"]
    assert re.search("fix: (-n 1|--gpu 1|use other GPUs)", said) and "nvidia-smi" not in said


def test_bench_names_the_cause_alone(gpulaunch, describe):
    ran = gpulaunch("bench", *describe(CAUSES["/dev/shm"][1]), "-e", 16, status=1)
    assert labels(ran.stdout + ran.stderr) == ["error[shm-too-small]"]


def test_a_check_keeps_its_status_when_its_finding_goes_to_the_cause(gpulaunch, describe):
    checked = gpulaunch.json("check", *describe({"gpus": [{}, LOST]}), "-n", 2, status=1)
    statuses = {check["name"]: check["status"] for check in checked["checks"]}
    assert (statuses["mapping"], statuses["gpus"]) == ("fail", "fail")


def test_check_gives_125_when_its_wait_for_gpus_runs_out(gpulaunch, describe):
    busy = describe({"gpus": [{"processes": [{"pid": 1, "memory_mib": 9000}]}]})
    result = gpulaunch("check", *busy, "--wait-timeout", "0.1", status=125)
    assert "gpus-busy" in result.stdout + result.stderr


def test_an_unrelated_failure_keeps_its_own_finding(check):
    fields = {"p2p": False, "host": {"shm_mib": 8}, **nccl_says("something else")}
    found = [finding.split()[0] for finding in check(fields, status=1)]
    assert found == ["warning[shm-too-small]", "error[verify-nccl-failed]"]


def test_a_lost_gpu_is_not_offered_as_one_that_the_mask_hides(check):
    refusal, _ = check({"gpus": [{}, LOST]}, "-n", 2, env={MASK: "0"}, status=1)
    assert refusal.startswith("error[too-few-gpus]") and "unset" not in refusal


@pytest.mark.parametrize(
    "calls, level",
    [
        (["nvmlInit"], "all-reduce"),
        (["nvmlDeviceGetHandleByIndex"], "none"),
        (["nvmlInit", "cuInit"], "ids"),
    ],
)
def test_a_driver_that_is_slow_to_list_the_gpus_warns_once(gpulaunch, describe, calls, level):
    slow = describe({"gpus": [{}], "faults": [{"call": call, "delay_s": 5.1} for call in calls]})
    result = gpulaunch(*slow, "--verify", level, "echo", "started")
    assert result.stdout == "started\n" and labels(result.stderr) == ["warning[slow-start]"]
    assert re.search(r"listing the GPUs: .* user, .* system, [\d.]+ s waiting", result.stderr)
    assert "--verify none" in result.stderr
