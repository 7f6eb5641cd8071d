"""What the tests of the packages share: a user who has no checkout, and the jobs to try."""

import json
import os
import pwd
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from conftest import DEADLINE, ROOT, example

DIST = os.environ.get("GPULAUNCH_DIST")
DEPS = Path(os.environ.get("GPULAUNCH_DEPS", ROOT / ".deps"))
needs_packages = pytest.mark.skipif(
    not DIST, reason="needs GPULAUNCH_DIST, the folder that scripts/make-archive and its kin fill"
)
[VERSION] = re.findall(r"project\(gpulaunch VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())
FOUR = ["--simulate", "pcie-4", "-n", "4"]

HANGS = """\
import time
def read_shard():
    print("ready")
    time.sleep(600)
read_shard()
"""


def package(pattern):
    [path] = Path(DIST).resolve().glob(pattern)
    return path


class User:
    """Runs commands without root, in a bare environment, where the checkout is an empty folder."""

    def __init__(self, home):
        self.home = home
        self.env = {"PATH": "/usr/bin:/bin", "HOME": home, "GPULAUNCH_LEASE_SCOPE": home.name}

    def run(self, *command, env=None, status=0):
        namespace, as_nobody = ["unshare", "--mount", "--map-root-user"], []
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(self.home, nobody.pw_uid, nobody.pw_gid)
            namespace.pop()
            as_nobody = ["setpriv", "--reuid=nobody", f"--regid={nobody.pw_gid}", "--clear-groups"]
        hide = 'mount -t tmpfs none "$1" && mount -t tmpfs none "$2" && shift 2 && exec "$@"'
        variables = [f"{name}={value}" for name, value in {**self.env, **(env or {})}.items()]
        done = subprocess.run(
            [*namespace, "sh", "-c", hide, "sh", DEPS, ROOT, *as_nobody]
            + ["env", "-i", *variables, *command],
            cwd=self.home,
            text=True,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=DEADLINE,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def __call__(self, *args, **options):
        return self.run("gpulaunch", *args, **options)

    def put_on_path(self, folder):
        self.env["PATH"] = f"{folder}:{self.env['PATH']}"

    def unpack(self, architecture):
        """Unpacks the archive, under a path with spaces."""
        folder = self.home / "my tools"
        folder.mkdir()
        name = f"gpulaunch-{VERSION}-linux-{architecture}"
        subprocess.run(["tar", "-xzf", package(f"{name}.tar.gz"), "-C", folder], check=True)
        assert os.listdir(folder) == [name]
        self.put_on_path(folder / name / "bin")
        return folder / name

    def trains(self):
        """The main job. It brings what it takes from the checkout."""
        trainer = example("xgb_trainer")
        folder = Path(tempfile.mkdtemp(dir=self.home))
        folder.chmod(0o755)
        shutil.copy(trainer, self.home)
        needs = subprocess.check_output(["ldd", trainer], text=True)
        for library in re.findall(r"=> (/.*) \(", needs):
            if not library.startswith(("/lib", "/usr/lib")):
                shutil.copy(library, folder)
        done = self(*FOUR, "./xgb_trainer", env={"LD_LIBRARY_PATH": folder})
        assert "all-reduce correct" in done.stderr and "SIMULATED" in done.stderr
        assert "learner" in json.loads((self.home / "xgb_model.json").read_text())

    def reads_a_hung_ranks_stack(self):
        (self.home / "hangs.py").write_text(HANGS)
        limit = ["--progress-timeout", "2", "--report", "job.json"]
        self("--no-gpu", "-n", "2", *limit, "/usr/bin/python3", "hangs.py", status=124)
        findings = json.loads((self.home / "job.json").read_text())["findings"]
        [evidence] = [each["evidence"] for each in findings if each["id"] == "progress-timeout"]
        assert "hangs.py:4 read_shard" in "\n".join(evidence)

    def has_a_working_installation(self):
        assert self("--version").stdout == f"gpulaunch {VERSION}\n"
        self.reads_a_hung_ranks_stack()
        self.trains()


@pytest.fixture
def user():
    """At home in a folder that every user can reach, which pytest's own are not."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield User(Path(folder).resolve())


def elf_files(prefix):
    found = [p for p in prefix.rglob("*") if p.is_file() and p.read_bytes()[:4] == b"\x7fELF"]
    programs = {"gpulaunch", "gpulaunch-probe", "gpulaunch-verifier", "gpulaunch-watcher"}
    assert {*programs, "libcuda.so.1"} <= {path.name for path in found}
    return found


def readelf(option, path):
    plain = {**os.environ, "LC_ALL": "C"}
    return subprocess.check_output(["readelf", "--wide", option, path], text=True, env=plain)
