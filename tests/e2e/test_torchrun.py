"""torchrun's command line. test_frameworks.py compares it with the real torchrun."""

import json
import os
import sys

import pytest

SHOW = """import json, os, sys
print(json.dumps({**os.environ, "args": sys.argv[1:], "python": sys.executable}))
"""
TALK = "import os, sys\nr = os.environ['RANK']\nprint('out', r)\nprint('err', r, file=sys.stderr)\n"
NO_GPUS = {"CUDA_VISIBLE_DEVICES": ""}


def workers(gpulaunch, *words, env=NO_GPUS):
    gpulaunch.write("show.py", SHOW)
    out = gpulaunch("torchrun", "--verify", "none", *words, env=env).stdout
    return sorted(map(json.loads, out.splitlines()), key=lambda worker: int(worker["RANK"]))


def talk(gpulaunch, *words, env=NO_GPUS):
    gpulaunch.write("talk.py", TALK)
    done = gpulaunch("torchrun", "-q", "--nproc-per-node=2", *words, "talk.py", env=env)
    return sorted(done.stdout.splitlines()), sorted(done.stderr.splitlines())


@pytest.mark.parametrize(
    "words",
    [
        "--nproc-per-node 2",
        "--nproc_per_node=2",
        "--nproc 2 --nnode=1",
        "--nproc_per_node 2 --",
        "--nnodes 1:1 --standalone --nproc-per-node=2 --monitor_interval 5 --start-method fork",
        "--rdzv_backend c10d --rdzv_endpoint localhost:0 --nproc-per-node 2",
        "-n 2",
    ],
)
def test_every_spelling_starts_the_same_job_and_leaves_the_scripts_words_alone(gpulaunch, words):
    found = workers(gpulaunch, *words.split(), "show.py", "--nproc_per_node", "-m", "${local_rank}")
    assert [w["args"] for w in found] == [["--nproc_per_node", "-m", rank] for rank in "01"]


@pytest.mark.parametrize(
    "words, arguments",
    [
        ("show.py -- a", "a"),
        ("show.py -- -- a", "-- a"),
        ("show.py x -- a", "x -- a"),
        ("-- show.py -- a", "-- a"),
        ("--use_env show.py a", "a"),
        ("--pass-local-rank show.py -- a", "--local-rank=0 a"),
        ("--pass-local-rank --use-env show.py a", "a"),
    ],
)
def test_the_scripts_arguments_are_those_that_pytorch_gives(gpulaunch, words, arguments):
    [worker] = workers(gpulaunch, *words.split())
    assert worker["args"] == arguments.split()


def test_the_legacy_launchers_argument_is_passed_on_request(gpulaunch):
    gpulaunch.write("show.py", SHOW)
    found = workers(gpulaunch, "--pass-local-rank", "--nproc_per_node=2", "show.py")
    assert [worker["args"] for worker in found] == [["--local-rank=0"], ["--local-rank=1"]]


def test_a_prefix_template_wins_over_its_variable_and_knows_the_host(gpulaunch):
    env = {**NO_GPUS, "TORCHELASTIC_LOG_LINE_PREFIX_TEMPLATE": "other"}
    words = ["--tee=1", "--log-dir=logs", "--log_line_prefix_template", "${hostname}:${rank}:"]
    out, _ = talk(gpulaunch, *words, env=env)
    assert out == [f"{os.uname().nodename}:{rank}:out {rank}" for rank in (0, 1)]


@pytest.mark.parametrize(
    "words, env",
    [
        (["--shutdown_timeout", 0], {"TORCH_ELASTIC_SHUTDOWN_TIMEOUT": 1000}),
        ([], {"PET_SHUTDOWN_TIMEOUT": 0, "TORCH_ELASTIC_SHUTDOWN_TIMEOUT": 1000}),
        ([], {"TORCH_ELASTIC_SHUTDOWN_TIMEOUT": 0}),
    ],
)
def test_the_shutdown_timeout_is_the_grace_time(gpulaunch, words, env):
    script = "trap '' TERM; echo ready; sleep 20; echo outlived"
    job = gpulaunch.start("torchrun", *words, "--no-python", "sh", "-c", script,
                          env={**NO_GPUS, **env})
    assert job.stdout.readline() == "ready\n"
    job.terminate()
    assert job.stdout.read() == ""


