"""--profile nsys: against a stand-in, against the real nsys where there is one, and on a GPU."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import BUILD, DEADLINE

JOB = ("--simulate", "pcie-4", "--verify", "none", "--profile", "nsys")
WAITS = ("sh", "-c", "echo up; exec sleep 1000")
NEW_FLAG = "--gpu-metrics-devices"


def install_fake(gpulaunch, version="2025.3.1.0", problem=None, **more):
    """Its GPU numbers run against nvidia-smi's, so that a mix-up shows."""
    ranks = gpulaunch.json("plan", "--simulate", "pcie-4")["ranks"]
    cards = [f"Ampere GA100 | A100 PCI[{rank['gpus'][0]['pci']}]" for rank in ranks]
    devices = [
        f"{card} - {problem}" if problem else f"{3 - i}: {card}" for i, card in enumerate(cards)
    ]
    script = Path(__file__).with_name("fake_nsys.py").read_text()
    nsys = gpulaunch.write("bin/nsys", f"#!{sys.executable}\n{script}", True)
    daemon = nsys.with_name("nsys-daemon")
    daemon.symlink_to(shutil.which("sleep"))
    settings = {"version": version, "devices": devices, "daemon": str(daemon), **more}
    gpulaunch.env["FAKE_NSYS"] = json.dumps(settings)
    gpulaunch.env["PATH"] = f"{nsys.parent}:{gpulaunch.env['PATH']}"


def reports(folder):
    """The options that each report was made with, by rank."""
    files = folder.glob("profile-*.rank?.nsys-rep")
    return {int(path.stem[-1]): json.loads(path.read_text()) for path in files}


def metrics(gpulaunch, flag=NEW_FLAG):
    return [options.get(flag) for _, options in sorted(reports(gpulaunch.folder).items())]


def read_until(process, word, count):
    lines = []
    while len(lines) < count:
        line = process.stdout.readline()
        assert line, process.stderr.read()
        lines += [line] if word in line.split() else []
    return lines


def test_each_chosen_rank_gets_a_report_with_the_users_options(gpulaunch):
    install_fake(gpulaunch)
    options = ("--profile-ranks", "0,2", "--profile-dir", "50% out", "--profile-arg=--trace=cuda")
    result = gpulaunch(*JOB, *options, "printenv", "RANK")
    found = reports(gpulaunch.folder / "50% out")
    assert set(found) == {0, 2} and found[2]["--trace"] == "cuda" and NEW_FLAG not in found[2]
    assert "nsys wrote 2 reports" in result.stderr and "warning" not in result.stderr
    daemons = [line.split()[1] for line in result.stdout.splitlines() if "daemon" in line]
    assert len(daemons) == 2 and not any(Path("/proc", pid).exists() for pid in daemons)


def test_raw_reports_come_with_the_way_to_convert_them(gpulaunch):
    install_fake(gpulaunch, ending=".qdstrm")
    said = gpulaunch(*JOB, "-n", 1, "true").stderr
    assert ".rank0.qdstrm" in said and "QdstrmImporter -i FILE" in said


def test_ranks_that_share_a_gpu_have_one_collector(gpulaunch):
    install_fake(gpulaunch)
    gpulaunch(*JOB, "--gpu-metrics", "--gpu-ids", "0,1", "-n", 4, "--oversubscribe", "true")
    assert metrics(gpulaunch) == ["cuda-visible", "cuda-visible", None, None]


def test_a_rank_that_sees_all_gpus_collects_from_its_own_by_nsyss_number(gpulaunch):
    install_fake(gpulaunch)
    gpulaunch(*JOB, "--gpu-metrics", "--visible", "all", "true")
    assert metrics(gpulaunch) == ["3", "2", "1", "0"]


def test_two_jobs_on_one_gpu_have_one_collector(gpulaunch):
    install_fake(gpulaunch)
    options = (*JOB, "--gpu-metrics", "--gpu-ids", 0, "--allow-busy")
    read_until(gpulaunch.start(*options, *WAITS), "up", 1)
    assert "note[profiler-counters-busy]" in gpulaunch(*options, "true").stderr
    assert metrics(gpulaunch) == [None]


@pytest.mark.parametrize("version, warns", [("2023.1.1.127", True), ("2023.3.1.92", False)])
def test_an_old_nsys_gets_its_own_flag_and_a_bad_one_a_warning(gpulaunch, version, warns):
    install_fake(gpulaunch, version)
    err = gpulaunch(*JOB, "--gpu-metrics", "-n", 2, "true").stderr
    assert metrics(gpulaunch, "--gpu-metrics-device") == ["3", "2"]
    assert ("warning[nsys-broken-metrics]" in err and "2023.3.1" in err) == warns


@pytest.mark.parametrize(
    "problem, finding",
    [
        ("Already under profiling", "profiler-counters-busy"),
        ("Insufficient privilege, see ERR_NVGPUCTRPERM", "profiling-restricted"),
        ("Unsupported architecture", "gpu-metrics-unavailable"),
    ],
)
def test_counters_that_cannot_be_read_are_one_warning_and_the_trace_goes_on(
    gpulaunch, problem, finding
):
    install_fake(gpulaunch, problem=problem)
    err = gpulaunch(*JOB, "--gpu-metrics", "true").stderr
    assert err.count("warning[") == 1 and f"warning[{finding}]" in err
    assert metrics(gpulaunch) == [None] * 4


