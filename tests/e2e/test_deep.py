"""`check --deep`, on simulated machines."""

import json
import re
import shutil

import pytest
from conftest import DEADLINE
from described import TRAINER
from test_agents import TOKEN, port  # noqa: F401

FOUR: list[dict[str, object]] = [{}] * 4
NVLINKED = [{"health": {"nvlinks_up": 12}}] * 4


@pytest.fixture
def deep(gpulaunch, describe):
    """The JSON of a deep check of these GPUs with these faults, without the all-reduce."""

    def run(gpus, *faults, options=(), status=None):
        machine = describe({"hostname": "node7", "gpus": gpus, "faults": faults})
        words = ("--deep", "--verify", "none", *machine, *options)
        return gpulaunch.json("check", *words, status=status)

    return run


def blamed(document):
    """Each error and warning, with the numbers of its GPUs."""
    numbers = {gpu["uuid"]: gpu["gpu"] for gpu in document["deep"]}
    return [
        (finding["id"], finding["severity"], [numbers[uuid] for uuid in finding["gpus"]])
        for finding in document["findings"]
        if finding["severity"] != "note" and finding["class"] == "machine"
    ]


def status_of(document):
    return next(check for check in document["checks"] if check["name"] == "deep")


def on_gpu(gpu, call, **effect):
    return {"call": call, "gpu": gpu, **effect}


@pytest.mark.parametrize("name, peers", [("workstation-2", 0), ("pcie-4", 3), ("hgx-8", 7)])
def test_a_sound_machine_passes_with_all_of_it_tested(gpulaunch, name, peers):
    document = gpulaunch.json("check", "--deep", "--simulate", name)
    assert (document["verdict"], status_of(document)["status"]) == ("pass", "pass")
    assert len(document["deep"]) == len(document["ranks"])
    for gpu in document["deep"]:
        assert gpu["tested_mib"] >= 0.9 * gpu["memory_mib"]
        assert (gpu["tested_sms"], len(gpu["peers"])) == (gpu["sms"], peers)


@pytest.mark.parametrize(
    "call, effect, found",
    [
        ("cuLaunchKernel", {"kernel": "memory", "wrong_data": True}, "gpu-memory-corrupt"),
        ("cuMemcpyDtoD", {"wrong_data": True}, "gpu-memory-corrupt"),
        ("cuMemcpyDtoHAsync_v2", {"wrong_data": True}, "gpu-memory-corrupt"),
        ("cuLaunchKernel", {"kernel": "memory", "error": 214}, "gpu-memory-corrupt"),
        ("cuLaunchKernel", {"kernel": "fp64", "wrong_data": True}, "gpu-miscomputes"),
        ("cuLaunchKernel", {"kernel": "tensor", "wrong_data": True}, "gpu-miscomputes"),
        ("cuLaunchKernel", {"bandwidth_gbs": 900}, "gpu-slow"),
        ("cuLaunchKernel", {"kernel": "tensor", "bandwidth_gbs": 900}, "gpu-slow"),
        ("cuMemcpyHtoD", {"bandwidth_gbs": 12}, "host-link-slow"),
        ("cuMemcpyPeer", {"bandwidth_gbs": 100}, "peer-link-slow"),
        ("cuMemcpyPeer", {"wrong_data": True}, "peer-copy-corrupt"),
        ("cuLaunchKernel", {"error": 719}, "verify-cuda-failed"),
        ("cuLaunchKernel", {"crash": True}, "verify-crashed"),
    ],
)
def test_a_fault_is_one_error_that_names_its_host_and_gpu(deep, call, effect, found):
    document = deep(NVLINKED, on_gpu(2, call, **effect), status=1)
    assert blamed(document) == [(found, "error", [2])]
    (finding,) = document["findings"]
    assert (finding["hosts"], finding["ranks"], finding["class"]) == (["node7"], [2], "machine")


def test_the_bad_word_and_the_wrong_sm_are_named(deep):
    document = deep([{}], on_gpu(0, "cuLaunchKernel", wrong_data=True))
    (gpu,), (memory, arithmetic) = document["deep"], document["findings"]
    (word,) = gpu["first_bad_words"]
    assert gpu["bad_words"] == 1 and word["address"] in memory["evidence"][0]
    assert {one["unit"] for one in gpu["wrong_sms"]} == {"integer", "fp32", "fp64", "tensor"}
    assert f"SM {gpu['wrong_sms'][0]['sm']}," in arithmetic["summary"]


