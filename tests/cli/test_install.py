import base64
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from uv import find_uv_bin

from cudaresolve.build.toolchain.checking import ToolchainReport
from cudaresolve.build.toolchain.plan import build_plan
from cudaresolve.installing.toolchains import Toolchain
from tests.installing import (
    TAG,
    Venv,
    add_kernels,
    add_sdist,
    commit,
    make_project,
    needs_git,
    on_linux,
    require,
)
from tests.support import ROOT, binary, make_wheel

pytestmark = on_linux
both = pytest.mark.parametrize("installer", ["pip", "uv"])
needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")


@pytest.fixture
def venv(index, monkeypatch):
    made = Venv("uv")
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", index.origin)  # No test may reach a real channel.
    monkeypatch.setenv("VIRTUAL_ENV", str(made.folder.absolute()))
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{Path(find_uv_bin()).parent}")
    monkeypatch.setenv("PIP_DISABLE_PIP_VERSION_CHECK", "1")
    return made


@pytest.fixture
def install(cli, venv):
    def run(*flags, installer="uv", gpu="A100"):
        return cli("install", "--installer", installer, "--gpu", gpu, "--driver", "580", *flags)

    return run


def library(venv):
    return next(venv.folder.glob("lib/*/site-packages/kerns/_C.so"))


@both
@pytest.mark.parametrize("output", ["requirements.lock", "pylock.toml"])
def test_installs_the_release_that_runs(index, venv, install, installer, output):
    index.add("kerns", "1.0", {"kerns/_C.so": "sm80_ptx.so"}, tag=TAG, requires=["helper"])
    add_kernels(index, "2.0")
    index.add("helper", "1.0")
    require("kerns")
    result = install("-o", output, "--json", installer=installer, gpu="H100")
    assert result.code == 0, result.err
    assert json.loads(result.out)["installer"] == installer
    assert {n: d.version for n, d in venv.installed().items()} == {
        "kerns": "1.0",
        "helper": "1.0",
    }
    assert Path(output).exists()


def test_a_refusal_installs_nothing(index, venv, install):
    add_kernels(index)
    index.add("helper", "1.0")
    require("helper", "kerns")
    assert install(gpu="T4").code == 1
    assert not venv.installed()


@both
@pytest.mark.parametrize("version", ["1.0", "1.0+cpu"])
def test_another_build_of_the_locked_version_is_replaced(index, venv, install, installer, version):
    filename, data, _ = make_wheel("kerns", version, {"kerns/_C.so": "plain.so"}, tag=TAG)
    Path(filename).write_bytes(data)
    venv.install(f"./{filename}")
    add_kernels(index)
    require("kerns")
    assert install(installer=installer).code == 0
    assert library(venv).read_bytes() == binary("sm80.so")
    assert "Replacing" not in install(installer=installer).err


def test_a_library_that_a_twin_took_with_it_is_put_back(index, venv, install):
    add_kernels(index)
    require("kerns")
    assert install().code == 0
    library(venv).unlink()
    assert install().code == 0
    assert library(venv).read_bytes() == binary("sm80.so")


def test_a_package_with_the_same_module_gives_way(index, venv, install):
    index.add("faiss-cpu", "1.0")
    venv.install("faiss-cpu")
    add_kernels(index, name="faiss-gpu-cu12")
    require("faiss-gpu-cu12")
    assert "faiss-cpu 1.0 is removed" in install().err
    assert list(venv.installed()) == ["faiss-gpu-cu12"]


@both
def test_a_login_reaches_the_installer_but_not_the_lock(index, venv, install, installer):
    token = "Basic " + base64.b64encode(b"user:s3cret").decode()

    def guard(request):
        if request.headers.get("Authorization") != token:
            request.reply(401)
            return True
        return False

    index.hooks.append(guard)
    add_kernels(index)
    require("kerns")
    result = install("-i", index.url.replace("//", "//user:s3cret@"), installer=installer)
    assert result.code == 0, result.err
    assert "kerns" in venv.installed()
    assert "s3cret" not in result.err + Path("requirements.lock").read_text()


def test_the_installers_failure_is_not_a_success(index, install):
    entry = index.add("helper", "1.0")
    index.files[f"/files/{entry['filename']}"] += b"changed"
    require("helper")
    result = install()
    assert result.code == 3
    assert "uv could not install helper 1.0" in result.err


def test_the_environment_overrules_a_profile_but_not_a_flag(index, venv, cli, install):
    add_kernels(index)
    require("kerns")
    result = install("--python-version", "3.7")
    assert (result.code, os.path.exists("requirements.lock")) == (2, False)
    assert "cannot be installed in" in result.err
    Path("host.toml").write_text('gpus = ["A100"]\ndriver = "580"\npython-version = "3.7"\n')
    assert cli("install", "--target", "host.toml").code == 0
    assert "Python 3.7" not in Path("requirements.lock").read_text()