def test_ctrl_c_leaves_whole_reports(gpulaunch):
    install_fake(gpulaunch)
    job = gpulaunch.start(*JOB, *WAITS)
    read_until(job, "up", 4)
    job.send_signal(signal.SIGINT)
    job.communicate(timeout=DEADLINE)
    assert job.returncode in (130, -signal.SIGINT) and len(reports(gpulaunch.folder)) == 4


def test_a_signal_reaches_a_program_that_nsys_starts_only_afterwards(gpulaunch):
    install_fake(gpulaunch, start_after="go")
    job = gpulaunch.start(*JOB, "-n", 1, *WAITS)
    read_until(job, "daemon", 1)
    job.send_signal(signal.SIGTERM)
    while "to end" not in (line := job.stderr.readline()):
        assert line
    gpulaunch.write("go", "")
    job.communicate(timeout=DEADLINE)
    assert len(reports(gpulaunch.folder)) == 1


def test_a_failure_keeps_its_status_and_every_attempts_reports(gpulaunch):
    install_fake(gpulaunch)
    program = ("sh", "-c", "[ $RANK = 1 ] && exit 3; exec sleep 1000")
    gpulaunch(*JOB, "-n", 2, "--max-restarts", 1, *program, status=3)
    assert len(list(gpulaunch.folder.glob("*.nsys-rep"))) == 4


def test_a_rank_without_a_report_is_named(gpulaunch):
    install_fake(gpulaunch)
    err = gpulaunch(*JOB, "-n", 1, "sh", "-c", "kill -KILL $PPID", status=137).stderr
    assert "warning[profile-missing]: nsys wrote no report for rank 0" in err


@pytest.mark.parametrize("profiler", ["./nowhere/nsys", "/bin/false", "/bin/true"])
def test_a_missing_profiler_is_refused_before_the_start(gpulaunch, profiler):
    result = gpulaunch(*JOB[:-1], profiler, "echo", "started", status=125)
    assert "error[profiler-missing]" in result.stderr and result.stdout == ""


@pytest.mark.parametrize(
    "options, advice",
    [
        (["--gpu-metrics"], "--profile nsys"),
        (["--profile", "ncu"], "nsys"),
        (["--profile", "nsys", "--profile-ranks", "4"], "4 ranks"),
        (["--profile", "nsys", "--profile-arg=-o"], "--profile-dir"),
        (["--profile", "nsys", "--profile-arg=--gpu-metrics-devices=all"], "use --gpu-metrics"),
        (["--profile", "nsys", "--profile-arg=-t cuda"], "one word"),
    ],
)
def test_bad_options_are_refused_with_advice(gpulaunch, options, advice):
    assert advice in gpulaunch(*JOB[:-2], *options, "true", status=2).stderr


@pytest.fixture
def nsys():
    path = os.environ.get("GPULAUNCH_TEST_NSYS") or shutil.which("nsys")
    if not path:
        pytest.skip("needs Nsight Systems, on PATH or in GPULAUNCH_TEST_NSYS")
    return path


def tables_of(nsys, report):
    database = report.with_suffix(".sqlite")
    subprocess.run([nsys, "export", "-t", "sqlite", "-o", database, report], check=True)
    return {row[0] for row in sqlite3.connect(database).execute("select name from sqlite_master")}


def interrupt_two_ranks(gpulaunch, nsys, *options):
    job = gpulaunch.start(*options, "-n", 2, "--profile", nsys, *WAITS)
    read_until(job, "up", 2)
    job.send_signal(signal.SIGINT)
    _, err = job.communicate(timeout=DEADLINE)
    assert "nsys wrote 2 reports" in err, err
    assert all(tables_of(nsys, report) for report in gpulaunch.folder.glob("*.nsys-rep"))


def test_the_real_nsys_writes_whole_reports_after_ctrl_c(gpulaunch, nsys):
    interrupt_two_ranks(gpulaunch, nsys, "--no-gpu")


@pytest.mark.gpu
def test_two_ranks_on_one_gpu_give_two_reports_and_one_has_the_metrics(gpulaunch, nsys):
    allreduce = BUILD / "examples" / "allreduce"
    program = allreduce if allreduce.exists() else "true"
    sharing = ("--gpu-ids", 0, "-n", 2, "--oversubscribe", "--verify", "none")
    result = gpulaunch(*sharing, "--profile", nsys, "--gpu-metrics", program)
    assert "Already under profiling" not in result.stdout + result.stderr
    if "warning[profiling-restricted]" in result.stderr:
        pytest.skip("this user may not read the GPU's counters")
    files = sorted(gpulaunch.folder.glob("*.nsys-rep"))
    assert ["GPU_METRICS" in tables_of(nsys, file) for file in files] == [
        True,
        False,
    ], result.stderr
