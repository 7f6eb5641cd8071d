"""The archives that scripts/make-archive makes, as the users of old and ARM clusters meet them."""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import DEADLINE, ROOT
from installed import DEPS, FOUR, VERSION, elf_files, needs_packages, package, readelf
from installed import user  # noqa: F401
from test_docs import code_lines

pytestmark = needs_packages
both = pytest.mark.parametrize("architecture", ["x86_64", "aarch64"])

GLIBC = {
    "libc.so.6",
    "libm.so.6",
    "libdl.so.2",
    "libpthread.so.0",
    "librt.so.1",
    "libutil.so.1",
    "ld-linux-x86-64.so.2",
    "ld-linux-aarch64.so.1",
}
OLDEST_GLIBC = {"x86_64": (2, 17), "aarch64": (2, 34)}
CARRIED = [
    "include/gpulaunch/world.hpp",
    "lib/libgpulaunch_runtime.a",
    "lib/cmake/gpulaunch/gpulaunchConfig.cmake",
    "libexec/gpulaunch/python/sitecustomize.py",
    "share/doc/gpulaunch/LICENSE",
    "share/doc/gpulaunch/CHANGELOG.md",
    "share/doc/gpulaunch/docs/findings.md",
    "share/man/man1/gpulaunch.1",
    "share/bash-completion/completions/gpulaunch",
    "share/zsh/site-functions/_gpulaunch",
    f"share/modulefiles/gpulaunch/{VERSION}",
]
MODULES = Path("/usr/share/modules/init/bash")


@pytest.fixture
def architecture():
    return "x86_64"


@pytest.fixture
def prefix(user, architecture):
    """The archive, which the user cannot write to."""
    return user.unpack(architecture)


def dynamic(path, tags):
    return re.findall(rf"\((?:{tags})\).*\[(.*)\]", readelf("--dynamic", path))


@both
def test_it_carries_its_parts(prefix):
    assert [name for name in CARRIED if (prefix / name).stat().st_size == 0] == []


@both
def test_all_that_is_bundled_has_its_licence(prefix):
    bundled = [path.name.split(".")[0] for path in (prefix / "libexec/gpulaunch/lib").iterdir()]
    assert "libhwloc" in bundled
    for name in [*bundled, "asio", "cli11", "fmt", "nlohmann_json", "gcc-runtime"]:
        texts = (prefix / "share/doc/gpulaunch/licenses").glob(f"{name}*/**/*")
        assert any(text.is_file() for text in texts), name


@both
def test_nothing_needs_a_newer_glibc_than_promised_or_a_kernel_after_3_10(prefix, architecture):
    for path in elf_files(prefix):
        needs = readelf("--version-info", path).partition("Version needs")[2]
        versions = re.findall(r"Name: GLIBC_(\S+)", needs)
        newest = max(tuple(map(int, each.split("."))) for each in versions)
        assert newest <= OLDEST_GLIBC[architecture], path
        for kernel in re.findall(r"OS: Linux, ABI: (\d+)\.(\d+)", readelf("--notes", path)):
            assert tuple(map(int, kernel)) <= (3, 10), path


@both
def test_only_the_probe_needs_more_than_glibc_and_that_is_bundled(prefix, architecture):
    system = GLIBC | ({"libgcc_s.so.1"} if architecture == "aarch64" else set())
    bundled = {path.name for path in (prefix / "libexec/gpulaunch/lib").iterdir()}
    for path in elf_files(prefix):
        private = bundled if path.name in {"gpulaunch-probe", *bundled} else set()
        assert set(dynamic(path, "NEEDED")) <= system | private, path


@both
def test_every_runpath_stays_inside_the_archive(prefix):
    for path in elf_files(prefix):
        for folder in [x for entry in dynamic(path, "RPATH|RUNPATH") for x in entry.split(":")]:
            assert folder.startswith("$ORIGIN"), path
            found = Path(folder.replace("$ORIGIN", str(path.parent))).resolve()
            assert found == prefix / "libexec/gpulaunch/lib", path


@both
def test_the_simulators_folder_holds_and_exports_only_stand_ins(prefix):
    for path in (prefix / "libexec/gpulaunch/simulator").iterdir():
        assert re.match(r"lib(cuda|cudart|nccl|nvidia-ml)\.so", path.name)
        rows = [line.split() for line in readelf("--dyn-syms", path).splitlines()]
        defined = [row for row in rows if len(row) > 7 and row[6].isdigit()]
        exported = [row[7] for row in defined if row[4] != "LOCAL"]
        assert exported and all(re.match("cu|nccl|nvml|gpulaunch_", name) for name in exported)


def test_it_verifies_and_watches_a_job_through_a_link(prefix, user):
    link = user.home / "launch"
    link.symlink_to(prefix / "bin" / "gpulaunch")
    done = user.run(link, *FOUR, "printenv", "CUDA_VISIBLE_DEVICES")
    assert len(set(re.findall(r"GPU-\S+", done.stdout))) == 4
    assert "all-reduce correct" in done.stderr and "warning" not in done.stderr


