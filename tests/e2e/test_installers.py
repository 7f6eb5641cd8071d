"""The wheel, the conda package and a git address, through the installers that users have."""

import os
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest
from conftest import ROOT
from installed import DEPS, DIST, VERSION, elf_files, needs_packages, package, user  # noqa: F401
from test_packaging import configured

pytestmark = needs_packages
TOOLS = DEPS / "packaging" / "bin"
PIP = TOOLS / "pip"
OFFLINE = {"PIP_NO_INDEX": 1, "PIP_DISABLE_PIP_VERSION_CHECK": 1, "UV_OFFLINE": 1, "UV_NO_CACHE": 1}


def run(*command, status=0, **variables):
    env = {name: str(value) for name, value in {**os.environ, **OFFLINE, **variables}.items()}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def wheel():
    return package(f"gpulaunch-{VERSION}-py3-none-*manylinux2014_x86_64*.whl")


def contents(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*")}


def test_the_wheel_serves_every_python_and_needs_nothing():
    with zipfile.ZipFile(wheel()) as file:
        metadata = file.read(f"gpulaunch-{VERSION}.dist-info/METADATA").decode()
    assert "Requires-" not in metadata
    assert '"manylinux_2_17_x86_64"' in run(TOOLS / "auditwheel", "show", wheel())


def test_pip_puts_the_program_itself_in_a_venv_and_then_leaves_nothing(user):
    venv = user.home / "my venv"
    run("/usr/bin/python3", "-m", "venv", "--without-pip", venv)
    before = contents(venv)
    pip = [PIP, "--python", venv / "bin" / "python"]
    run(*pip, "install", wheel())
    assert venv / "bin" / "gpulaunch" in elf_files(venv)
    # The user can write there, as in a venv of their own.
    run("chmod", "-R", "a+w", venv)
    user.put_on_path(venv / "bin")
    user.has_a_working_installation()
    run(*pip, "uninstall", "--yes", "gpulaunch")
    # pip keeps the empty folders that any package might use, such as share/man.
    left = contents(venv) - before
    assert [name for name in left if "gpulaunch" in name or not (venv / name).is_dir()] == []


@pytest.mark.parametrize(
    "command",
    [
        "pip install --user",
        "pip install --prefix ~",
        "pipx install",
        "uv tool install --python /usr/bin/python3",
    ],
)
def test_the_wheel_works_where_other_installers_put_it(user, command):
    prefix = user.home / ".local"
    tool, *words = command.replace("~", str(prefix)).split()
    # pipx first installs a pip of its own, for which the one inside Python will do.
    bundled = next(TOOLS.parent.glob("lib/python3*/ensurepip/_bundled"))
    run(TOOLS / tool, *words, wheel(), HOME=user.home, PIP_FIND_LINKS=bundled)
    user.put_on_path(prefix / "bin")
    user.has_a_working_installation()


@pytest.fixture
def address(tmp_path):
    """A repository of the checkout as it stands, which may have changes that git lacks."""
    origin = tmp_path / "origin"
    origin.mkdir()
    run("bash", "-c", '. "$0"/scripts/environment.sh && copy_sources "$1"', ROOT, origin)
    git = ["git", "-C", origin, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Sources"]):
        run(*git, *words)
    return f"git+{origin.as_uri()}"


def test_pip_builds_it_from_a_git_address(user, address, tmp_path):
    # As the build under test was made, so that ccache has the objects.
    same = {
        "CXX": configured("CMAKE_CXX_COMPILER"),
        "GPULAUNCH_WERROR": configured("GPULAUNCH_WERROR"),
    }
    run(PIP, "install", "--no-build-isolation", "--prefix", user.home / "built", address, **same)
    shutil.rmtree(tmp_path / "origin")
    user.put_on_path(user.home / "built" / "bin")
    user.has_a_working_installation()


def test_without_a_compiler_pip_names_the_packages(address, tmp_path):
    install = [PIP, "install", "--no-build-isolation", "--prefix", tmp_path, address]
    said = run(*install, status=1, CXX="/nonexistent").split()
    listed = (ROOT / "scripts" / "packages.txt").read_text().splitlines()
    needed = [line for line in listed if line.startswith("build") and "-dev " in line]
    assert {"g++", *(name for line in needed for name in line.split()[1:])} <= set(said)


def test_conda_installs_it_in_a_fresh_environment_and_then_leaves_nothing(user):
    conda = shutil.which("micromamba") or shutil.which("mamba") or shutil.which("conda")
    prefix = user.home / "env"
    channels = ["--override-channels", "-c", (Path(DIST).resolve() / "conda").as_uri()]
    run(conda, "create", "--yes", "--prefix", prefix, *channels, "-c", "conda-forge", "gpulaunch")
    licensed = {path.name for path in (prefix / "share/doc/gpulaunch/licenses").iterdir()}
    assert licensed == {"asio", "cli11", "fmt", "nlohmann_json", "gcc-runtime"}
    hook = prefix / "libexec" / "gpulaunch" / "python"
    hook.chmod(0o777)
    user.put_on_path(prefix / "bin")
    user.has_a_working_installation()
    run(conda, "remove", "--yes", "--prefix", prefix, "gpulaunch")
    assert [name for name in contents(prefix) if "gpulaunch" in name] == []
