"""`gpulaunch bench`, on simulated machines."""

import pytest
from test_verify import machine

PCIE = ("--simulate", "pcie-4")
SMALL = ("-b", "1K", "-e", "64K", "-f", "8", "--iters", "2")


def rows(text):
    return [line.split() for line in text.splitlines() if not line.startswith("#")]


def test_the_table_has_the_columns_of_nccl_tests(gpulaunch):
    text = gpulaunch("bench", *PCIE, *SMALL).stdout
    assert text.startswith("# SIMULATED: times are modelled, not measured\n")
    assert (
        "#       size         count      type   redop    root     time   algbw   busbw  #wrong"
        "     time   algbw   busbw  #wrong\n"
    ) in text
    assert [row[:5] + row[8::4] for row in rows(text)] == [
        [str(size), str(size // 4), "float", "sum", "-1", "0", "0"] for size in (1024, 8192, 65536)
    ]
    assert "# Out of bounds values : 0 OK\n# Avg bus bandwidth    : " in text
    assert "# Transport            : P2P; PCIe gen" in text


@pytest.mark.parametrize("ranks", [1, 2, 4])
def test_bandwidths_follow_the_definitions_of_nccl_tests(gpulaunch, ranks):
    document = gpulaunch.json("bench", *PCIE, "-n", ranks, *SMALL)
    assert document["simulated"] and document["findings"] == []
    samples = document["series"][0]["samples"]
    assert [sample["in_place"] for sample in samples] == [False, True] * 3
    for sample in samples:
        algorithm = sample["bytes"] / sample["time_us"] / 1e3
        assert sample["algorithm_gbps"] == pytest.approx(algorithm)
        assert sample["bus_gbps"] == pytest.approx(algorithm * 2 * (ranks - 1) / ranks)


def test_every_data_type_is_summed_exactly(gpulaunch):
    options = ("-b", "4099", "-e", "4099", "-d", "all", "--warmup", "0", "--iters", "2")
    table = rows(gpulaunch("bench", "--simulate", "hgx-8", *options).stdout)
    assert len({row[2] for row in table}) == 10
    assert all(row[8] == row[12] == "0" for row in table)


# Each with its call in NCCL, and for four ranks its parts and its bus-bandwidth factor.
COLLECTIVES = {
    "all-reduce": ("ncclAllReduce", 1, 1.5),
    "all-gather": ("ncclAllGather", 4, 0.75),
    "reduce-scatter": ("ncclReduceScatter", 4, 0.75),
    "broadcast": ("ncclBroadcast", 1, 1),
    "all-to-all": ("ncclRecv", 4, 0.75),
    "sendrecv": ("ncclSend", 1, 1),
}


@pytest.mark.parametrize("name", COLLECTIVES)
def test_each_collective_has_the_sizes_and_the_factor_of_nccl_tests(gpulaunch, name):
    _, parts, factor = COLLECTIVES[name]
    options = ("--collective", name, "-b", "4104", "-e", "4104", "-d", "int8,half,double")
    document = gpulaunch.json("bench", *PCIE, *options)
    assert (document["collective"], document["findings"]) == (name, [])
    samples = document["series"][0]["samples"]
    assert len(samples) == (3 if name in ("all-to-all", "sendrecv") else 6)
    size = 4104 if parts == 1 else 4096
    assert (samples[0]["bytes"], samples[0]["count"]) == (size, size // parts)
    for sample in samples:
        assert sample["wrong"] == 0
        assert sample["bus_gbps"] == pytest.approx(sample["algorithm_gbps"] * factor)


@pytest.mark.parametrize("name", list(COLLECTIVES)[1:])
def test_each_collective_finds_wrong_data_on_its_rank(gpulaunch, name):
    bad = machine(gpulaunch, {"call": COLLECTIVES[name][0], "gpu": 1, "wrong_data": True})
    (finding,) = gpulaunch.json("bench", *bad, "--collective", name, *SMALL, status=1)["findings"]
    assert (finding["id"], finding["ranks"]) == ("verify-wrong-data", [1])
    assert name in finding["summary"]


@pytest.mark.parametrize(
    "name, cells",
    [("broadcast", ["none", "0", "0", "0"]), ("all-to-all", ["none", "-1", "0", "N/A"])],
)
def test_a_collectives_row_is_as_nccl_tests_prints_it(gpulaunch, name, cells):
    table = rows(gpulaunch("bench", *PCIE, "-n", "3", "--collective", name, *SMALL).stdout)
    assert [row[3:5] + row[8::4] for row in table] == [cells] * 3


def test_wrong_data_is_counted_and_fails(gpulaunch):
    bad = machine(gpulaunch, {"call": "ncclAllReduce", "gpu": 1, "wrong_data": True})
    result = gpulaunch("bench", *bad, *SMALL, status=1)
    assert "# Out of bounds values : 6 FAILED" in result.stdout
    assert "error[verify-wrong-data]" in result.stderr


def test_the_sizes_before_a_failure_are_kept(gpulaunch):
    late = machine(gpulaunch, {"call": "ncclAllReduce", "error": 2, "after_calls": 9})
    result = gpulaunch("bench", *late, *SMALL, status=1)
    assert rows(result.stdout)[0][0] == "1024"
    assert "error[verify-nccl-failed]" in result.stderr


def test_the_matrix_of_pairs_shows_a_slow_link(gpulaunch):
    slow = machine(gpulaunch, {"call": "ncclAllReduce", "gpu": 1, "peer": 3, "bandwidth_gbs": 0.5})
    matrix = rows(gpulaunch("bench", *slow, "--pairs", "-e", "1M", "--iters", "1").stdout)
    cells = {(int(row[0]), at): cell for row in matrix for at, cell in enumerate(row[1:])}
    assert len(cells) == 16
    assert {at for at, cell in cells.items() if cell != "-" and float(cell) < 1} == {(1, 3), (3, 1)}


@pytest.mark.parametrize("pairs, who", [((), "ranks 0-3"), (("--pairs",), "ranks 1,3")])
def test_a_bandwidth_far_below_the_links_is_a_warning(gpulaunch, pairs, who):
    slow = machine(gpulaunch, {"call": "ncclAllReduce", "gpu": 1, "peer": 3, "bandwidth_gbs": 0.5})
    one_size = ("-b", "1M", "-e", "1M", "--iters", "1")
    (finding,) = gpulaunch.json("bench", *slow, *pairs, *one_size)["findings"]
    assert (finding["id"], finding["severity"]) == ("bandwidth-low", "warning")
    assert [line.split(" (")[0] for line in finding["evidence"]] == [who]
    assert gpulaunch.json("bench", *PCIE, *pairs, *one_size)["findings"] == []


def test_a_pair_that_fails_is_named_and_the_rest_are_still_measured(gpulaunch):
    broken = machine(gpulaunch, {"call": "ncclAllReduce", "gpu": 0, "peer": 2, "error": 2})
    result = gpulaunch("bench", *broken, "--pairs", "-e", "1K", "--iters", "1", status=1)
    matrix = rows(result.stdout)
    assert matrix[0][3] == matrix[2][1] == "FAILED"
    assert result.stdout.count("FAILED") == 2 and "?" not in result.stdout
    assert "the pairs of ranks that failed: 0+2\n" in result.stderr


def test_a_size_that_does_not_fit_says_what_to_change(gpulaunch):
    assert "smaller -e" in gpulaunch("bench", *PCIE, "-b", "900G", status=1).stderr
    assert gpulaunch.json("bench", *PCIE, "--pairs", "-e", "900G", status=1)["failed_pairs"] == []


def test_without_nccl_there_is_nothing_to_measure(gpulaunch):
    bare = machine(gpulaunch, {"call": "dlopen libnccl.so.2", "error": 1})
    result = gpulaunch("bench", *bare, status=1)
    assert "NCCL cannot be loaded" in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize(
    "options, words",
    [
        (("-b", "2M", "-e", "1M"), "is more than -e"),
        (("-e", "64X"), "such as 8, 512K"),
        (("-b", "0"), "from 1 byte"),
        (("-e", "2"), "holds no element of float"),
        (("--collective", "all-gather", "-e", "32"), "16 bytes for each rank"),
        (("--collective", "allgather"), "all-gather"),
        (("-f", "1"), "from 2"),
        (("--iters", "0"), "from 1"),
        (("-d", "flaot"), "bfloat16"),
        (("-g", "4"), "-n 4"),
        (("--no-gpu",), "leave --no-gpu out"),
        (("--pairs", "-n", "1"), "leave --pairs out"),
    ],
)
def test_a_bad_option_is_one_usage_error(gpulaunch, options, words):
    message = gpulaunch("bench", *PCIE, *options, status=2).stderr
    assert message.count("error[usage]") == 1
    assert words in message
