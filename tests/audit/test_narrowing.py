"""A setup.py's own list of architectures is cut down to the target's."""

import shlex
import subprocess

import pytest

from cudaresolve import make_target
from cudaresolve.build.toolchain.narrowing import narrowing_variables
from tests.audit.toolkits import make_toolkit
from tests.installing import on_linux

pytestmark = on_linux


def flags(*archs):
    return " ".join(f"-gencode arch=compute_{arch},code=sm_{arch}" for arch in archs)


def target_of(*gpus):
    return make_target(gpus=gpus, driver="580", python_version="3.12", platform="linux-x86_64")


@pytest.mark.parametrize(
    ("gpus", "given", "kept"),
    [
        (["H100"], flags(75, 80, 87, 90, 100, 120), flags(90)),
        (["L4"], flags(75, 80, 87, 90), flags(80)),
        (["T4", "H100"], flags(75, 80, "90a"), flags(75, "90a")),
        (["H100"], flags(80, 90) + " --generate-code=arch=compute_80,code=compute_80", flags(90)),
        (["H100"], flags(75, 80), flags(75, 80)),
        (["T4", "H100"], flags(80, 90), flags(80, 90)),
        (["H100"], "-arch=sm_80", "-arch=sm_80"),
    ],
)
def test_nvcc_gets_only_what_the_gpus_can_use(tmp_path, gpus, given, kept):
    home = make_toolkit(tmp_path / "toolkit")
    command = narrowing_variables(target_of(*gpus), str(home))["PYTORCH_NVCC"]
    subprocess.run([*shlex.split(command), "-O3", *given.split(), "-o", "k.o"], check=True)
    called = (home / "calls").read_text().replace("-gencode=", "-gencode ")
    assert called == f"-O3 {kept} -o k.o\n"


def test_a_users_own_command_stands(monkeypatch):
    monkeypatch.setenv("PYTORCH_NVCC", "ccache nvcc")
    assert narrowing_variables(target_of("H100"), "/cuda") == {}
