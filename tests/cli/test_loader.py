"""After a lock's own `install:` line, a package finds NVIDIA's wheels with no variable or call."""

import re
import shlex
from ctypes.util import find_library
from pathlib import Path

import pytest

from cudaresolve.build.loader import _shim
from tests.installing import A100, TAG, Venv, on_linux, require, run

pytestmark = on_linux

LOADS = b"import ctypes; ctypes.CDLL('libcudart.so.12')"
MAPPED = "print('libcudart' in open('/proc/self/maps').read())"


@pytest.fixture
def locked(index, cli):
    runtime = {"nvidia/cuda_runtime/lib/libcudart.so.12": "cudart12.so"}
    index.add("nvidia-cuda-runtime-cu12", "12.0", runtime, tag=TAG)
    files = {"linker/__init__.py": LOADS, "linker/k.so": "links_cudart.so"}
    index.add("linker", "1", files, tag=TAG)
    require("linker")
    assert cli("lock", *A100).code == 0
    line = re.search(r"# install: pip install (.*)", Path("requirements.lock").read_text())
    return shlex.split(line[1])


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_the_library_is_loaded_by_the_import_and_by_nothing_else(locked, installer):
    venv = Venv(installer)
    venv.install(*locked)
    imported = run(venv.python, "-c", f"import linker; {MAPPED}")
    assert imported.stdout == "True\n", imported.stderr
    asking = f"import importlib.util as u; assert u.find_spec('linker'); {MAPPED}"
    assert run(venv.python, "-c", asking).stdout == "False\n"


def test_without_the_loader_the_import_and_doctor_both_fail(locked, cli):
    venv = Venv("uv")
    venv.install("linker", "nvidia-cuda-runtime-cu12")
    assert "libcudart.so.12" in run(venv.python, "-c", "import linker").stderr
    doctor = ("doctor", "--python", venv.python, "--gpu", "A100", "--driver", "580")
    assert cli(*doctor).code == 1
    venv.install(*locked)
    assert cli(*doctor).code == 0


def test_the_same_lock_gets_the_same_loader(locked, cli):
    (wheel,) = Path("cudaresolve-files").iterdir()
    before = wheel.read_bytes()
    wheel.unlink()
    assert cli("lock", *A100, "--cache-dir", "../other").code == 0
    assert wheel.read_bytes() == before


def test_a_renamed_module_keeps_its_old_name_for_a_package_that_imports_it(index, cli):
    files = {
        "torchvision/__init__.py": b"",
        "torchvision/_C.so": "sm80.so",
        "torchvision/transforms/__init__.py": b"",
        "torchvision/transforms/_functional_tensor.py": b"grey = 7",
    }
    index.add("torchvision", "0.20.0", files, tag=TAG)
    code = b"from torchvision.transforms.functional_tensor import grey"
    index.add("basicsr", "1.4.2", {"basicsr/__init__.py": code}, requires=["torchvision"], tag=TAG)
    require("torchvision==0.20.0")
    assert "loader" not in cli("lock", *A100, "-o", "-").out

    require("basicsr", "torchvision==0.20.0")
    assert cli("lock", *A100).code == 0
    assert cli("check", "requirements.lock", *A100, "--strict").code == 0
    venv = Venv("uv")
    doctor = ("doctor", "--python", venv.python, "--gpu", "A100", "--driver", "580")
    venv.install("basicsr")
    assert cli(*doctor).code == 1
    venv.install("--require-hashes", "-r", "requirements.lock")
    assert run(venv.python, "-c", "import basicsr; print(basicsr.grey)").stdout == "7\n"
    assert cli(*doctor).code == 0


def test_torchcodec_borrows_the_ffmpeg_of_a_release_of_av_that_suits_it(index, cli):
    if find_library("avutil"):
        pytest.skip("the system has FFmpeg")
    code = (
        b"import ctypes\n"
        b"try: ctypes.CDLL('libavutil.so.59')\n"
        b"except OSError: raise RuntimeError('Could not load libtorchcodec')"
    )
    files = {"torchcodec/__init__.py": code, "torchcodec/core.so": "plain.so"}
    index.add("torchcodec", "0.7.0", files, tag=TAG, requires=["av"])
    index.add_torch("2.8.0", 12, tag=TAG)
    for version, major in (("15.1.0", 59), ("16.0.0", 60)):
        name = f"libavutil-0a1b.so.{major}.1"
        library = _shim(name, "libc.so.6", "linux-x86_64")
        loads = f"import ctypes; ctypes.CDLL(__path__[0] + '.libs/{name}')"
        files = {"av/__init__.py": loads.encode(), f"av.libs/{name}": library}
        index.add("av", version, files, tag=TAG)
    require("torchcodec")
    venv = Venv("uv")
    result = cli("install", "--installer=uv", "--python", venv.python, *A100[:4])
    assert result.code == 0, result.err
    assert venv.installed()["av"].version == "15.1.0"


def test_a_loader_that_answers_to_a_bare_name_passes_doctor(index, cli):
    index.add("nvidia-cudnn-cu13", "9.1", {"nvidia/cudnn/lib/libcudnn.so.9": "plain.so"}, tag=TAG)
    index.add("opener", "1", {"opener/k.so": "opens_bare_cudnn.so"}, tag=TAG)
    require("opener")
    h100 = ("--gpu", "H100", "--driver", "580")
    assert cli("lock", *h100).code == 0
    venv = Venv("uv")
    assert "cudaresolve-loader-opener" in venv.install(
        "--require-hashes", "-r", "requirements.lock"
    )
    report = cli("doctor", "--python", venv.python, *h100)
    assert report.code == 0, report.out


def test_a_loader_that_was_made_for_another_release_fails_doctor(index, locked, cli):
    venv = Venv("uv")
    venv.install(*locked)
    index.add("nvidia-cudnn-cu13", "9.1", {"nvidia/cudnn/lib/libcudnn.so.9": "plain.so"}, tag=TAG)
    index.add("linker", "2", {"linker/k.so": "opens_cudnn.so"}, tag=TAG)
    venv.install("linker==2", "nvidia-cudnn-cu13")
    report = cli("doctor", "--no-fix", "--python", venv.python, "--gpu", "H100", "--driver", "580")
    assert report.code == 1
    assert "linker 2 does not find libcudnn.so.9" in report.out