@pytest.mark.parametrize(
    "gpus, slow, gbs, expected",
    [
        (FOUR, [1], 1300, []),
        (FOUR, [1], 1150, [("gpu-slow", "warning", [1])]),
        (FOUR, [0, 1, 2], 900, [("gpu-slow", "error", [gpu]) for gpu in range(3)]),
        ([{"name": "one"}, {"name": "another"}], [1], 900, []),
        ([{}], [0], 900, []),
        ([{}], [0], 500, [("gpu-slow", "error", [0])]),
    ],
)
def test_slow_is_beside_twins_or_the_gpus_own_limits(deep, gpus, slow, gbs, expected):
    faults = [on_gpu(gpu, "cuLaunchKernel", kernel="memory", bandwidth_gbs=gbs) for gpu in slow]
    assert blamed(deep(gpus, *faults)) == expected


@pytest.mark.parametrize(
    "health, expected",
    [
        ({"pcie_width": 8, "pcie_slot_width": 16}, [("host-link-slow", "error", [1])]),
        ({"pcie_width": 8, "pcie_slot_width": 8}, []),
        ({"pcie_generation": 1, "pcie_slot_width": 16}, []),
        ({"slowdowns": ["thermal"]}, [("gpu-slowdown", "error", [1])]),
        ({"slowdowns": ["power_cap"]}, []),
    ],
)
def test_readings_under_load_tell_a_fault_from_a_design(deep, health, expected):
    twin = {"health": {"pcie_slot_width": 16}}
    assert blamed(deep([twin, {"health": health}])) == expected


@pytest.mark.parametrize(
    "effect, found",
    [
        ({"bandwidth_gbs": 900}, ["gpu-slow"]),
        ({"wrong_data": True}, ["gpu-memory-corrupt", "gpu-miscomputes"]),
    ],
)
def test_a_fault_of_the_gpu_itself_needs_no_call(deep, effect, found):
    expected = [(name, "error", [1]) for name in found]
    assert blamed(deep([{}, effect], status=1)) == expected
    assert blamed(deep([{}, {}], {"gpu": 1, **effect}, status=1)) == expected


def test_memory_of_another_size_makes_no_twin(deep):
    """As with ECC on one card of GDDR memory and not on the other."""
    slower = on_gpu(1, "cuLaunchKernel", kernel="memory", bandwidth_gbs=950)
    assert blamed(deep([{"memory_mib": 24570}, {"memory_mib": 23034}], slower)) == []
    alike = deep([{"memory_mib": 23100}, {"memory_mib": 23034}], slower)
    assert blamed(alike) == [("gpu-slow", "error", [1])]


@pytest.mark.parametrize("gbs, severities", [(1050, []), (900, ["warning"]), (600, ["error"])])
def test_arithmetic_at_the_power_limit_has_a_wider_margin(deep, gbs, severities):
    capped = [{"health": {"slowdowns": ["power_cap"]}}] * 2
    document = deep(capped, on_gpu(1, "cuLaunchKernel", kernel="tensor", bandwidth_gbs=gbs))
    assert blamed(document) == [("gpu-slow", severity, [1]) for severity in severities]


@pytest.mark.parametrize("tflops, status", [(18.6, 0), (2.7, 1)])
def test_a_low_clock_counts_unless_the_arithmetic_belies_it(gpulaunch, describe, tflops, status):
    speeds = [{"gpu": 0, "sm_mhz": 210, "fp32_tflops": tflops}]
    gpulaunch("check", "--deep", *describe({"gpus": [{}], "deep": speeds}), status=status)


@pytest.mark.parametrize("gbs, severity", [(12, "note"), (6, "error")])
@pytest.mark.parametrize("third, cpus", [({"processes": [TRAINER]}, [0, 1]), ({}, [0])])
def test_a_busy_neighbour_or_far_cpus_excuse_half_of_a_host_link(
    gpulaunch, describe, third, cpus, gbs, severity
):
    machine = {
        "gpus": [{"numa_node": 0}, {"numa_node": 1}, {"numa_node": 1, **third}],
        "cores": [{"cpus": [node], "numa_node": node, "socket": node} for node in (0, 1)],
        "allowed_cpus": cpus,
        "faults": [on_gpu(1, "cuMemcpyDtoH", bandwidth_gbs=gbs)],
    }
    words = ("check", "--node", "--deep", "--verify", "none", *describe(machine))
    findings = gpulaunch.json(*words, status=int(severity == "error"))["findings"]
    assert [(one["id"], one["severity"]) for one in findings] == [("host-link-slow", severity)]


