"""Runs each gpulaunch command that the README, docs/ and --help show, on a simulated machine.

The user's own files and tools are stand-ins. The lines that start several nodes are in a table of
docs/clusters.md, and test_cluster.py runs those. Two pages are run whole and in order instead: the
walk-through by test_walkthrough.py, and the administrator's by test_archive.py.
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import BUILD, DEADLINE, GPULAUNCH, ROOT
from test_profile import install_fake

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMANDS = "run plan gpus check bench queue jobs torchrun explain snapshot diff".split()
# A line that has one of these cannot run here, for the reason given.
NOT_RUN = {
    "[OPTIONS]": "it is a synopsis",
    "jobs stacks": "it needs a running job; test_jobs.py runs it",
    "--watch": "it never ends; test_gpus.py runs it",
    "srun ": "it needs a cluster; test_cluster.py runs its kind",
    "--hosts": "it needs a cluster; test_cluster.py runs its kind",
    "--rendezvous": "it needs another node; test_agents.py runs its kind",
    "--spare-nodes": "it needs a cluster; test_slurm_recovery.py runs its kind",
    "--nnodes 2": "it needs another node; test_torchrun.py runs its kind",
}
TOOLS = (
    "bin/torchrun",
    "app",
    "trial",
    "run.sh",
    "bin/apptainer",
    "bin/docker",
    "bin/dask",
    "bin/accelerate",
)


def code_lines(page):
    """The lines of indented blocks and of sh and console fences, with continuations joined."""
    fence = None
    for line in re.sub(r"\\\n\s*", "", page.read_text()).splitlines():
        if line.startswith("```"):
            fence = line[3:] if fence is None else None
        elif fence == "sh" or (fence is None and line.startswith("    ")):
            yield line.strip()
        elif fence == "console" and line.startswith("$ "):
            yield line[2:]


def help_examples():
    for command in ("help", *COMMANDS) if Path(GPULAUNCH).exists() else ():
        words = [command] if command == "help" else [command, "--help"]
        text = subprocess.check_output([GPULAUNCH, *words], text=True)
        examples = text.partition("\nExamples:\n")[2].partition("\n\n")[0]
        yield from map(str.strip, examples.splitlines())


def shown_commands():
    pages = [page for page in PAGES if page.stem not in ("walkthrough", "administrators")]
    lines = [line for page in pages for line in code_lines(page)] + list(help_examples())
    return sorted(
        {
            line
            for line in lines
            if re.search(r"(^|[/ (])gpulaunch (?!:)", line)
            and not re.match(r"mkdir|tar|export|pip|conda|#", line)
        }
    )


@pytest.fixture
def desk(gpulaunch):
    """A folder with what the pages take a reader to have."""
    for name in TOOLS:
        gpulaunch.write(name, "#!/bin/sh\n", True)
    for number in range(1, 9):
        gpulaunch.write(f"part.{number}", "")
    gpulaunch.write("commands.txt", "./trial\n")
    for name in ("train.py", "package/__init__.py", "package/train.py"):
        gpulaunch.write(name, "")
    gpulaunch.write(
        "houses.csv", "id,area,price\n" + "".join(f"{n},{n},{n}.5\n" for n in range(50))
    )
    for name in ("slurm-1234.out", "logs/rank0.log", "job.log"):
        gpulaunch.write(name, "RuntimeError: CUDA out of memory\n")
    subprocess.run(["gzip", "-k", gpulaunch.folder / "job.log"], check=True)
    links = {
        "bin/gpulaunch": GPULAUNCH,
        "examples": ROOT / "examples",
        "xgb_trainer": BUILD / "examples" / "xgb_trainer",
    }
    links |= dict.fromkeys(("bin/python", "bin/python3", ".venv/bin/python"), sys.executable)
    for name, target in links.items():
        (gpulaunch.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (gpulaunch.folder / name).symlink_to(target)
    install_fake(gpulaunch)  # It also puts bin on PATH.
    gpulaunch.env |= {
        "GPULAUNCH_SIMULATE": "hgx-8",
        "SLURM_JOB_ID": "1234",
        "OMP_NUM_THREADS": "1",
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_rmaps_base_oversubscribe": "1",
    }
    return gpulaunch


def run_line(desk, line):
    for name in (
        "fast.json",
        "slow.json",
        "customer.json",
        "last-week.json",
        "node1.json",
        "node2.json",
    ):
        desk.write(name, {"format": 1, "gpus": [{}, {}]})
    # The simulator would sum that gigabyte on the CPU.
    line = line.replace("/opt/gpulaunch/bin/", "").replace("-e 1G", "-e 1M")
    return subprocess.run(
        ["bash", "-o", "pipefail", "-c", line],
        cwd=desk.folder,
        text=True,
        env=desk.environment(),
        stdin=subprocess.DEVNULL,
        timeout=DEADLINE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )


@pytest.mark.parametrize("line", shown_commands())
def test_a_command_that_is_shown_works(desk, line):
    for mark, reason in NOT_RUN.items():
        if mark in line:
            pytest.skip(reason)
    if "xgb_trainer" in line and not (desk.folder / "xgb_trainer").exists():
        pytest.skip("xgb_trainer was not built")
    if "mpirun " in line and not shutil.which("mpirun"):
        pytest.skip("needs mpirun")
    if "gpulaunch jobs" in line:
        desk("--detach", "--name", "bert", "--no-gpu", "true")
    if "--expect good.json" in line:
        desk("snapshot", "--no-timing", "-o", "good.json")
    result = run_line(desk, line)
    if "--detach" in line:
        desk("jobs", "wait", "last")
    # The reader's machine may miss a bandwidth, and two machines may differ.
    allowed = (0, 1) if re.search("--min-busbw|gpulaunch diff", line) else (0,)
    assert result.returncode in allowed, result.stdout


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text()):
        name, _, anchor = target.partition("#")
        path = page.parent / name if name else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    assert [
        page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()
    ] == []


def test_the_changelog_starts_with_this_version(gpulaunch):
    newest = re.search(r"(?m)^## (.*)", (ROOT / "CHANGELOG.md").read_text())[1]
    assert gpulaunch("--version").stdout == f"gpulaunch {newest}\n"