def test_it_verifies_a_job_with_nothing_but_the_c_library_of_centos_7(prefix, user):
    root = user.home / "root"
    glibc = DEPS / "archive/x86_64-conda-linux-gnu/sysroot/lib64"
    assert (glibc / "libc-2.17.so").exists()
    shutil.copytree(glibc, root / "lib64", symlinks=True)
    shutil.copytree(prefix, root / "opt")
    for name in ("proc", "dev", "tmp"):
        (root / name).mkdir()
    enter = "mount --rbind /proc proc && mount --rbind /dev dev && exec /usr/sbin/chroot . \"$@\""
    namespace = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
    job = ["/opt/bin/gpulaunch", *FOUR, "--report", "/job.json", "/opt/bin/gpulaunch", "--version"]
    env = {"PATH": "/usr/bin:/bin", "HOME": "/tmp", "GPULAUNCH_LEASE_SCOPE": user.home.name}
    subprocess.run([*namespace, "sh", "-c", enter, "sh", *job], cwd=root, env=env, check=True,
                   timeout=DEADLINE)
    assert json.loads((root / "job.json").read_text())["curve"]


def test_many_verified_launches_all_end(prefix, user):
    # The archive has another Asio than the system's build, and a race shows only now and then.
    loop = "for _ in $(seq 100); do gpulaunch --simulate pcie-4 -n 2 true; done"
    assert user.run("sh", "-ec", loop).stderr.count("gpulaunch: verified") == 100


def test_a_modules_own_hwloc_does_not_displace_the_bundled_one(prefix, user):
    for name in ("libhwloc.so.15", "libz.so.1", "libstdc++.so.6"):
        (user.home / name).write_text("not a library")
    plan = user("plan", "--json", "--no-gpu", "-n", "1", env={"LD_LIBRARY_PATH": user.home})
    assert json.loads(plan.stdout)["findings"] == []


@pytest.mark.parametrize("inherited", [{}, {"LD_LIBRARY_PATH": "/opt/site/lib"}])
def test_its_libraries_do_not_reach_a_rank(prefix, user, inherited):
    def seen(*options):
        lines = user(*options, "-n", "1", "--no-tag", "env", env=inherited).stdout.splitlines()
        return dict(line.split("=", 1) for line in lines if line.startswith("LD_"))

    assert seen("--no-gpu") == inherited
    folders = [str(prefix / "libexec/gpulaunch/simulator"), *inherited.values()]
    assert seen("--simulate", "pcie-4") == {"LD_LIBRARY_PATH": ":".join(folders)}


def test_it_trains_and_reads_a_stack(prefix, user):
    user.has_a_working_installation()


@pytest.mark.parametrize("architecture", ["aarch64"])
def test_for_arm_it_does_so_under_qemu_with_pages_of_64_kib(prefix, user):
    for path in elf_files(prefix):
        assert "AArch64" in readelf("--file-header", path)
        loads = re.findall(r"(?m)^ *LOAD .* (0x\w+)$", readelf("--segments", path))
        assert min(int(alignment, 16) for alignment in loads) >= 65536, path
        if path.name.startswith("gpulaunch"):
            # Scripts, since having the kernel start qemu would change the machine.
            real = shlex.quote(str(path.rename(path.with_suffix(".elf"))))
            qemu = "qemu-aarch64 -p 65536 -L /usr/aarch64-linux-gnu"
            path.write_text(f'#!/bin/sh\nexec {qemu} {real} "$@"\n')
            path.chmod(0o755)
    user.has_a_working_installation()


@pytest.mark.skipif(not MODULES.exists(), reason="needs Environment Modules")
def test_the_commands_for_an_administrator_work_in_their_order(user):
    shutil.copy(package(f"gpulaunch-{VERSION}-linux-x86_64.tar.gz"), user.home)
    lines = list(code_lines(ROOT / "docs/administrators.md"))
    assert "module load gpulaunch" in lines
    script = [
        f". {MODULES}",
        "module use $APPS/modulefiles",
        "before=$PATH",
        "set -e",
        *lines,
        "man -w gpulaunch",
        '"$APPS/gpulaunch/bin/gpulaunch" --version',
        "module unload gpulaunch",
        '[ "$PATH" = "$before" ]',
    ]
    user.run("mkdir", "apps")
    env = {"APPS": user.home / "apps", "GPULAUNCH_SIMULATE": "hgx-8"}
    shown = user.run("bash", "-c", "\n".join(script), env=env).stdout.splitlines()
    assert f"gpulaunch {VERSION}" in shown


@pytest.mark.skipif(not MODULES.exists(), reason="needs Environment Modules")
def test_a_copy_of_the_module_file_does_not_load(prefix, user):
    shutil.copytree(prefix / "share/modulefiles", user.home / "copies")
    script = f". {MODULES}; module use ~/copies; module load gpulaunch"
    assert "link to" in user.run("bash", "-c", script, status=1).stderr


def test_a_job_says_so_if_gpulaunch_is_removed_under_it(prefix, user):
    user.run("cp", "-R", prefix, "own")
    job = [*FOUR[:2], "-n", "1", "--max-restarts", "1", "sh", "-c", "rm -rf own; exit 1"]
    assert "uninstalled" in user.run("own/bin/gpulaunch", *job, status=125).stderr


def test_this_systems_compiler_links_its_runtime_library(prefix, user):
    (user.home / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nproject(app CXX)\nfind_package(gpulaunch REQUIRED)\n"
        "add_executable(app hello.cpp)\ntarget_link_libraries(app gpulaunch::runtime)\n"
    )
    shutil.copy(ROOT / "examples" / "hello.cpp", user.home)
    for command in (["-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}"], ["--build", "build"]):
        subprocess.run(["cmake", *command], cwd=user.home, check=True)
    assert "rank 3 of 4 has GPU-" in user(*FOUR, "--verify", "ids", "build/app").stdout
