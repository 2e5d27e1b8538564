"""What `doctor` asks of the machine itself: its toolkit, libraries and compiler."""

import pytest

from cudaresolve import data
from tests.audit import doctor_support

env = doctor_support.env

BANNER = b"Cuda compilation tools, release %s, V0"


@pytest.mark.parametrize(
    ("release", "is_found"), [(b"13.0", True), (b"12.4", False), (None, False)]
)
def test_jax_may_use_the_ptxas_of_the_systems_toolkit(
    env, tmp_path, monkeypatch, release, is_found
):
    monkeypatch.setenv("PATH", str(tmp_path / "empty"))
    monkeypatch.setitem(data.table("libraries")["system"], "toolkits", [str(tmp_path / "cuda")])
    if release:
        (tmp_path / "cuda/bin").mkdir(parents=True)
        (tmp_path / "cuda/bin/ptxas").write_bytes(BANNER % release)
    env.add("jax-cuda13-plugin", "0.11.2", {"jax_cuda13_plugin/_k.so": "sm90.so"})
    env.add("triton", "3.6.0", {"triton/bin/ptxas": "sm90_program"})
    libraries = ["cudart.so.13", "cublas.so.13", "cudnn.so.9", "cufft.so.12"]
    libraries += ["cusolver.so.12", "cusparse.so.12"]
    env.add("nvidia-cublas", "13.0", {f"nvidia/cu13/lib/lib{n}": "plain.so" for n in libraries})
    report = env.doctor("--no-fix", gpu="H100")
    assert ("needs ptxas" not in report.out) == is_found, report.out