_BACKEND = """\
import os, subprocess, zipfile

def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    import helper, tool  # From the lock, and from the build's own requirements.
    {compile}
    name = "kerns-1.0-py3-none-linux_x86_64.whl"
    with zipfile.ZipFile(os.path.join(wheel_directory, name), "w") as wheel:
        wheel.write("_C.so", "kerns/_C.so")
        wheel.write("PKG-INFO", "kerns-1.0.dist-info/METADATA")
        tags = "Wheel-Version: 1.0\\nRoot-Is-Purelib: false\\nTag: py3-none-linux_x86_64\\n"
        wheel.writestr("kerns-1.0.dist-info/WHEEL", tags)
        wheel.writestr("kerns-1.0.dist-info/RECORD", "")
    return name
"""
_NVCC = (
    'subprocess.check_call([os.environ["CUDACXX"], "-shared", "-Xcompiler=-fPIC", "kernel.cu",'
    ' "-o", "_C.so", "-gencode=arch=compute_{0},code=sm_{0}".format('
    'os.environ["CUDAARCHS"].split("-")[0])])'
)


def add_cuda_source(index, compile, prebuilt="plain.so", more=None):
    """An sdist whose build runs `compile`, and packs the _C.so that is there afterwards."""
    index.add("helper", "1.0", {"helper.py": b""}, tag="py3-none-any")
    index.add("tool", "1.0", {"tool.py": b""}, tag="py3-none-any", requires=["helper"])
    pyproject = (
        '[build-system]\nrequires = ["tool"]\nbuild-backend = "backend"\nbackend-path = ["."]'
    )
    files = {
        "pyproject.toml": pyproject.encode(),
        "backend.py": _BACKEND.format(compile=compile).encode(),
        "meson.build": b"project('kerns', 'cuda')",
        "kernel.cu": (ROOT / "tests/fixtures/src/kernel.cu").read_bytes(),
        "_C.so": binary(prebuilt),
    }
    add_sdist(index, "kerns", requires=["helper"], more=files | (more or {}))
    require("kerns")


@pytest.fixture
def any_toolchain(monkeypatch):
    def provide(target, *others):
        return Toolchain(ToolchainReport(build_plan(target)))

    monkeypatch.setattr("cudaresolve.installing.builds.provide", provide)


@needs_nvcc
@both
def test_a_cuda_sdist_ends_with_kernels_for_the_declared_gpu(index, venv, install, cli, installer):
    add_cuda_source(index, _NVCC)
    assert install(installer=installer, gpu="4090").code == 1
    result = install("--allow-build", "kerns", "--json", installer=installer, gpu="4090")
    assert result.code == 0, result.err
    assert json.loads(result.out)["built"][0]["kernels"].startswith("sm_89 and no PTX")
    assert cli("doctor", "--no-fix", "--gpu", "4090", "--driver", "580").code == 0
    assert cli("doctor", "--no-fix", "--gpu", "T4", "--driver", "580").code == 1
    if shutil.which("cuobjdump"):
        listing = subprocess.check_output(["cuobjdump", "-lelf", library(venv)], text=True)
        assert "sm_89" in re.findall(r"sm_\d+", listing)


@pytest.mark.parametrize(
    ("prebuilt", "words"),
    [("plain.so", "came out with no CUDA kernels"), ("sm80.so", "has no kernels for T4")],
)
def test_a_build_that_would_not_run_is_not_installed(
    index, venv, install, any_toolchain, prebuilt, words
):
    add_cuda_source(index, "pass", prebuilt)
    result = install("--allow-build", "kerns", gpu="T4")
    assert result.code == 1
    assert f"the build of kerns 1.0 {words}" in result.err
    assert "kerns" not in venv.installed()


def test_a_good_build_is_kept_for_its_own_target_alone(index, install, cli, any_toolchain):
    add_cuda_source(index, "pass", "sm80.so")
    runs = [install("--allow-build", "kerns", gpu=gpu) for gpu in ("A100", "A100", "A10")]
    assert [(run.code, "Building" in run.err) for run in runs] == [(0, True), (0, False), (0, True)]
    assert cli("check", "--gpu", "A10").code == 3


def test_a_failed_build_shows_its_output(index, install, any_toolchain):
    add_cuda_source(index, "raise SystemExit('no such header')")
    result = install("--allow-build", "kerns")
    assert result.code == 3
    assert "no such header" in result.err
    assert "the build of kerns 1.0 failed" in result.err


def test_the_toolchain_is_checked_before_anything_is_installed(index, venv, install, monkeypatch):
    add_cuda_source(index, "pass")
    monkeypatch.setenv("CUDA_HOME", os.getcwd())
    monkeypatch.setattr("cudaresolve.build.toolchain.offers.pinned", dict)
    result = install("--allow-build", "kerns")
    assert result.code == 1
    assert "nvcc" in result.err
    assert not venv.installed()


@both
@needs_git
def test_a_lock_with_a_folder_and_a_repository(index, venv, install, cli, installer):
    add_kernels(index)
    make_project("app", "mine", requires=["kerns"])
    make_project("repository", "theirs")
    commit("repository")
    require("-e ./app", f"git+{Path('repository').absolute().as_uri()}")
    result = install(installer=installer)
    assert result.code == 0, result.err
    assert set(venv.installed()) == {"kerns", "mine", "theirs"}
    assert cli("check", "--gpu", "A100").code == 0
    assert cli("check", "--gpu", "T4").code == 1
