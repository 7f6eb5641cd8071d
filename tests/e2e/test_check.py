"""The preflight, on machines that are described with the faults that people have reported."""

from pathlib import Path

import pytest
from described import (
    DENIED,
    INTERFACES,
    NODES,
    RDMA,
    TRAINER,
    TWO_NODES,
    fault,
    libcuda,
    second_gpu,
)

FAULTS = {
    "error[driver-mismatch]": (
        {**fault("nvmlInit", 18), "driver": "550.107.02", "host": {"module_version": "550.90.07"}},
        ["550.90.07", "550.107.02"],
    ),
    "error[driver-stub]": (
        {**fault("cuInit", 34), "host": libcuda("/opt/cuda/lib64/stubs")},
        ["remove /opt/cuda/lib64/stubs from"],
    ),
    "error[driver-compat] 803": (
        {**fault("cuInit", 803), "host": libcuda("/opt/cuda/compat")},
        ["/opt/cuda/compat/libcuda.so.1"],
    ),
    "error[driver-compat] 804": (fault("cuInit", 804), ["data-centre"]),
    "error[uvm-missing]": (
        {**fault("cuInit", 999), "host": {"device_nodes": NODES}},
        ["nvidia-uvm"],
    ),
    "error[fabric-manager-down]": (fault("cuInit", 802), ["nvidia-fabricmanager"]),
    "error[gpu-access-denied]": (
        {**fault("nvmlInit", 999), "host": {"container": True, "device_nodes": DENIED}},
        ["withdrawn", "not broken"],
    ),
    "error[driver-failed]": (fault("cuInit", 100), ["cuInit gave error 100"]),
    "error[no-gpus]": ({"gpus": []}, ["--simulate"]),
    "error[gpu-remap-pending]": (
        second_gpu(remap_pending=True, ecc_uncorrected=1, recovery="gpu_reset"),
        ["GPU 1", "--gpu-reset -i 1"],
    ),
    "error[gpu-remap-pending] pages": (second_gpu(retirement_pending=True), ["page retirement"]),
    "error[gpu-remap-failed]": (second_gpu(remap_failed=True), ["replacing"]),
    "error[gpu-needs-recovery]": (second_gpu(recovery="node_reboot"), ["node_reboot"]),
    "warning[gpu-ecc-errors]": (second_gpu(ecc_uncorrected=2), ["2 uncorrected"]),
    "warning[gpu-slowdown]": (second_gpu(slowdowns=["thermal"], temperature_c=91), ["91 C"]),
    "warning[pcie-degraded]": (second_gpu(pcie_width=4, utilization_percent=90), ["x4 of x16"]),
    "warning[nvlink-degraded]": (
        {"gpus": [{"health": {"nvlinks_up": links}} for links in (18, 18, 10)]},
        ["GPU 2", "10 up"],
    ),
    "warning[health-unreadable]": (
        {"faults": [{"call": "nvmlDeviceGetRemappedRows", "gpu": 1, "crash": True}]},
        ["GPU 1"],
    ),
    "error[gpus-busy]": (
        {"gpus": [{"compute_mode": "exclusive", "processes": [TRAINER]}]},
        ["pid 4200", "user ml", "python old.py"],
    ),
    "warning[shm-too-small]": (
        {"gpus": [{}] * 4, "p2p": False, "host": {"shm_mib": 64}},
        ["--shm-size"],
    ),
    "warning[memlock-low]": ({"host": {"rdma_ports": RDMA, "locked_memory_kib": 8192}}, ["8 MiB"]),
    "warning[rdma-library-missing]": ({"host": {"rdma_ports": RDMA, "libibverbs": False}}, ["TCP"]),
    "warning[nsys-broken-metrics]": ({"host": {"nsys": "2023.2.1.122"}}, ["2023.3.1"]),
}