def test_print_completion_prints_a_script_and_runs_nothing(gpulaunch):
    printed = gpulaunch("torchrun", "--print-completion", "bash").stdout
    assert printed == gpulaunch("--completion", "bash").stdout


def test_pet_variables_are_defaults(gpulaunch):
    env = {
        **NO_GPUS,
        "PET_NPROC_PER_NODE": 3,
        "PET_ROLE": "my_role",
        "PET_MODULE": 1,
        "PET_NO_PYTHON": 0,
    }
    assert [w["ROLE_NAME"] for w in workers(gpulaunch, "show", env=env)] == ["my_role"] * 3
    assert len(workers(gpulaunch, "--nproc-per-node", 1, "show", env=env)) == 1


def test_names_and_addresses_reach_the_workers(gpulaunch):
    [worker] = workers(
        gpulaunch,
        "--master_addr",
        "localhost",
        "--master_port",
        29517,
        "--rdzv_id",
        "my_job",
        "--max_restarts",
        2,
        "show.py",
    )
    names = "MASTER_ADDR MASTER_PORT TORCHELASTIC_RUN_ID TORCHELASTIC_MAX_RESTARTS".split()
    assert [worker[name] for name in names] == ["localhost", "29517", "my_job", "2"]


def test_workers_see_all_of_the_jobs_gpus_unless_the_local_rank_is_virtual(gpulaunch):
    def seen(*words):
        found = workers(
            gpulaunch, "--simulate", "pcie-4", "--mask_format", "index", *words, "show.py", env={}
        )
        return [(w["LOCAL_RANK"], w["CUDA_VISIBLE_DEVICES"]) for w in found]

    assert seen() == [("0", "0")]
    for count in ("gpu", "auto", 4):
        assert seen("--nproc-per-node", count) == [(rank, "0,1,2,3") for rank in "0123"]
    assert seen("--nproc-per-node", 2, "--virtual-local-rank") == [("0", "0"), ("0", "1")]


def test_a_machine_without_gpus_runs_a_cpu_job_but_a_broken_driver_does_not(gpulaunch):
    empty = gpulaunch.write("empty.json", {"format": 1, "gpus": []})
    for count in ("auto", "cpu"):
        found = workers(
            gpulaunch, "--simulate", empty, "--nproc-per-node", count, "show.py", env={}
        )
        assert len(found) == len(os.sched_getaffinity(0))
    gpulaunch("torchrun", "--simulate", empty, "--nproc-per-node", "gpu", "show.py", status=125)
    broken = gpulaunch.write(
        "broken.json",
        {
            "format": 1,
            "gpus": [{"name": "Tesla T4"}],
            "faults": [{"call": "nvmlInit", "error": 18}],
        },
    )
    gpulaunch("torchrun", "--simulate", broken, "show.py", status=125)


def test_the_interpreter_is_that_of_the_torchrun_on_path(gpulaunch):
    python = gpulaunch.folder / "env" / "python3.99"
    gpulaunch.write("bin/torchrun", f"#!{python}\n", executable=True)
    python.parent.mkdir()
    python.symlink_to(os.path.realpath(sys.executable))
    env = {**NO_GPUS, "PATH": f"{gpulaunch.folder}/bin:{os.environ['PATH']}"}
    assert workers(gpulaunch, "show.py", env=env)[0]["python"] == str(python)
    env["PYTHON_EXEC"] = sys.executable
    assert workers(gpulaunch, "show.py", env=env)[0]["python"] == sys.executable
    assert gpulaunch("torchrun", "--no_python", "echo", "hi", env=env).stdout == "hi\n"