def test_slow_copies_show_without_a_twin(gpulaunch, describe, deep):
    pair = deep([{}, {}], {"call": "cuMemcpyPeer", "bandwidth_gbs": 1})
    assert blamed(pair) == [("peer-link-slow", "warning", [0, 1])]
    alone = describe({"gpus": [{}], "faults": [{"call": "cuMemcpyDtoD", "bandwidth_gbs": 10}]})
    text = gpulaunch("check", "--deep", *alone, status=1).stdout
    assert "error[gpu-slow]" in text and " 10.0 !" in text


@pytest.mark.parametrize(
    "effect, found", [({"error": 719}, "verify-cuda-failed"), ({"crash": True}, "verify-crashed")]
)
def test_a_peer_copy_that_fails_names_its_two_gpus(deep, effect, found):
    document = deep(FOUR, on_gpu(3, "cuMemcpyPeer", peer=1, **effect), status=1)
    assert blamed(document) == [(found, "error", [1, 3])]


def test_one_slow_link_names_both_of_its_ends(deep):
    document = deep(NVLINKED, on_gpu(1, "cuMemcpyPeer", peer=3, bandwidth_gbs=100))
    assert blamed(document) == [("peer-link-slow", "error", [1, 3])]


def test_a_crowd_of_slow_gpus_is_a_few_findings_that_name_them_all(deep):
    document = deep([{}] * 11, {"call": "cuLaunchKernel", "bandwidth_gbs": 100})
    assert len(blamed(document)) == 9
    assert sorted(gpu for _, _, gpus in blamed(document) for gpu in gpus) == list(range(11))


@pytest.mark.parametrize(
    "used, options",
    [
        ({"processes": [TRAINER]}, ("--node",)),
        ({"processes": [TRAINER]}, ("--allow-busy",)),
        ({"free_mib": 14000, "health": {"utilization_percent": 97}}, ()),
    ],
)
def test_a_gpu_in_use_is_left_alone_and_reads_unknown(deep, used, options):
    gpus = [{}, used, {}]
    document = deep(gpus, on_gpu(1, "cuDevicePrimaryCtxRetain", crash=True), options=options)
    assert blamed(document) == []
    assert status_of(document)["status"] == "unknown"
    assert ["memory_gbps" in gpu for gpu in document["deep"]] == [True, False, True]
    assert [peer["gpu"] for peer in document["deep"][0]["peers"]] == [2]


@pytest.mark.parametrize(
    "fault", [{"call": "cuModuleLoadData", "error": 221}, {"call": "cuMemAllocHost", "error": 2}]
)
def test_a_test_that_cannot_be_made_is_unknown_and_no_fault(deep, fault):
    assert status_of(deep(FOUR, fault, status=0))["status"] == "unknown"


@pytest.mark.parametrize(
    "options, ranks", [(("--gpus-per-rank", "2"), [1]), (("-n", "8", "--oversubscribe"), None)]
)
def test_each_gpu_is_tested_once_however_the_ranks_have_them(deep, options, ranks):
    document = deep(FOUR, on_gpu(3, "cuMemcpyDtoH", bandwidth_gbs=5), options=options)
    assert sorted(gpu["gpu"] for gpu in document["deep"]) == [0, 1, 2, 3]
    assert blamed(document) == [("host-link-slow", "error", [3])]
    holders = [rank["rank"] for rank in document["ranks"] if rank["gpus"][-1]["index"] == 3]
    assert document["findings"][-1]["ranks"] == (ranks or holders)


def test_only_the_tests_that_a_gpu_allows_are_made(deep):
    (pascal,) = deep([{"compute_capability": "6.1"}], status=0)["deep"]
    assert "fp32_tflops" in pascal and "tensor_tflops" not in pascal
    card = {"memory_mib": 40960, "mig_slices": [{}, {}]}
    (piece,) = deep([card], options=("-n", "1"), status=0)["deep"]
    assert piece["uuid"].startswith("MIG-") and 0.9 * 20480 < piece["tested_mib"] < 20480


def test_a_hang_ends_with_the_timeout_and_spares_the_all_reduce(gpulaunch, describe):
    machine = describe({"faults": [on_gpu(1, "cuMemcpyDtoD", hang=True)]})
    document = gpulaunch.json("check", "--deep", *machine, "--timeout", "6s", status=1)
    assert ("verify-timeout", "error", [1]) in blamed(document)
    assert "verification" not in document


