"""A machine like the reader's: a GPU, a batch system, and small copies of the packages named."""

import os
import sys
from pathlib import Path

import pytest

from tests.installing import TAG

NVML = '''\
"""Reports the GPU that TEST_GPU describes, or a machine with no driver."""
import os

class NVMLError(Exception):
    value = 12

name, major, minor, driver, cuda = (os.environ.get("TEST_GPU") or ",,,,").split(",")

def nvmlInit():
    if not name:
        raise NVMLError

nvmlShutdown = lambda: None
nvmlSystemGetDriverVersion = lambda: driver
nvmlSystemGetCudaDriverVersion = lambda: int(cuda)
nvmlDeviceGetCount = lambda: 1
nvmlDeviceGetHandleByIndex = lambda index: index
nvmlDeviceGetName = lambda device: name
nvmlDeviceGetCudaComputeCapability = lambda device: (int(major), int(minor))
nvmlDeviceGetUUID = lambda device: "GPU-0"
'''
SRUN = """\
#!/bin/sh
case $2 in
  a100) export TEST_GPU=A100,8,0,535.104.05,12020 ;;
  h100) export TEST_GPU=H100,9,0,570.86.15,12080 ;;
esac
shift 4
exec "$@"
"""
TORCH = '''\
"""Enough of torch for a test kernel and the manual's scripts."""
__version__ = "{}"

class Tensor:
    __getattr__ = __call__ = __matmul__ = __add__ = lambda self, *args, **named: self
    __eq__ = lambda self, other: True
    device_count = lambda self: 1

cuda = ones = device = as_tensor = Tensor()
'''
TORCHES = {
    "2.1.2": (12, "torch_cu12_pascal.so", "2023-12-14"),
    "2.8.0": (12, "torch_cu12.so", "2025-08-06"),
    "2.10.0": (12, "torch_cu12.so", "2026-01-21"),
    "2.16.0": (13, "torch_cu13.so", "2026-12-01"),
}


def _publish_torch(index):
    runtimes = {12: "nvidia-cuda-runtime-cu12", 13: "nvidia-cuda-runtime"}
    for cuda, folder in ((12, "cuda_runtime"), (13, "cu13")):
        library = {f"nvidia/{folder}/lib/libcudart.so.{cuda}": f"cudart{cuda}.so"}
        index.add(runtimes[cuda], f"{cuda}.0", library, tag=TAG)
    for version, (cuda, kernels, day) in TORCHES.items():
        code = {"torch/__init__.py": TORCH.format(version).encode()}
        libraries = {
            "torch/lib/libtorch_cuda.so": kernels,
            "torch/lib/libtorch_cpu.so": "torch_cpu_new.so",
        }
        needs = [f"{runtimes[cuda]}; sys_platform == 'linux'"]
        for files, tag in ((code | libraries, TAG), (code, "py3-none-macosx_11_0_arm64")):
            index.add("torch", version, files, requires=needs, tag=tag, uploaded=f"{day}T00:00Z")


@pytest.fixture
def machine(index, tmp_path, monkeypatch):
    """No environment is active, and `python` is a base one. Gives the index."""
    _publish_torch(index)
    tools = tmp_path / "tools"
    tools.mkdir()
    (tools / "pynvml.py").write_text(NVML)
    (tools / "srun").write_text(SRUN)
    (tools / "srun").chmod(0o755)
    (tools / "python").symlink_to(os.path.realpath(sys.executable))
    for name in ("cudaresolve", "uv"):
        (tools / name).symlink_to(Path(sys.executable).parent / name)
    # Compiling cudaresolve anew for each command would take most of the time.
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONDONTWRITEBYTECODE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", f"{tools}:/usr/bin:/bin")
    monkeypatch.setenv("PYTHONPATH", str(tools))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")
    monkeypatch.setenv("PIP_DISABLE_PIP_VERSION_CHECK", "1")
    return index
