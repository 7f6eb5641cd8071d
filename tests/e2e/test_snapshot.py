"""snapshot and diff."""

import json
import socket

import pytest

UUID = "GPU-5e1f0a7c-3b42-4d19-8c6e-90a1b2c3d4e5"
PRIVATE = {
    "format": 1,
    "gpus": [{"uuid": UUID},
             {"processes": [{"pid": 4194000, "user": "owner7", "memory_mib": 9000,
                             "command": "/home/owner7/bin/trainer7 --token hunter2"}]}],
    "host": {"kernel_command_line": "root=UUID=77aa iommu=pt rd.luks.key=hunter2 ip=10.9.8.7",
             "hostname_addresses": ["127.0.1.1"],
             "interfaces": [{"name": "enx0a1b2c3d4e5f", "addresses": ["10.9.8.7/24"]}],
             "libraries": {"libnccl.so.2": {"path": "/home/owner7/project7/lib/libnccl.so.2"}}}}
BROKEN = {
    "no driver": {"faults": [{"call": "dlopen libnvidia-ml.so.1", "missing": True},
                             {"call": "dlopen libcuda.so.1", "missing": True}]},
    "mismatch": {"faults": [{"call": "nvmlInit", "error": 18}],
                 "host": {"module_version": "550.90.07"}},
    "fabric": {"faults": [{"call": "cuInit", "error": 802}]},
    "mask": {"environment": {"CUDA_VISIBLE_DEVICES": "2"}},
    "lost": {"gpus": [{}, {"lost": "GPU is lost"}, {}]},
    "health": {"gpus": [{"health": {"remap_pending": True}},
                        {"health": {"slowdowns": ["hardware_thermal"]}}]},
    "busy": PRIVATE,
    "mig": {"gpus": [{"mig_slices": [{}, {}]}]},
}


def snapshot(gpulaunch, machine, *options, **more):
    if isinstance(machine, dict):
        machine = gpulaunch.write("described.json", {"format": 1, "gpus": [{}, {}], **machine})
    return json.loads(gpulaunch("snapshot", "--simulate", machine, *options, **more).stdout)


def finding_ids(gpulaunch, *options):
    findings = gpulaunch.json("check", "--verify", "ids", *options, status=None)["findings"]
    return sorted(finding["id"] for finding in findings)


def differences(gpulaunch, *machines):
    files = [gpulaunch.write(f"{i}.json", {"format": 1, **machine})
             for i, machine in enumerate(machines)]
    return gpulaunch.json("diff", *files)["differences"]


@pytest.mark.parametrize("name", ["workstation-2", "pcie-4", "hgx-8"])
def test_a_snapshot_of_a_replayed_snapshot_is_the_same(gpulaunch, name):
    first = snapshot(gpulaunch, name, "--no-timing")
    assert first["simulated"] and first["findings"] == []
    assert snapshot(gpulaunch, first, "--no-timing") == first


@pytest.mark.parametrize("name", BROKEN)
def test_an_anonymous_snapshot_replays_with_the_same_findings(gpulaunch, name):
    replay = gpulaunch.write("replay.json", snapshot(gpulaunch, BROKEN[name], "--anonymous"))
    original = finding_ids(gpulaunch, "--simulate", "described.json")
    assert original and finding_ids(gpulaunch, "--simulate", replay) == original


