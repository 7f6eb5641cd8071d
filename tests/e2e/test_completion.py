"""Completion, by pressing Tab in real shells."""

import re
import shutil

import pytest
from conftest import BUILD
from terminal import PROMPT, Terminal

SHARE = BUILD / "share"
START = {
    "bash": "exec bash --norc -i",
    "zsh": "exec zsh -f -i",
}
FROM_FILE = {
    "bash": f"source '{SHARE}/bash-completion/completions/gpulaunch'",
    "zsh": f"fpath=('{SHARE}/zsh/site-functions' $fpath); autoload compinit; compinit -u -D",
}
FROM_OPTION = {
    "bash": 'eval "$(gpulaunch --completion bash)"',
    "zsh": 'autoload compinit; compinit -u -D; eval "$(gpulaunch --completion zsh)"',
}
# What is typed before Tab, and what Tab adds.
LINES = [
    ("snaps", "hot"),
    ("help torchr", "un"),
    ("--overs", "ubscribe"),
    ("check --str", "ict"),
    ("plan --bind co", "res"),
    ("plan --bind=co", "res"),
    ("--gpus-per-rank a", "ll"),
    ("--simulate hg", "x-8"),
    ("--simulate rig", "7.json"),
    ("--simulate=rig", "7.json"),
    ("explain mask-out-of", "-range"),
    ("explain rig", "7.json"),
    ("--skip-check shm-too-small,mask-out-of", "-range"),
    ("--log-dir lo", "gs"),
    ("--rendezvous a:1 -x A=b --verify i", "ds"),
    ("-n 2 sha256s", "um"),
    ("-n 2 ./tra", "in"),
    ("-n 2 ./train --bind co", "nfig"),
    ("-n 2 ./train my\\ d", "ata"),
    ("queue JOB=1:4 --pick f", "ailed"),
    ("jobs stac", "ks"),
    ("torchrun --nproc_per_node g", "pu"),
    ("torchrun --nproc_", "per_node"),
    ("torchrun --nproc_per_node=g", "pu"),
    ("--restart-on 3,ma", "chine"),
]


@pytest.fixture(params=["bash", "zsh"])
def shell(request):
    if not shutil.which(request.param):
        pytest.skip(f"needs {request.param}")
    return request.param


def completed(gpulaunch, shell, loading, lines):
    """Each line as it stands after one Tab."""
    terminal = Terminal(gpulaunch, env={"INPUTRC": "/dev/null", "EDITOR": None, "VISUAL": None})
    terminal.start(START[shell])
    terminal.wait_for_prompt()
    terminal.start(f"{loading}; echo loaded$?")
    terminal.wait_for("loaded0", PROMPT)
    results = []
    for line in lines:
        # Ctrl-A goes to the line's start, so that the line is printed and not run.
        terminal.start(f"gpulaunch {line}\t\x01printf '%s\\n' \"$(echo is \x05)\"")
        terminal.wait(lambda shown: len(shown) > 1 and shown[-1].endswith(PROMPT)
                      and any(each.startswith("is ") for each in shown))
        [result] = [each for each in terminal.lines if each.startswith("is ")]
        results.append(result.removeprefix("is gpulaunch ").rstrip("/"))
    terminal.close()
    return results


def test_tab_completes_commands_options_values_and_files(gpulaunch, shell):
    for name in ("rig7.json", "logs/old", "lost", "config", "my data"):
        gpulaunch.write(name, "")
    gpulaunch.write("train", "", executable=True)
    results = completed(gpulaunch, shell, FROM_FILE[shell], [typed for typed, _ in LINES])
    assert results == [(typed + added).replace("\\", "") for typed, added in LINES]


def test_the_script_can_be_had_from_the_command(gpulaunch, shell):
    assert completed(gpulaunch, shell, FROM_OPTION[shell], ["snaps"]) == ["snapshot"]


def test_another_shell_is_refused(gpulaunch):
    assert "bash or zsh" in gpulaunch("--completion", "fish", status=2).stderr


def offers(gpulaunch, *words):
    lines = gpulaunch("--complete", *words).stdout.splitlines()
    return {line.split("\t")[0] for line in lines[1:]}


def test_each_command_offers_exactly_the_options_of_its_help(gpulaunch):
    commands = offers(gpulaunch, "")
    assert {"run", "queue", "diff"} <= commands
    for command in commands:
        terms = re.findall(r"(?m)^  (-[\w-]+(?:, -[\w-]+)*)", gpulaunch(command, "--help").stdout)
        assert offers(gpulaunch, command, "-") == {"--help", *", ".join(terms).split(", ")}


@pytest.mark.parametrize("before", [["./app"], ["--"], ["-n", "2", "./app", "plan"]])
def test_a_programs_arguments_are_not_offered_gpulaunchs_options(gpulaunch, before):
    assert offers(gpulaunch, *before, "--") == set()
