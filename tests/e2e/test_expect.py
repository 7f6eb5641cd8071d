"""`check --expect`, `--expect-idle`, and InfiniBand's ports."""

import json

import pytest
from conftest import ROOT
from described import TRAINER

PORT = {"phys_state": "LinkUp", "link_layer": "InfiniBand", "rate": 400, "link_downed": 0}
DOWN: dict[str, object] = {"active": False, "phys_state": "Polling"}
GPU = {"name": "H100", "memory_mib": 81559, "health": {"nvlinks_up": 18, "fabric": "joined"}}


def node(gpu=None, port=None, **fields):
    """Three GPUs and two ports, of which the second has these changes."""
    odd = {**GPU, **(gpu or {})}
    odd["health"] = {**GPU["health"], **odd["health"]}
    ports = [{"device": "mlx5_0", **PORT}, {"device": "mlx5_1", **PORT, **(port or {})}]
    host = {"rdma_ports": ports, "memory_mib": 2_000_000, "locked_memory_kib": -1}
    return {"hostname": "twin", "gpus": [GPU, odd, GPU], "host": host, **fields}


@pytest.fixture
def held_to_good(gpulaunch, describe):
    """The JSON of a check of that node against the snapshot of a good one."""
    good = describe(node(hostname="good"))
    gpulaunch("snapshot", *good, "--no-timing", "-o", "good.json")

    def run(fields, **options):
        words = ("--node", "--verify", "none", "--expect", "good.json")
        return gpulaunch.json("check", *words, *describe(fields), **options)

    return run


def status_of(document, name):
    return next(check["status"] for check in document["checks"] if check["name"] == name)


@pytest.mark.parametrize(
    "twin",
    [
        node(),
        node({"pci": "0000:14:00.0", "memory_mib": 81000, "free_mib": 81000}),
        node({"health": {"temperature_c": 70, "pcie_generation": 1, "ecc_corrected": 9}}),
        node({"processes": [TRAINER]}),
        node(port={"device": "ibp26s0", "link_downed": 1}),
    ],
)
def test_what_rightly_differs_between_twins_is_no_finding(held_to_good, twin):
    document = held_to_good(twin)
    assert (document["findings"], status_of(document, "expect")) == ([], "pass")


@pytest.mark.parametrize(
    "twin, words, of_gpu",
    [
        (node({"name": "A100", "memory_mib": 40960}), "GPU 1: the model is A100, not H100", True),
        (node({"memory_mib": 40960}), "GPU 1: the memory in MiB is 40960, not 81559", True),
        (node({"vbios": "96.00.74.00.01"}), "GPU 1: the VBIOS is 96.00.74.00.01", True),
        (node({"ecc": False}), "GPU 1: ECC is off, not on", True),
        (node({"health": {"pcie_width": 8}}), "GPU 1: the PCIe width is 8, not 16", True),
        (node({"health": {"nvlinks_up": 16}}), "GPU 1: the count of NVLinks up is 16", True),
        (node({"health": {"fabric": "none"}}), "GPU 1: the NVLink fabric's state is none", True),
        (node(gpus=[GPU, GPU]), "it has 2 GPUs, not 3", False),
        (node(driver="570.86.15"), "the driver is 570.86.15, not 580", False),
        (node(port={**DOWN, "link_downed": 2}), "mlx5_1 port 1 is down (Polling), not up", False),
        (node(port={"rate": 200}), "mlx5_1 port 1 is up at 200 Gb/s", False),
        (node(port={"link_layer": "Ethernet"}), "mlx5_1 port 1 is up at 400 Gb/s (Eth", False),
    ],
)
def test_a_difference_is_one_error_with_its_host_and_gpu(held_to_good, twin, words, of_gpu):
    document = held_to_good(twin, status=1)
    (finding,) = [one for one in document["findings"] if one["id"] != "nvlink-degraded"]
    assert (finding["id"], finding["hosts"]) == ("node-differs", ["twin"])
    assert len(finding["evidence"]) == 1 and words in finding["summary"]
    assert finding["gpus"] == [document["ranks"][1]["gpus"][0]["uuid"]] * of_gpu


def test_what_this_node_does_not_tell_is_unknown(held_to_good):
    silent = node({"vbios": {"unknown": "Not Supported"}})
    assert status_of(held_to_good(silent), "expect") == "unknown"


def test_a_snapshot_of_the_first_release_serves(gpulaunch):
    old = ROOT / "tests" / "released" / "0.1.0" / "machine.json"
    document = gpulaunch.json("check", "--node", "--simulate", old, "--expect", old, status=None)
    assert status_of(document, "expect") == "pass"


