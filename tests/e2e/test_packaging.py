"""The runtime library, as a project outside this checkout takes it."""

import shutil
import subprocess

import pytest
from conftest import BUILD, ROOT

HEADERS = sorted(path.name for path in (ROOT / "runtime" / "include" / "gpulaunch").iterdir())
# For a header that includes another library's, the CMake variables that say where that one is.
FOREIGN_HEADERS = {
    "nccl.hpp": ["CUDART_INCLUDE_DIR", "NCCL_INCLUDE_DIR"],
    "mpi.hpp": ["MPI_C_HEADER_DIR"],
}


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def configured(name):
    """A variable of the build under test, or None if CMake did not find it."""
    if not (BUILD / "CMakeCache.txt").exists():
        pytest.skip("needs a build tree")
    for line in (BUILD / "CMakeCache.txt").read_text().splitlines():
        if line.startswith(f"{name}:") and not line.endswith("NOTFOUND"):
            return line.partition("=")[2]
    return None


def build_and_launch(gpulaunch, finding, *options):
    """Makes examples/hello.cpp a project of its own, which gets the library by `finding`."""
    app = gpulaunch.write(
        "app/CMakeLists.txt",
        f"""
        cmake_minimum_required(VERSION 3.16)
        project(app CXX)
        {finding}
        add_executable(app hello.cpp)
        target_link_libraries(app PRIVATE gpulaunch::runtime)
    """,
    ).parent
    shutil.copy(ROOT / "examples" / "hello.cpp", app)
    run("cmake", "-B", "build", *options, cwd=app)
    run("cmake", "--build", "build", cwd=app)
    done = gpulaunch("--simulate", "pcie-4", "--verify", "none", app / "build" / "app")
    assert "rank 3 of 4 has GPU-" in done.stdout
    return app / "build"


@pytest.fixture
def prefix(tmp_path):
    """An installation that has been moved since."""
    configured("CMAKE_PROJECT_NAME")
    # Folder by folder, since installing the top one writes a manifest into the build tree.
    for folder in ("runtime", "launcher"):
        run("cmake", "--install", BUILD / folder, "--prefix", "installed", cwd=tmp_path)
    return (tmp_path / "installed").rename(tmp_path / "moved here")


def test_find_package_finds_an_installed_library(gpulaunch, prefix):
    # A library that was built with sanitizers needs the same of the program.
    same = [f"-D{name}={configured(name)}" for name in ("CMAKE_CXX_COMPILER", "CMAKE_CXX_FLAGS")]
    version = gpulaunch("--version").stdout.split()[1]
    build_and_launch(
        gpulaunch,
        f"find_package(gpulaunch {version} REQUIRED)",
        f"-DCMAKE_PREFIX_PATH={prefix}",
        *same,
    )


def test_an_installed_command_has_all_of_its_parts(gpulaunch, prefix):
    run(prefix / "bin" / "gpulaunch", "--version", cwd=prefix)
    for folder in ("bin", "libexec", "share"):
        built = {
            path.relative_to(BUILD)
            for path in (BUILD / folder).rglob("*")
            if "__pycache__" not in path.parts
        }
        assert built and {path for path in built if not (prefix / path).exists()} == set()


def test_fetch_content_builds_the_library_and_nothing_else(gpulaunch, tmp_path, monkeypatch):
    monkeypatch.delenv("CMAKE_BUILD_TYPE", raising=False)
    if not shutil.which("git"):
        pytest.skip("needs git")
    # The checkout may have no repository, or changes that are not in it.
    origin = tmp_path / "origin"
    for folder in ("cmake", "runtime"):
        shutil.copytree(ROOT / folder, origin / folder)
    shutil.copy(ROOT / "CMakeLists.txt", origin)
    git = [
        "git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.org",
        "-c",
        "commit.gpgsign=false",
    ]
    for words in (["init"], ["add", "."], ["commit", "-m", "Sources"], ["branch", "tested"]):
        run(*git, *words, cwd=origin)

    absent = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("fmt", "nlohmann_json")]
    build = build_and_launch(
        gpulaunch,
        f"""
        include(FetchContent)
        FetchContent_Declare(gpulaunch GIT_REPOSITORY "{origin.as_uri()}" GIT_TAG tested)
        FetchContent_MakeAvailable(gpulaunch)
    """,
        *absent,
    )
    assert [path.name for path in build.rglob("*.a")] == ["libgpulaunch_runtime.a"]
    assert "\nCMAKE_BUILD_TYPE:STRING=\n" in (build / "CMakeCache.txt").read_text()


@pytest.mark.parametrize("header", HEADERS)
def test_a_public_header_compiles_alone_as_cxx17(gpulaunch, header):
    includes = [f"-I{ROOT}/runtime/include"]
    for name in FOREIGN_HEADERS.get(header, []):
        includes += ["-isystem", configured(name) or pytest.skip(f"CMake found no {name}")]
    source = gpulaunch.write("alone.cpp", f"#include <gpulaunch/{header}>\n" * 2)
    run(
        configured("CMAKE_CXX_COMPILER"),
        "-std=c++17",
        "-fsyntax-only",
        "-Wall",
        "-Wextra",
        "-Wpedantic",
        "-Werror",
        *includes,
        source,
        cwd=gpulaunch.folder,
    )


def test_a_machine_with_cudart_and_nccl_but_no_mpi_leaves_out_the_mpi_example(tmp_path):
    # Configuring only asks whether these exist. FindMPI looks nowhere but at this wrapper.
    found = [
        f"-D{name}_{part}={tmp_path}"
        for name in ("CUDART", "NCCL")
        for part in ("INCLUDE_DIR", "LIBRARY")
    ]
    run(
        "cmake",
        "-S",
        ROOT,
        "-B",
        "build",
        "-DGPULAUNCH_LAUNCHER=OFF",
        *found,
        f"-DMPI_C_COMPILER={shutil.which('false')}",
        "-DMPI_SKIP_GUESSING=ON",
        cwd=tmp_path,
    )
    examples = {path.stem for path in (tmp_path / "build/examples/CMakeFiles").glob("*.dir")}
    assert examples == {"hello", "allreduce"}


def test_all_of_the_missing_libraries_are_named_at_once(tmp_path):
    nowhere = [
        f"-DCMAKE_FIND_ROOT_PATH_MODE_{kind}=ONLY" for kind in ("INCLUDE", "LIBRARY", "PACKAGE")
    ]
    done = subprocess.run(
        ["cmake", "-S", ROOT, "-B", tmp_path, f"-DCMAKE_FIND_ROOT_PATH={tmp_path}", *nowhere],
        capture_output=True,
        text=True,
    )
    listed = (ROOT / "scripts" / "packages.txt").read_text().splitlines()
    names = {
        name
        for line in listed
        if line.startswith("build") and "-dev " in line
        for name in line.split()[1:]
    }
    assert done.returncode != 0 and len(names) == 10 and names <= set(done.stderr.split())
