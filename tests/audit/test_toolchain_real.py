"""`toolchain` on real compilers. TEST_TOOLKITS=DIR keeps three from conda-forge there."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

FLAGS = ("toolchain", "--torch-cuda", "none", "--driver", "580")


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_this_machine_s_nvcc(cli):
    result = cli(*FLAGS, "--gpu", "A100", "--json")
    report = json.loads(result.out)
    assert result.code == 0, report
    assert len({part["cuda"] for part in report["parts"]}) == 1
    assert all(Path(part["path"]).is_file() for part in report["parts"])
    assert "builds to sm_80 and no PTX" in report["checks"][-1]["text"]


def conda_toolkit(release):
    if not (os.environ.get("TEST_TOOLKITS") and shutil.which("micromamba")):
        pytest.skip("needs TEST_TOOLKITS and micromamba")
    home = Path(os.environ["TEST_TOOLKITS"], f"cuda-{release}")
    if not home.exists():
        create = ["micromamba", "create", "-qy", "-p", home, "-c", "conda-forge"]
        subprocess.run([*create, "cuda-nvcc-impl", f"cuda-version={release}"], check=True)
    return home


def test_a_clean_12_4(cli, monkeypatch):
    monkeypatch.setenv("CUDA_HOME", str(conda_toolkit("12.4")))
    result = cli(*FLAGS, "--gpu", "T4")
    assert result.code == 0
    assert "builds to sm_75 and no PTX; CUDA 12.4" in result.out
    assert "export CUDA_INC_PATH=" in result.out


def test_the_cicc_of_12_4_in_12_2(cli, tmp_path, monkeypatch):
    mixed = shutil.copytree(conda_toolkit("12.2"), tmp_path / "mixed", symlinks=True)
    shutil.copy(conda_toolkit("12.4") / "nvvm/bin/cicc", mixed / "nvvm/bin/cicc")
    monkeypatch.setenv("CUDA_HOME", str(mixed))
    result = cli(*FLAGS, "--gpu", "T4")
    assert result.code == 1
    assert "cicc is from CUDA 12.4, and the rest from 12.2" in result.out
    assert "Unsupported .version 8.4" in result.out


def test_cuda_13_for_a_v100(cli, monkeypatch):
    monkeypatch.setenv("CUDA_HOME", str(conda_toolkit("13.0")))
    result = cli(*FLAGS, "--gpu", "V100")
    assert result.code == 1
    assert "V100 (sm_70) needs CUDA 12.9 or older" in result.out