HEALTHY = {
    "an idle link's downshift": second_gpu(pcie_width=4, pcie_generation=1),
    "a power cap under load": second_gpu(slowdowns=["power_cap"], utilization_percent=100),
    "corrected errors": second_gpu(ecc_corrected=4000),
    "rows remapped long ago": second_gpu(rows_corrected=2, rows_uncorrected=1),
    "a GPU with no bridge beside a bridged pair": {
        "gpus": [{"health": {"nvlinks_up": links}} for links in (4, 4, 0)]
    },
    "a desktop": {"gpus": [{"processes": [{"pid": 900, "kind": "graphics"}]}, {}]},
    "an MPS server": {
        "gpus": [
            {"compute_mode": "exclusive", "processes": [{"pid": 900, "kind": "mps_server"}]},
            {},
        ]
    },
    "a small /dev/shm with P2P": {"host": {"shm_mib": 64}},
    "little locked memory with no RDMA card": {
        "host": {"locked_memory_kib": 64, "libibverbs": False}
    },
    "bridges on one node": {
        "host": {"interfaces": INTERFACES, "hostname_addresses": ["127.0.1.1"]}
    },
    "missing files beside a driver that works": {
        "host": {"device_nodes": [], "module_version": "1.0"}
    },
    "a profiler that is not in use": {
        "host": {"nsys": "2025.3.1", "module_parameters": {"RmProfilingAdminOnly": "1"}}
    },
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_gives_one_finding(check, name):
    fields, phrases = FAULTS[name]
    (finding,) = check(fields, status=int(name.startswith("error")))
    assert finding.startswith(name.split()[0])
    assert [phrase for phrase in phrases if phrase not in finding] == []


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_machine_gives_no_warning(check, name):
    assert check(HEALTHY[name], "--strict") == []


@pytest.mark.parametrize("name", ["pcie-4", "hgx-8", "workstation-2"])
def test_a_built_in_machine_passes_with_its_all_reduce(gpulaunch, name):
    document = gpulaunch.json("check", "--simulate", name)
    assert document["verdict"] == "pass" and document["simulated"]
    assert {check["status"] for check in document["checks"]} == {"pass"}


def test_the_passing_checks_take_one_line(gpulaunch):
    lines = gpulaunch("check", "--simulate", "pcie-4").stdout.splitlines()
    assert lines[-2].startswith("passed: driver, mapping,") and lines[-2].endswith("all-reduce")
    assert lines[-1] == "verdict: pass (SIMULATED)"


def test_one_rank_is_told_once_that_it_has_no_peer(gpulaunch):
    assert gpulaunch("check", "--simulate", "pcie-4", "-n", 1).stdout.count("has no peer") == 1


def test_a_transport_that_is_off_and_a_shared_gpu_are_notes(gpulaunch, describe):
    shared = describe({"gpus": [{}, {"processes": [TRAINER]}]})
    document = gpulaunch.json("check", *shared, "--allow-busy", env={"NCCL_P2P_DISABLE": "1"})
    notes = {f["id"] for f in document["findings"] if f["severity"] == "note"}
    assert notes == {"gpu-occupied", "nccl-transport-off"}


def test_a_misspelt_fault_is_refused_since_it_would_never_strike(gpulaunch, describe):
    assert "faults[0].call" in gpulaunch("check", *describe(fault("cuinit", 1)), status=125).stderr


def test_a_mask_that_hides_all_is_not_blamed_on_the_driver(check):
    (finding,) = check({}, env={"CUDA_VISIBLE_DEVICES": "2"}, status=1)
    assert finding.startswith("error[mask-out-of-range]")


def test_a_lost_gpu_outside_the_mask_is_a_warning_about_nccl(check):
    gpus = [{"lost": "GPU is lost"} if index == 7 else {} for index in range(8)]
    (finding,) = check({"gpus": gpus}, env={"CUDA_VISIBLE_DEVICES": "4,5"})
    assert finding.startswith("warning[gpu-lost]") and "NCCL" in finding


def test_a_sick_gpu_that_the_job_does_not_use_is_not_its_concern(check):
    assert check(second_gpu(remap_pending=True), "--gpu-ids", 0) == []


def test_run_only_warns_of_what_is_not_certain_to_fail(gpulaunch, describe):
    result = gpulaunch(*describe(second_gpu(remap_pending=True)), "true")
    assert "warning[gpu-remap-pending]" in result.stderr


@pytest.mark.parametrize("level, status", [("all-reduce", 125), ("none", 1)])
def test_run_asks_cuda_once_something_has_failed(gpulaunch, describe, level, status):
    result = gpulaunch(*describe(fault("cuInit", 802)), "--verify", level, "false", status=status)
    assert result.stderr.count("error[fabric-manager-down]") == 1
    assert level == "none" or result.stderr.count("error[") == 1


def test_unanswered_health_queries_are_unknown_and_not_a_pass(gpulaunch, describe):
    calls = ["RemappedRows", "TotalEccErrors", "CurrentClocksThrottleReasons"]
    faults = [{"call": f"nvmlDeviceGet{call}", "error": 3} for call in calls]
    assert "unknown: health (GPU 0" in gpulaunch("check", *describe({"faults": faults})).stdout


def test_between_nodes_bridges_are_named_with_the_interface_to_use(check):
    (finding,) = check({"host": {"interfaces": INTERFACES}}, "--verify", "none", env=TWO_NODES)
    assert finding.startswith("warning[nccl-interface]")
    assert "br-5f2c, veth91a" in finding and "export NCCL_SOCKET_IFNAME=eno1" in finding
    cured = {**TWO_NODES, "NCCL_SOCKET_IFNAME": "eno1"}
    assert check({"host": {"interfaces": INTERFACES}}, "--verify", "none", env=cured) == []


def test_a_bad_setting_is_traced_to_its_file(gpulaunch, check):
    conf = gpulaunch.write(".nccl.conf", "# site\nNCCL_SOCKET_IFNAME=^docker0\n")
    env = {**TWO_NODES, "HOME": gpulaunch.folder}
    (finding,) = check({"host": {"interfaces": INTERFACES}}, "--verify", "none", env=env)
    assert "use lo, br-5f2c" in finding and f"{conf}:2" in finding


def test_an_interface_that_does_not_exist_matters_on_one_node_too(check):
    env = {"NCCL_SOCKET_IFNAME": "eth0"}
    (finding,) = check({"host": {"interfaces": INTERFACES}}, "--verify", "none", env=env)
    assert "matches no interface" in finding


def test_between_nodes_a_name_that_resolves_to_loopback_is_a_warning(check):
    host = {"interfaces": INTERFACES[::3], "hostname_addresses": ["127.0.1.1"]}
    (finding,) = check({"host": host}, "--verify", "none", env=TWO_NODES)
    assert finding.startswith("warning[hostname-loopback]") and "10.1.0.5" in finding


def test_the_profiler_on_the_path_is_asked_for_its_version(gpulaunch, check):
    gpulaunch.write(
        "bin/nsys", "#!/bin/sh\necho NVIDIA Nsight Systems version 2023.1.1.127-3236v0", True
    )
    host = {"module_parameters": {"RmProfilingAdminOnly": "1"}}
    old, barred = check({"host": host}, "--profile", "nsys", env={"PATH": gpulaunch.folder / "bin"})
    assert "2023.1.1.127" in old and barred.startswith("warning[profiling-restricted]")


def test_strict_fails_on_a_warning_unless_it_is_skipped(check):
    hot = second_gpu(slowdowns=["thermal"])
    check(hot, "--strict", status=1)
    assert check(hot, "--strict", "--skip-check", "gpu-slowdown") == []


def test_too_few_gpus_or_too_little_bandwidth_fails(check):
    assert check({}, "--expect-gpus", 2) == []
    assert check({}, "--expect-gpus", 8, status=1)[0].startswith("error[gpu-count]")
    (slow,) = check({}, "--min-busbw", 9000, status=1)
    assert slow.startswith("error[bandwidth-below-minimum]")


@pytest.mark.parametrize("call", ["nvmlInit", "cuInit"])
def test_a_hang_is_a_result_and_the_other_checks_still_run(check, call):
    fields = {
        "faults": [{"call": call, "hang": True}],
        "host": {"rdma_ports": RDMA, "libibverbs": False},
    }
    found = [finding.split()[0] for finding in check(fields, "--timeout", "1s", status=1)]
    assert "error[driver-hung]" in found and "warning[rdma-library-missing]" in found


def test_a_hang_that_meets_the_overall_timeout_names_that_option(check):
    hang = {"faults": [{"call": "ncclAllReduce", "hang": True}]}
    (finding,) = check(hang, "--timeout", "5s", status=1)
    assert finding.startswith("error[verify-timeout]") and "raise --timeout" in finding


def test_an_nccl_that_refuses_two_slices_is_not_retried_with_other_settings(check):
    (refusal,) = check({"gpus": [{"mig_slices": [{}, {}]}]}, status=1)
    assert "MIG slices of one card" in refusal and "also fails" not in refusal


def test_a_missing_program_fails_the_check(check):
    (finding,) = check({}, "--", "./absent", status=1)
    assert finding.startswith("error[program-not-found]")


def test_a_cpu_job_needs_no_driver(gpulaunch):
    assert gpulaunch.json("check", "--no-gpu", "-n", 2, "--", "true")["verdict"] == "pass"


def test_what_cannot_be_checked_at_all_is_125(gpulaunch):
    gpulaunch("check", "--simulate", "absent.json", status=125)


@pytest.mark.parametrize(
    "words",
    [
        "--min-busbw fast",
        "--min-busbw nan",
        "--min-busbw 9 --verify none",
        "--node true",
        "--timeout 0",
    ],
)
def test_bad_usage_is_2(gpulaunch, words):
    gpulaunch("check", *words.split(), status=2)


def test_every_listed_finding_can_be_skipped(gpulaunch):
    ids = [name for check in gpulaunch.json("check", "--list")["checks"] for name in check["ids"]]
    assert {name.split("[")[1].split("]")[0] for name in FAULTS} <= set(ids)
    gpulaunch("check", "--simulate", "pcie-4", "--skip-check", ",".join(ids))


@pytest.mark.gpu
@pytest.mark.parametrize("words", ["", "--node", "-n 2 --oversubscribe"])
def test_the_real_machine_is_healthy(gpulaunch, words):
    findings = gpulaunch.json("check", *words.split())["findings"]
    assert {f["id"] for f in findings if f["severity"] != "note"} <= {"oversubscribed"}


@pytest.mark.gpu
@pytest.mark.parametrize(
    "folder, finding", [("lib64/stubs", "driver-stub"), ("compat", "driver-compat")]
)
def test_the_toolkits_own_libcuda_is_named(gpulaunch, folder, finding):
    source = Path("/usr/local/cuda") / folder / "libcuda.so"
    if not source.exists():
        pytest.skip(f"needs {source}")
    (gpulaunch.folder / "libcuda.so.1").symlink_to(source)
    env = {"LD_LIBRARY_PATH": f"{gpulaunch.folder}:{gpulaunch.env.get('LD_LIBRARY_PATH', '')}"}
    document = gpulaunch.json("check", env=env, status=None)
    if document["verdict"] == "pass" and folder == "compat":
        pytest.skip("this compat library fits this driver")
    assert [f["id"] for f in document["findings"]] == [finding]
    assert f"error[{finding}]" in gpulaunch("true", env=env, status=125).stderr


@pytest.mark.gpu
def test_a_mask_beyond_the_real_gpus_is_named(gpulaunch):
    findings = gpulaunch.json("check", env={"CUDA_VISIBLE_DEVICES": "64"}, status=1)["findings"]
    assert [f["id"][:5] for f in findings] == ["mask-"]
