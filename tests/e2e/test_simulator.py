"""The stand-in libraries, called directly, against recordings and against a real driver."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import BUILD, DEADLINE, ROOT

RECORDED = ROOT / "tests" / "recorded"
UUID = "GPU-5e1f0a7c-3b42-4d19-8c6e-90a1b2c3d4e5"
H100 = {"name": "NVIDIA H100 80GB HBM3", "uuid": UUID, "compute_capability": "9.0",
        "memory_mib": 81559, "vbios": "96.00.DA.00.0C",
        "health": {"pcie_max_generation": 5, "power_limit_w": 700}}
# The recorded queries whose answers do not change from one moment to the next.
QUERIES = {
    "nvmlSystemGetDriverVersion": "s", "nvmlSystemGetNVMLVersion": "s",
    "nvmlSystemGetCudaDriverVersion_v2": "I", "nvmlDeviceGetName": "s", "nvmlDeviceGetIndex": "I",
    "nvmlDeviceGetMinorNumber": "I", "nvmlDeviceGetCudaComputeCapability": "II",
    "nvmlDeviceGetComputeMode": "I", "nvmlDeviceGetPersistenceMode": "I",
    "nvmlDeviceGetMigMode": "II", "nvmlDeviceGetMaxMigDeviceCount": "I",
    "nvmlDeviceGetEccMode": "II", "nvmlDeviceGetRemappedRows": "IIII",
    "nvmlDeviceGetRetiredPagesPendingStatus": "I", "nvmlDeviceGetMaxPcieLinkGeneration": "I",
    "nvmlDeviceGetMaxPcieLinkWidth": "I", "nvmlDeviceGetEnforcedPowerLimit": "I",
    "nvmlDeviceGetPowerManagementDefaultLimit": "I", "nvmlDeviceGetVbiosVersion": "s",
    "nvmlDeviceGetNumaNodeId": "I", "nvmlDeviceGetSupportedEventTypes": "Q",
    "nvmlDeviceGetTotalEccErrors[1, 0]": "Q", "nvmlDeviceGetNvLinkState[0]": "I",
    "nvmlDeviceGetNvLinkVersion[17]": "I", "nvmlDeviceGetNvLinkRemoteDeviceType[18]": "I",
}


class Client:
    """Runs driver_client.py on a machine: a built-in's name, a dict, a path, or None for real."""

    def __init__(self, gpulaunch, machine):
        self.gpulaunch = gpulaunch
        if isinstance(machine, dict):
            machine = gpulaunch.write("machine.json", {"format": 1, **machine})
        self.env = {} if machine is None else {
            "GPULAUNCH_SIMULATE": machine,
            "GPULAUNCH_DRIVER_DIR": BUILD / "libexec" / "gpulaunch" / "simulator"}

    def start(self, function, *args, **env):
        command = [sys.executable, Path(__file__).with_name("driver_client.py"), function]
        process = subprocess.Popen([*command, *map(json.dumps, args)], text=True,
                                   env=self.gpulaunch.environment({**self.env, **env}),
                                   stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.gpulaunch.started.append(process)
        return process

    def __call__(self, function, *args, **env):
        return json.loads(self.start(function, *args, **env).communicate(timeout=DEADLINE)[0])

    def nvml(self):
        parts = [re.fullmatch(r"(\w+)(.*)", key) for key in QUERIES]
        queries = [[part[1], json.loads(part[2] or "[]"), QUERIES[part[0]]] for part in parts]
        return dict(zip(QUERIES, self("nvml_queries", queries)))

    def all_reduce(self, gpus, inputs, kind="int32", operation=0, repeats=1, **env):
        ranks = [self.start("all_reduce", rank, len(gpus), kind, operation, inputs[rank], repeats,
                            CUDA_VISIBLE_DEVICES=gpu, **env) for rank, gpu in enumerate(gpus)]
        unique = ranks[0].stdout.readline()
        for rank in ranks[1:]:
            print(unique, file=rank.stdin, flush=True)
        return [json.loads(rank.communicate(timeout=DEADLINE)[0]) for rank in ranks]


def recorded_masks(uuid):
    digits = uuid[4:]
    words = {"uuid": uuid, "hex": digits, "HEX": digits.upper(),
             "hex without dashes": digits.replace("-", ""),
             "unknown uuid": "GPU-00000000-1111-2222-3333-444444444444",
             **{f"uuid:{length}": uuid[:length] for length in range(40)}}
    rows = json.loads((RECORDED / "visible-devices.json").read_text())
    return {re.sub(r"{(.*?)}", lambda word: words[word[1]], row["value"]):
            (row["cuInit"], row["devices"]) for row in rows}


def test_every_recorded_mask_is_read_as_the_driver_read_it(gpulaunch):
    recorded = recorded_masks(UUID)
    answers = Client(gpulaunch, {"gpus": [H100]})("masks", list(recorded))
    assert dict(zip(recorded, ((code, len(uuids)) for code, uuids in answers))) == recorded


def test_nvml_answers_as_the_recorded_driver_did(gpulaunch):
    recorded = json.loads((RECORDED / "nvml.json").read_text())
    for query, answer in Client(gpulaunch, {"gpus": [H100]}).nvml().items():
        assert answer.items() <= recorded[query].items(), query


def test_remapped_rows_survive_a_snapshot(gpulaunch):
    worn = {"format": 1, "gpus": [{**H100, "health": {"rows_corrected": 2, "rows_uncorrected": 1}}]}
    snapshot = gpulaunch("snapshot", "--simulate", gpulaunch.write("worn.json", worn)).stdout
    answers = Client(gpulaunch, json.loads(snapshot)).nvml()
    assert answers["nvmlDeviceGetRemappedRows"] == {"value": [2, 1, 0, 0]}


@pytest.mark.gpu
def test_the_simulator_on_a_snapshot_agrees_with_the_real_driver(gpulaunch):
    snapshot = json.loads(gpulaunch("snapshot").stdout)
    real, simulated = Client(gpulaunch, None), Client(gpulaunch, snapshot)
    masks = list(recorded_masks(snapshot["gpus"][0]["uuid"]))
    assert dict(zip(masks, simulated("masks", masks))) == dict(zip(masks, real("masks", masks)))
    codes = [1, 2, 3, 34, 46, 100, 101, 201, 209, 222, 304, 700, 801, 802, 803, 804, 999]
    nvml_codes = [1, 2, 3, 4, 6, 7, 9, 10, 13, 15, 16, 17, 18, 999]
    assert simulated("error_words", codes, nvml_codes) == real("error_words", codes, nvml_codes)
    assert simulated.nvml() == real.nvml()


def test_cuda_numbers_the_fastest_card_first_unless_told_otherwise(gpulaunch):
    client = Client(gpulaunch, "workstation-2")
    by_address = client("visible", CUDA_DEVICE_ORDER="PCI_BUS_ID")[1]
    assert len(by_address) == 2 and client("visible")[1] == by_address[::-1]


def test_a_context_is_listed_by_nvml_until_its_process_is_killed(gpulaunch):
    client = Client(gpulaunch, {"gpus": [{"compute_mode": "exclusive"}]})
    holder = client.start("hold_context")
    assert holder.stdout.readline() == "0\n"
    assert client("listed_pids") == [holder.pid]
    assert client("context") == 46
    holder.kill()
    holder.wait()
    assert client("listed_pids") == []


@pytest.mark.parametrize("kind", ["int8", "int32", "uint64", "float16", "float32", "float64"])
def test_the_all_reduce_sums_across_processes(gpulaunch, kind):
    results = Client(gpulaunch, "pcie-4").all_reduce("012", [[1, 2], [10, 20], [0, 100]], kind)
    assert results == [[11, 122]] * 3


@pytest.mark.parametrize("operation, result", [(0, [1, 9]), (1, [-6, 20]), (2, [3, 5]),
                                               (3, [-2, 4]), (4, [0.5, 4.5])])
def test_every_reduction_operation_works(gpulaunch, operation, result):
    client = Client(gpulaunch, "pcie-4")
    assert client.all_reduce("01", [[-2, 4], [3, 5]], "float16", operation) == [result] * 2


def test_two_ranks_on_one_gpu_are_refused_in_the_recorded_words(gpulaunch):
    client = Client(gpulaunch, {"gpus": [{"pci": "0000:00:06.0"}]})
    for result in client.all_reduce("00", [[1], [1]]):
        assert result["error"] == 5
        assert result["warning"] in (RECORDED / "logs" / "torchrun-duplicate-gpu.log").read_text()


def test_wrong_data_is_one_element_on_one_gpu_and_can_have_a_cure(gpulaunch):
    fault = {"call": "ncclAllReduce", "gpu": 1, "wrong_data": True, "unless": "NCCL_P2P_DISABLE=1"}
    client = Client(gpulaunch, {"gpus": [{}, {}], "faults": [fault]})
    results = client.all_reduce("01", [[1], [2]], repeats=100000)
    assert [result.count(3) for result in results] == [100000, 99999]
    assert client.all_reduce("01", [[1], [2]], NCCL_P2P_DISABLE=1) == [[3], [3]]


def test_a_rank_that_fails_is_a_remote_error_for_the_others(gpulaunch):
    fault = {"call": "ncclAllReduce", "gpu": 1, "error": 1, "message": "Cuda failure"}
    results = Client(gpulaunch, {"gpus": [{}, {}], "faults": [fault]}).all_reduce("01", [[1], [2]])
    assert [result["error"] for result in results] == [6, 1]


def test_a_fault_strikes_only_its_gpu_and_every_call_is_traced(gpulaunch, tmp_path):
    fault = {"call": "cuDevicePrimaryCtxRetain", "gpu": 1, "error": 214}
    client = Client(gpulaunch, {"gpus": [{}, {}], "faults": [fault]})
    trace = tmp_path / "trace"
    assert [client("context", gpu, GPULAUNCH_SIMULATOR_TRACE=trace) for gpu in (0, 1)] == [0, 214]
    assert re.findall(r"CtxRetain pid=\d+ rank= gpu=(\d)", trace.read_text()) == ["0", "1"]
