"""The verifier and bench on a real driver and NCCL. One GPU is enough: the ranks share it."""

import pytest

pytestmark = pytest.mark.gpu
ONE_GPU = ("--gpu-ids", "0")


def test_two_ranks_on_one_gpu_are_refused_before_nccl(gpulaunch):
    result = gpulaunch("-n", "2", *ONE_GPU, "echo", "started", status=125)
    assert "--oversubscribe" in result.stderr
    assert result.stdout == ""


def test_one_rank_is_verified_without_nccl(gpulaunch):
    words = gpulaunch("-n", "1", "-v", "true").stderr
    assert "verified: the rank has its GPU" in words
    assert "first kernel" in words
    assert "ncclCommInitRank" not in words


@pytest.mark.parametrize("ranks", [2, 4])
def test_ranks_that_share_the_gpu_pass_a_real_all_reduce(gpulaunch, ranks):
    result = gpulaunch("-n", ranks, *ONE_GPU, "--oversubscribe", "-v", "echo", "started")
    assert f"verified: {ranks} ranks share 1 GPU" in result.stderr
    assert "all-reduce correct over sockets; latency" in result.stderr
    assert "data checked by: a CUDA kernel" in result.stderr
    assert result.stdout.count("started") == ranks


def test_the_host_checks_the_data_where_the_driver_cannot_load_ptx(gpulaunch):
    env = {"CUDA_DISABLE_PTX_JIT": "1", "CUDA_CACHE_DISABLE": "1"}
    words = gpulaunch("-n", "2", *ONE_GPU, "--oversubscribe", "-v", "true", env=env).stderr
    assert "all-reduce correct" in words
    assert "data checked by: the host" in words


def test_an_nccl_that_cannot_start_is_reported_in_its_own_words(gpulaunch):
    env = {"NCCL_SOCKET_IFNAME": "=no-such-interface"}
    options = ("-n", "2", *ONE_GPU, "--oversubscribe", "-e", "8")
    result = gpulaunch("bench", *options, env=env, status=None)
    assert result.returncode != 0
    assert "interface" in result.stderr


def test_bench_sums_every_data_type_exactly(gpulaunch):
    options = ("-n", "3", *ONE_GPU, "--oversubscribe", "-b", "100001", "-e", "100001")
    (series,) = gpulaunch.json("bench", *options, "--iters", "1", "-d", "all")["series"]
    assert len({sample["type"] for sample in series["samples"]}) == 10
    assert all(sample["wrong"] == 0 and sample["time_us"] > 0 for sample in series["samples"])


def test_bench_makes_one_communicator_after_another_for_pairs(gpulaunch):
    options = ("-n", "3", *ONE_GPU, "--oversubscribe", "--pairs", "-e", "1M", "--iters", "1")
    series = gpulaunch.json("bench", *options)["series"]
    assert [each["ranks"] for each in series] == [[0, 1], [0, 2], [1, 2]]
    assert all(each["transports"] == ["sockets"] for each in series)


@pytest.mark.parametrize(
    "collective", ["all-gather", "reduce-scatter", "broadcast", "all-to-all", "sendrecv"]
)
def test_bench_checks_each_collective(gpulaunch, collective):
    options = ("-n", "3", *ONE_GPU, "--oversubscribe", "-b", "100001", "-e", "100001")
    more = ("--collective", collective, "--iters", "1", "-d", "int8,bfloat16,double")
    (series,) = gpulaunch.json("bench", *options, *more)["series"]
    assert len({sample["type"] for sample in series["samples"]}) == 3
    assert all(sample["wrong"] == 0 and sample["time_us"] > 0 for sample in series["samples"])
