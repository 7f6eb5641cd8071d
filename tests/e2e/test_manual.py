"""--help, and the man page that the build generates."""

import re
import shutil
import subprocess

import pytest
from conftest import BUILD

PAGE = BUILD / "share" / "man" / "man1" / "gpulaunch.1"


@pytest.fixture
def sections(gpulaunch):
    """The page as man shows it, by heading."""
    if not shutil.which("man"):
        pytest.skip("needs man")
    shown = subprocess.run(
        ["man", "--warnings=w", "--local-file", PAGE],
        capture_output=True,
        env=gpulaunch.environment({"MANWIDTH": 80, "LC_ALL": "C.UTF-8"}),
        text=True,
        check=True,
    )
    assert shown.stderr == ""
    pieces = re.split(r"(?m)^([A-Z][A-Z ]+)$", shown.stdout)
    return {title: " ".join(text.split()) for title, text in zip(pieces[1::2], pieces[2::2])}


def helps(gpulaunch):
    listing = gpulaunch("--help").stdout.partition("Commands:")[2].partition("Examples:")[0]
    commands = re.findall(r"(?m)^  (\w+)", listing)
    assert "run" in commands
    return {command: gpulaunch(command, "--help").stdout for command in commands}


def test_the_first_help_fits_a_screen_with_the_prompt_below_it(gpulaunch):
    lines = gpulaunch("--help").stdout.splitlines()
    assert len(lines) < 24 and max(map(len, lines)) <= 80


@pytest.mark.parametrize("command, count", [("run", "-n"), ("torchrun", "--nproc-per-node")])
def test_the_options_that_most_need_are_on_the_first_screen_and_not_again(
    gpulaunch, command, count
):
    text = gpulaunch(command, "--help").stdout
    first = re.findall(r"(?m)^  (-[\w-]+)", "\n".join(text.splitlines()[:24]))
    assert first[0] == count and {"--gpu-ids", "--wait", "--detach", "--simulate"} <= set(first)
    every = re.findall(r"(?m)^  (-[\w-]+)", text)
    assert len(every) == len(set(every))


def test_the_page_is_what_the_command_prints(gpulaunch):
    assert PAGE.read_text() == gpulaunch("--man").stdout
    assert gpulaunch("--version").stdout.strip() in PAGE.read_text()


def test_it_has_each_commands_options_and_examples_as_they_are_typed(gpulaunch, sections):
    for command, text in helps(gpulaunch).items():
        section = sections[f"GPULAUNCH {command.upper()}"]
        for names in re.findall(r"(?m)^  (-[\w-]+(?:, -[\w-]+)*)", text):
            assert re.search(rf" {names}[ ,]", section), f"{command} {names}"
        for example in text.partition("Examples:\n")[2].splitlines():
            assert " ".join(example.split()) in section


def test_it_lists_every_site_default(gpulaunch, sections):
    variables = set(re.findall(r"\[(GPULAUNCH_\w+)\]", "".join(helps(gpulaunch).values())))
    assert "GPULAUNCH_BIND" in variables
    assert variables <= set(sections["ENVIRONMENT"].split())


def test_it_lists_the_exit_statuses(sections):
    assert {"0", "1", "2", "124", "125", "126", "127", "128+N"} <= set(
        sections["EXIT STATUS"].split()
    )
