"""The command line of `run`, the program's file, restarts and the time limit."""

import signal

import pytest

from processes import CPU_JOB, finish, read_lines, survivors


def test_everything_from_the_program_on_is_the_programs(gpulaunch):
    words = ["-n", "9", "--help", "", "--", "a b", "$HOME", "[x,y]"]
    result = gpulaunch(*CPU_JOB, "-n1", "printf", "%s\\n", *words)
    assert result.stdout.splitlines() == words


@pytest.mark.parametrize(
    "words, advice",
    [
        (["-n", "0", "true"], "-n is '0', but must be a whole number from 1"),
        (["-n", "true"], "-n is 'true'"),
        (["-n"], "-n needs a value"),
        (["-n", "2"], "no program was given"),
        (["--gpus", "2", "true"], "for a count, -n 2; for a list, --gpu-ids 0,2"),
        (["--gpus=0,1", "true"], "--gpu-ids"),
        (["--oversubscibe", "true"], "did you mean --oversubscribe?"),
        (["--gpu_ids", "0", "true"], "did you mean --gpu-ids?"),
        (["-no-gpu", "true"], "did you mean --no-gpu?"),
        (["--visible", "al", "true"], "did you mean all?"),
        (["--grace", "soon", "true"], "90, 90s, 5m, 1h30m or 01:30:00"),
        (["--timeout", "0", "true"], "longer than 0"),
        (["--no-gpu=1", "true"], "takes no value"),
        (["--skip-check", "job-timout", "true"], "did you mean job-timeout?"),
        (["--no-gpu", "-n", "2", "--show-ranks", "2", "true"], "ranks count from 0"),
        (["paln"], "did you mean gpulaunch plan?"),
    ],
)
def test_bad_usage_is_one_finding_with_its_fix(gpulaunch, words, advice):
    result = gpulaunch(*words, status=2)
    assert result.stderr.count("error[usage]") == 1 and advice in result.stderr


@pytest.mark.parametrize(
    "name, content, mode, status, advice",
    [
        ("./absent", None, 0, 127, "no such file"),
        ("absent", None, 0, 127, "command not found"),
        ("A=1", None, 0, 127, "put it before gpulaunch"),
        ("echo a=b", None, 0, 127, "leave out the quotes"),
        ("4", None, 0, 127, "a count goes after -n"),
        ("source", None, 0, 127, "belongs to the shell"),
        ("here", "#!/bin/sh\n", 0o755, 127, "use ./here"),
        ("./plain", "#!/bin/sh\n", 0o644, 126, "chmod +x ./plain"),
        ("./dos", "#!/bin/sh\r\n", 0o755, 127, "Windows line ends"),
        ("./moved", "#!/old/venv/python\n", 0o755, 127, "needs /old/venv/python"),
        ("/", None, 0, 126, "is a folder"),
    ],
)
def test_a_program_that_cannot_start_is_one_line_before_any_verification(
    gpulaunch, name, content, mode, status, advice
):
    if content:
        gpulaunch.write(name, content).chmod(mode)
    result = gpulaunch("--simulate", "pcie-4", name, status=status, env={"PATH": "/usr/bin"})
    assert len(result.stderr.splitlines()) == 1 and advice in result.stderr


def test_a_script_without_a_first_line_runs_as_in_a_shell(gpulaunch):
    script = gpulaunch.write("bare", 'echo "$1"\n', executable=True)
    assert gpulaunch(*CPU_JOB, "-n", 1, script, "a b").stdout == "a b\n"


def test_a_restart_verifies_again_and_gets_a_fresh_port_store_and_log(gpulaunch):
    script = """[ $RANK = 0 ] || exit 0
        echo $MASTER_PORT $GPULAUNCH_STORE; [ $TORCHELASTIC_RESTART_COUNT = 1 ]"""
    result = gpulaunch(
        "--simulate",
        "pcie-4",
        "-n",
        2,
        "--max-restarts",
        5,
        "--log-dir",
        "logs",
        "sh",
        "-c",
        script,
    )
    assert len(set(result.stdout.split())) == 4
    assert result.stderr.count("all-reduce") == 2 and "restart 1 of 5" in result.stderr
    assert (gpulaunch.folder / "logs/attempt1.rank0.log").read_text() in result.stdout


def test_restarts_run_out_with_the_last_status(gpulaunch):
    script = "echo try; exit $((10 + TORCHELASTIC_RESTART_COUNT))"
    result = gpulaunch(*CPU_JOB, "-n", 1, "--max-restarts", 2, "sh", "-c", script, status=12)
    assert result.stdout == "try\n" * 3


def test_ctrl_c_is_never_restarted(gpulaunch):
    job = gpulaunch.start(
        *CPU_JOB, "-n", 2, "--max-restarts", 3, "sh", "-c", "echo up; exec sleep 600"
    )
    read_lines(job.stdout, 2)
    job.send_signal(signal.SIGINT)
    assert finish(job)[:2] == (130, "")


def test_the_time_limit_gives_124_and_no_restart(gpulaunch):
    result = gpulaunch(
        *CPU_JOB, "-n", 2, "--timeout", "0.2", "--max-restarts", 3, "sleep", 600, status=124
    )
    assert "error[job-timeout]" in result.stderr and "restart" not in result.stderr
    assert survivors(gpulaunch) == {}


def test_a_site_default_yields_to_the_command_line_and_a_bad_one_is_named(gpulaunch):
    env = {"GPULAUNCH_GRACE": "never"}
    assert "GPULAUNCH_GRACE is 'never'" in gpulaunch("true", env=env, status=2).stderr
    gpulaunch(*CPU_JOB, "-n", 1, "--grace", 1, "true", env=env)
