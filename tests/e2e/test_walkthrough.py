"""The commands of docs/walkthrough.md in their order, with real PyTorch on the CPU."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from conftest import DEADLINE, GPULAUNCH, ROOT
from test_docs import code_lines
from test_frameworks import PYTHON, need

PAGE = ROOT / "docs" / "walkthrough.md"
STATUSES = {"--fault label": 1, "--fault loader": 124}


def test_each_command_works_and_says_what_the_page_shows(gpulaunch):
    need("torch")
    shutil.copy(ROOT / "examples" / "train.py", gpulaunch.folder)
    env = gpulaunch.environment(
        {
            "PATH": f"{Path(GPULAUNCH).parent}:{os.environ['PATH']}",
            "PYTHON_EXEC": PYTHON,
            "GPULAUNCH_SIMULATE": "pcie-4",
            "GPULAUNCH_WATCH_INTERVAL": "50ms",
            "GLOO_SOCKET_IFNAME": "lo",
            "OMP_NUM_THREADS": 1,
        }
    )
    said = {}
    for line in code_lines(PAGE):
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", line.replace("timeout 1m", "timeout 8s")],
            cwd=gpulaunch.folder,
            env=env,
            text=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=DEADLINE,
        )
        expected = sum(status for mark, status in STATUSES.items() if mark in line)
        assert done.returncode == expected, f"{line}\n{done.stdout}"
        said[line] = done.stdout

    blocks = re.findall(r"(?ms)^```console\n\$ (.*?)\n(.*?)^```", PAGE.read_text())
    [hang] = [line for line in said if "--fault loader" in line]
    # The README opens with the same hang.
    blocks.append((hang, (ROOT / "README.md").read_text().partition("\n## ")[0]))
    for line, shown in blocks:
        facts = re.findall(r"\[[a-z-]+\]:|train\.py:\d+ \w+|line \d+, in \w+|step \d+:", shown)
        assert facts and [fact for fact in facts if fact not in said[line]] == [], said[line]
    assert "[bad-input]" in said["gpulaunch explain job.log"]
    assert said["grep 'step 100' log/*.log"].count("step 100") == 3
    assert {job["state"] for job in gpulaunch.json("jobs")["jobs"]} == {"succeeded", "failed"}