def test_a_prolog_tests_only_its_own_jobs_gpus(gpulaunch, describe):
    machine = describe({"gpus": FOUR, "faults": [on_gpu(3, "cuMemcpyDtoD", wrong_data=True)]})
    prolog = {"SLURM_SCRIPT_CONTEXT": "prolog_slurmd", "SLURM_JOB_ID": "7"}
    words = ("check", "--node", "--deep", *machine)
    mine = gpulaunch(*words, env={**prolog, "CUDA_VISIBLE_DEVICES": "0,1"})
    assert mine.stdout == "pass (SIMULATED)\n"
    assert "deep unknown" in gpulaunch(*words, env=prolog).stdout
    assert gpulaunch(*words, status=1).stdout.startswith("fail: gpu-memory-corrupt: GPU 3")


def test_twins_are_compared_across_nodes(gpulaunch, port):  # noqa: F811
    """Each node has a single GPU to test, but for the last, whose GPU is in use."""
    nodes = [{}, {"faults": [on_gpu(0, "cuLaunchKernel", bandwidth_gbs=900)]}, {}]
    agents = []
    for number, fields in enumerate(nodes):
        gpus = [{"processes": [TRAINER] * (number == 2)}]
        machine = {"format": 1, "hostname": f"node{number}", "gpus": gpus, **fields}
        words = ("--nnodes", 3, "--node-rank", number, "--rendezvous", f"127.0.0.1:{port}")
        file = gpulaunch.write(f"{number}.json", machine)
        check = ("check", "--deep", "--json", "--allow-busy", "--simulate", file)
        agents.append(gpulaunch.start(*check, *words, env={"GPULAUNCH_TOKEN": TOKEN}))
    document = json.loads([agent.communicate(timeout=DEADLINE) for agent in agents][0][0])
    assert [agent.returncode for agent in agents] == [1, 1, 1]
    (slow,) = [finding for finding in document["findings"] if finding["severity"] == "error"]
    assert (slow["id"], slow["hosts"], slow["ranks"]) == ("gpu-slow", ["node1"], [1])
    assert "node2" in status_of(document)["reason"]


def test_the_one_good_node_of_three_is_not_the_odd_one(gpulaunch, port):  # noqa: F811
    agents = []
    for number, driver in enumerate(["580.178.04", "570.86.15", "570.86.15"]):
        machine = {"format": 1, "hostname": f"node{number}", "driver": driver, "gpus": [{}]}
        words = ("--nnodes", 3, "--node-rank", number, "--rendezvous", f"127.0.0.1:{port}")
        file = gpulaunch.write(f"{number}.json", machine)
        check = ("check", "--json", "--expect", "0.json", "--report", "r.html", "--simulate", file)
        agents.append(gpulaunch.start(*check, *words, env={"GPULAUNCH_TOKEN": TOKEN}))
    document = json.loads([agent.communicate(timeout=DEADLINE) for agent in agents][0][0])
    found = [(one["id"], one["hosts"]) for one in document["findings"] if one["severity"] != "note"]
    assert found == [("node-differs", ["node1", "node2"])]
    picture = re.search(r"(?s)<svg.*?</svg>", (gpulaunch.folder / "r.html").read_text())
    assert picture and re.findall(r">(ranks? [^<]*)<", picture[0]) == ["rank 0"]


@pytest.mark.skipif(not shutil.which("mpirun"), reason="needs mpirun")
def test_the_gpus_of_several_tasks_are_tested_in_pairs_too(gpulaunch, describe):
    machine = describe({"gpus": FOUR, "faults": [on_gpu(1, "cuMemcpyPeer", wrong_data=True)]})
    mpirun = ("mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "3")
    document = gpulaunch.json("check", "--deep", *machine, under=mpirun, status=None)
    assert [len(gpu["peers"]) for gpu in document["deep"]] == [2, 2, 2]
    assert blamed(document) == [("peer-copy-corrupt", "error", [1])]


def test_the_odd_gpu_stands_out_in_the_table_and_on_the_page(gpulaunch, describe):
    machine = describe({"gpus": FOUR, "faults": [on_gpu(2, "cuMemcpyHtoD", bandwidth_gbs=5)]})
    text = gpulaunch("check", "--deep", *machine, "--report", "r.html", status=1).stdout
    assert re.findall(r"(?m)^  (GPU \d) .* (\S+) !", text) == [("GPU 2", "5.00")]
    page = (gpulaunch.folder / "r.html").read_text()
    assert re.findall(r"(GPU \d)</td>.*<td class='odd'[^>]*>([^<]*)", page) == [("GPU 2", "5.00")]
    gpulaunch("check", "--deep", *machine, "--report", "r.json", status=1)
    assert len(json.loads((gpulaunch.folder / "r.json").read_text())["deep"]) == 4