def test_cudas_order_is_recorded_even_under_a_mask(gpulaunch):
    env = {"CUDA_VISIBLE_DEVICES": "1", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
    assert snapshot(gpulaunch, "workstation-2", "--no-timing", env=env)["cuda_order"] == [1, 0]


def test_start_up_is_timed_on_the_idle_gpus_only(gpulaunch):
    startup = snapshot(gpulaunch, PRIVATE)["startup"]
    assert {time["gpu"] for time in startup} == {0}
    assert {"cuInit", "context"} <= {time["phase"] for time in startup}
    assert all(time["wall_s"] == round(time["wall_s"], 6) for time in startup)


def test_a_snapshot_holds_no_secret_and_no_unrelated_variable(gpulaunch):
    env = {"HF_TOKEN": "hunter2", "EDITOR": "hunter2", "NCCL_AUTH_TOKEN": "hunter2",
           "CUDA_MIRROR": "https://me:hunter2@mirror.invalid", "NCCL_IB_PKEY": "1"}
    taken = snapshot(gpulaunch, PRIVATE, env=env)
    assert "hunter2" not in json.dumps(taken)
    assert taken["environment"] == {"NCCL_IB_PKEY": "1"}
    assert taken["host"]["kernel_command_line"] == "iommu=pt"


def test_an_anonymous_snapshot_names_nobody_yet_its_mask_means_the_same_gpu(gpulaunch):
    env = {"CUDA_VISIBLE_DEVICES": UUID[:12], "NCCL_COMM_ID": "10.9.8.7:1",
           "NCCL_DEBUG_FILE": gpulaunch.folder / "owner7.log"}
    taken = snapshot(gpulaunch, PRIVATE, "--anonymous", env=env)
    for private in ("owner7", "project7", "trainer7", "10.9.8", "0a1b2c", "5e1f0a7c",
                    f'"{socket.gethostname()}"'):
        assert private not in json.dumps(taken)
    assert taken["environment"]["CUDA_VISIBLE_DEVICES"] == taken["gpus"][0]["uuid"]


def test_this_computers_snapshot_can_be_read_back(gpulaunch):
    gpulaunch("snapshot", "--no-timing", "-o", "here.json")
    assert gpulaunch("diff", "--exit-code", "here.json", "here.json").stdout.startswith("No diff")


@pytest.mark.gpu
def test_a_real_gpus_snapshot_replays_with_the_same_findings(gpulaunch):
    gpulaunch("snapshot", "-o", "here.json")
    assert finding_ids(gpulaunch, "--simulate", "here.json") == finding_ids(gpulaunch)


def test_twins_differ_in_nothing(gpulaunch):
    def twin(n):
        return {"hostname": f"node{n}", "environment": {"CUDA_VISIBLE_DEVICES": f"GPU-{n}"},
                "gpus": [{"uuid": UUID[:-1] + str(n), "free_mib": n,
                          "health": {"temperature_c": 30 + n, "pcie_generation": n}}],
                "startup": [{"phase": "cuInit", "wall_s": n / 10}],
                "host": {"memory_mib": 257000 + n, "kernel_command_line": f"root=UUID={n} ro",
                         "interfaces": [{"name": f"veth{n}", "addresses": [f"10.0.0.{n}/8"]}]}}
    assert differences(gpulaunch, twin(1), twin(4)) == []


def test_a_slow_twins_likely_causes_come_before_its_times_and_the_rest(gpulaunch):
    fast = {"gpus": [{}], "host": {"iommu": "off", "open_files": 1024},
            "startup": [{"phase": "context", "gpu": 0, "wall_s": 0.09}]}
    slow = {"gpus": [{}], "host": {"iommu": "translated", "open_files": 4096},
            "startup": [{"phase": "context", "gpu": 0, "wall_s": 60, "system_s": 59}]}
    found = differences(gpulaunch, fast, slow)
    assert [each["name"] for each in found] == ["host.iommu", "startup.context", "host.open_files"]
    assert "system 59 s" in found[1]["values"][1]


@pytest.mark.parametrize("other, kind", [({}, "other"), ({"modules": []}, "likely_cause")])
def test_a_list_that_was_not_read_is_no_likely_cause(gpulaunch, other, kind):
    loaded = {"gpus": [{}], "host": {"modules": ["nvidia_peermem"]}}
    (found,) = differences(gpulaunch, loaded, {"gpus": [{}], "host": other})
    assert found["kind"] == kind


def test_the_odd_node_and_its_odd_gpu_are_named(gpulaunch):
    good = {"gpus": [{"health": {"pcie_width": 16}}] * 4}
    bad = {"gpus": [*good["gpus"][:3], {"health": {"pcie_width": 4}}]}
    assert len(differences(gpulaunch, good, bad, good)) == 1
    text = gpulaunch("diff", "--exit-code", "0.json", "1.json", "2.json", status=1).stdout
    assert text.splitlines()[-1].split(None, 1) == ["1.json", "GPU 0-2: 16; GPU 3: 4"]


def test_diff_names_the_file_and_the_place_that_it_cannot_read(gpulaunch):
    gpulaunch.write("bad.json", {"format": 1, "gpus": [{"memory_mib": "lots"}]})
    [finding] = gpulaunch.json("diff", "pcie-4", "bad.json", status=125)["findings"]
    assert finding["id"] == "machine-file-invalid"
    assert "bad.json: gpus[0].memory_mib" in finding["summary"]
    assert "4 MiB" in gpulaunch("diff", "pcie-4", "/dev/zero", status=125).stderr
    gpulaunch("diff", "pcie-4", status=2)
