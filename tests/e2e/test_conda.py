"""The environment of `conda run`, which is read only where it can be found for sure."""

import pytest
from test_program import check, machine, venv


@pytest.fixture
def conda(gpulaunch):
    """Makes environments whose PyTorch is too new for the driver, and judges a command."""
    home = gpulaunch.folder
    for tool in ("miniconda/condabin/conda", "tools/conda", "tools/micromamba"):
        gpulaunch.write(tool, "#!/bin/sh\n", True)
    gpulaunch.write("miniconda/conda-meta/history", "")

    def judge(command, *prefixes, **variables):
        for prefix in prefixes:
            venv(gpulaunch, name=prefix)
            gpulaunch.write(f"{prefix}/conda-meta/history", "")
        env = {name: None for name in gpulaunch.env if name.startswith(("CONDA", "MAMBA"))}
        env.update(HOME=home, **{name: home / path for name, path in variables.items()})
        old = machine(gpulaunch, "418.87.01", "10.1", "7.0")
        words = f"{home}/{command} python train.py".replace("~", str(home)).split()
        finding = check(gpulaunch, old, *words, status=None, env=env).get("driver-too-old")
        return finding["severity"] if finding else "unknown"

    return judge


CONDA = "miniconda/condabin/conda run"


@pytest.mark.parametrize(
    "command, prefix, variables",
    [
        (f"{CONDA} -n ml", "miniconda/envs/ml", {}),
        (f"{CONDA} --name=ml --no-capture-output", ".conda/envs/ml", {}),
        (f"{CONDA} -n base", "miniconda", {}),
        (f"{CONDA} -p ~/ml", "ml", {}),
        (f"{CONDA} -n ml", "scratch/ml", {"CONDA_ENVS_PATH": "scratch"}),
        ("tools/conda run -n ml", "miniconda/envs/ml", {"CONDA_EXE": "miniconda/bin/conda"}),
        ("tools/micromamba run -n ml", "mamba/envs/ml", {"MAMBA_ROOT_PREFIX": "mamba"}),
        ("tools/micromamba run -r ~/mamba -n ml", "mamba/envs/ml", {}),
    ],
)
def test_the_only_environment_of_that_name_is_read(conda, command, prefix, variables):
    assert conda(command, prefix, **variables) == "error"


def test_a_registered_environment_is_a_guess_until_condarc_names_its_folder(gpulaunch, conda):
    gpulaunch.write(".conda/environments.txt", f"{gpulaunch.folder}/scratch/ml\n")
    assert conda(f"{CONDA} -n ml", "scratch/ml") == "warning"
    gpulaunch.write(".condarc", "envs_dirs:\n  - ~/scratch\nchannels:\n  - conda-forge\n")
    assert conda(f"{CONDA} -n ml") == "error"


def test_two_of_one_name_or_none_are_unknown(conda):
    assert conda(f"{CONDA} -n ml", "miniconda/envs/ml", ".conda/envs/ml") == "unknown"
    assert conda(f"{CONDA} -n other") == "unknown"


def test_an_activation_that_may_bring_another_driver_library_only_warns(gpulaunch, conda):
    hook = "export LD_LIBRARY_PATH=$CONDA_PREFIX/cuda-compat\n"
    gpulaunch.write("miniconda/envs/ml/etc/conda/activate.d/compat.sh", hook)
    assert conda(f"{CONDA} -n ml", "miniconda/envs/ml") == "warning"