@pytest.mark.parametrize("content", [None, "", "[1]", '{"format": 1, "gpus": []}'])
def test_a_file_that_is_no_good_snapshot_does_not_fail_the_node(gpulaunch, content):
    if content is not None:
        gpulaunch.write("good.json", content)
    words = ("check", "--node", "--simulate", "pcie-4", "--expect", "good.json")
    assert "gpulaunch snapshot -o good.json" in gpulaunch(*words, status=125).stderr


def test_a_node_that_is_slow_throughout_shows_beside_the_good_ones_speeds(gpulaunch, describe):
    gpulaunch("snapshot", *describe({"hostname": "good"}), "--deep", "--anonymous", "-o", "g.json")
    snapshot = (gpulaunch.folder / "g.json").read_text()
    assert len(json.loads(snapshot)["deep"]) == 2 and '"good"' not in snapshot
    slow = describe({"faults": [{"call": "cuLaunchKernel", "bandwidth_gbs": 900}]})
    gpulaunch("check", "--deep", *slow)
    held = gpulaunch.json("check", "--deep", *slow, "--expect", "g.json", status=1)
    assert [finding["id"] for finding in held["findings"]] == ["gpu-slow"] * 2
    assert status_of(gpulaunch.json("check", *slow, "--expect", "g.json"), "deep") == "unknown"


def test_a_slow_gpus_snapshot_warns_and_replays_as_slow(gpulaunch, describe):
    slow = describe({"faults": [{"call": "cuLaunchKernel", "gpu": 1, "bandwidth_gbs": 900}]})
    assert "deep-figures-doubtful" in gpulaunch("snapshot", *slow, "--deep", "-o", "s.json").stderr
    line = gpulaunch("check", "--node", "--deep", "--simulate", "s.json", status=1).stdout
    assert line.startswith("fail: gpu-slow: GPU 1")


@pytest.mark.parametrize(
    "port, severities",
    [
        ({"active": False, "phys_state": "Polling", "link_downed": 1}, ["warning"]),
        ({"active": False}, ["warning"]),
        (DOWN, ["note"]),
        ({"active": False, "phys_state": "Disabled"}, []),
        ({"link_downed": 4}, []),
    ],
)
def test_without_a_snapshot_a_port_warns_if_it_has_been_up(gpulaunch, describe, port, severities):
    document = gpulaunch.json("check", "--node", "--verify", "none", *describe(node(port=port)))
    assert [(one["id"], one["severity"]) for one in document["findings"]] == [
        ("rdma-port-down", severity) for severity in severities
    ]


def test_a_snapshot_without_ports_does_not_hide_one_that_has_gone_down(gpulaunch, describe):
    good = gpulaunch.write("good.json", {"format": 1, "gpus": [GPU] * 3})
    machine = describe(node(port={**DOWN, "link_downed": 1}))
    document = gpulaunch.json("check", "--node", "--verify", "none", "--expect", good, *machine)
    assert [one["id"] for one in document["findings"]] == ["rdma-port-down"]


def test_a_lost_gpu_names_its_node(held_to_good):
    (finding,) = held_to_good(node({"lost": "GPU is lost"}), status=1)["findings"][:1]
    assert (finding["id"], finding["hosts"]) == ("gpu-lost", ["twin"])


@pytest.mark.parametrize(
    "env, status",
    [
        ({}, "fail"),
        ({"CUDA_VISIBLE_DEVICES": "1"}, "fail"),
        ({"CUDA_VISIBLE_DEVICES": "0"}, "pass"),
        ({"SLURM_SCRIPT_CONTEXT": "epilog_slurmd", "SLURM_JOB_ID": "7"}, "unknown"),
    ],
)
def test_an_epilog_fails_for_what_is_left_on_its_own_jobs_gpus(gpulaunch, describe, env, status):
    desktop = {"pid": 900, "kind": "graphics", "command": "Xorg"}
    machine = describe({"gpus": [{"processes": [desktop]}, {"processes": [TRAINER]}]})
    words = ("--node", "--expect-idle", *machine)
    document = gpulaunch.json("check", *words, env=env, status=int(status == "fail"))
    assert status_of(document, "idle") == status
    found = [(one["id"], "pid 4200" in one["summary"]) for one in document["findings"]]
    assert found == [("gpu-occupied", True)] * (status == "fail")


def test_a_process_that_is_left_is_the_one_finding_of_a_jobs_check_too(check):
    (finding,) = check({"gpus": [{}, {"processes": [TRAINER]}]}, "--expect-idle", status=1)
    assert finding.startswith("error[gpu-occupied]")


def test_processes_that_cannot_be_listed_are_not_idle_but_unknown(gpulaunch, describe):
    machine = describe({"gpus": [{"processes_error": "Not Supported"}]})
    assert status_of(gpulaunch.json("check", "--expect-idle", *machine), "idle") == "unknown"
