"""`check --node`, as a prolog or a health check calls it."""

import pytest
from described import INTERFACES, RDMA, TRAINER, TWO_NODES, fault, libcuda


def test_node_gives_a_one_line_reason_and_needs_no_path(gpulaunch, describe):
    sick = describe({"gpus": [{}, {}, {"lost": "GPU is lost"}]})
    env = {"PATH": None, "HOME": None, "CUDA_VISIBLE_DEVICES": "0"}
    result = gpulaunch("check", "--node", *sick, env=env, status=1)
    assert result.stdout.startswith("fail: gpu-lost: GPU 2") and result.stdout.count("\n") == 1
    assert result.stderr == ""


def test_node_leaves_busy_gpus_alone(gpulaunch, describe):
    busy = {
        "gpus": [{}, {"processes": [TRAINER]}, {}],
        "faults": [{"call": "cuDevicePrimaryCtxRetain", "gpu": 1, "error": 46}],
    }
    document = gpulaunch.json("check", "--node", *describe(busy), env={"GPULAUNCH_ALLOW_BUSY": "1"})
    assert [rank["gpus"][0]["index"] for rank in document["ranks"]] == [0, 2]
    full = describe({"gpus": [{"processes": [TRAINER]}]})
    assert gpulaunch("check", "--node", *full).stdout.startswith("pass")


@pytest.mark.parametrize(
    "fields, env",
    [
        ({}, {"CUDA_VISIBLE_DEVICES": "NoDevFiles", "SLURM_JOB_ID": "7"}),
        ({}, {"CUDA_VISIBLE_DEVICES": "5"}),
        (
            {"host": {"interfaces": INTERFACES, "rdma_ports": RDMA, "locked_memory_kib": 64}},
            TWO_NODES,
        ),
        ({**fault("cuInit", 34), "host": libcuda("/opt/cuda/lib64/stubs")}, {}),
        (fault("dlopen libnccl.so.2", 1), {}),
    ],
)
def test_node_is_not_drained_for_its_callers_faults(gpulaunch, describe, fields, env):
    gpulaunch("check", "--node", *describe(fields), env=env)


@pytest.mark.parametrize("busy, status", [(0, 1), (1, 0), (2, 0)])
def test_node_holds_only_all_of_its_gpus_to_the_least_bandwidth(gpulaunch, describe, busy, status):
    node = describe({"gpus": [{"processes": [TRAINER]}] * busy + [{}] * (3 - busy)})
    line = gpulaunch("check", "--node", *node, "--min-busbw", 9000, status=status).stdout
    assert (f"min-busbw unknown: {3 - busy} of 3 GPUs" in line) == (busy > 0)


def test_node_is_drained_for_wrong_sums(gpulaunch, describe):
    wrong = describe({"faults": [{"call": "ncclAllReduce", "gpu": 1, "wrong_data": True}]})
    assert gpulaunch("check", "--node", *wrong, status=1).stdout.startswith("fail: ")