def test_output_is_untagged_and_can_be_filtered(gpulaunch):
    assert talk(gpulaunch) == (["out 0", "out 1"], ["err 0", "err 1"])
    assert talk(gpulaunch, "--local-ranks-filter", 1) == (["out 1"], ["err 1"])
    assert talk(gpulaunch, "--tag")[0] == ["[0] out 0", "[1] out 1"]


def test_tee_takes_torchruns_prefix_template(gpulaunch):
    env = {
        **NO_GPUS,
        "TORCHELASTIC_LOG_LINE_PREFIX_TEMPLATE": "<${rank}>",
        "TMPDIR": gpulaunch.folder,
    }
    assert talk(gpulaunch, "-t", 1, env=env) == (["<0>out 0", "<1>out 1"], ["err 0", "err 1"])
    [log] = gpulaunch.folder.glob("torchelastic_*/attempt_0/1/stdout.log")
    assert log.read_text() == "out 1\n"


@pytest.mark.parametrize(
    "words, named",
    [
        ("--nnodes 4:1", "--nnodes"),
        ("--rdzv-backend etcd", "etcd"),
        ("--logs-specs x", "--logs-specs"),
        ("--numa-binding socket", "socket"),
        ("--signals-to-handle SIGUSR1", "--signals-to-handle"),
        ("--rdzv-conf store_type=file", "store_type"),
        ("--rdzv-conf is_host=maybe", "is_host"),
        ("--nnodes 2 --rdzv-backend c10d", "--rdzv-endpoint"),
        ("--nnodes 2 --master-port 0", "--master-port"),
        ("--nnodes 2 --local-addr 127.0.0.1", "--local-addr"),
        ("-n 3 --nproc-per-node 2", "-n 3"),
        ("--nproc-per-node 0", "--nproc-per-node"),
        ("--nproc-per-node xpu", "xpu"),
        ("--tee 4", "--tee"),
        ("-r 0:1,2", "-r"),
        ("--rdzv 1", "could"),
        ("-m --no-python", "--no-python"),
        ("--nproc_per_nodes 2", "--nproc-per-node"),
        ("--node-rank 1", "--node-rank"),
        ("--standalone --nnodes 2", "--standalone"),
    ],
)
def test_what_is_not_done_is_refused_by_name(gpulaunch, words, named):
    gpulaunch.write("talk.py", TALK)
    done = gpulaunch("torchrun", *words.split(), "talk.py", env=NO_GPUS, status=2)
    assert named in done.stderr and "fix:" in done.stderr and done.stdout == ""


def test_a_script_that_may_import_mpi4py_is_not_handed_to_mpirun(gpulaunch):
    gpulaunch.write("maybe.py", "try:\n    import mpi4py\nexcept ImportError:\n    pass\n" + SHOW)
    found = workers(gpulaunch, "--nproc-per-node", 2, "maybe.py")
    assert len(found) == 2
    assert not any(name.startswith(("OMPI_COMM_", "PMI_")) for name in found[0])


def test_a_fix_names_torchruns_option_for_the_number_of_workers(gpulaunch):
    words = ["--simulate", "workstation-2", "--nproc_per_node=4", "--no-python", "true"]
    assert "fix: --nproc-per-node 2," in gpulaunch("torchrun", *words, status=125).stderr


def test_a_missing_script_is_refused_once(gpulaunch):
    assert (
        gpulaunch("torchrun", "--nproc-per-node", 4, "no.py", status=127).stderr.count("no.py") == 1
    )


@pytest.mark.parametrize("content", ["", "{", "[]", '{"message": 3}'])
def test_a_broken_error_file_is_passed_over_and_removed(gpulaunch, content):
    script = 'printf %s "$0" > "$TORCHELASTIC_ERROR_FILE"; exit 3'
    gpulaunch(
        "torchrun",
        "--no-python",
        "sh",
        "-c",
        script,
        content,
        status=3,
        env={**NO_GPUS, "TMPDIR": gpulaunch.folder},
    )
    assert list(gpulaunch.folder.iterdir()) == []
