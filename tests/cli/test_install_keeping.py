"""`install NAME...` in an environment that is already in use, as a notebook's is."""

import json
import os
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.installing import TAG, Venv, on_linux, require
from tests.support import make_wheel

pytestmark = on_linux
both = pytest.mark.parametrize("installer", ["pip", "uv"])
RUNTIME = "nvidia-cuda-runtime-cu12"


@pytest.fixture
def venv(index, monkeypatch):
    made = Venv("uv")
    monkeypatch.setenv("VIRTUAL_ENV", str(made.folder.absolute()))
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{Path(find_uv_bin()).parent}")
    monkeypatch.setenv("PIP_DISABLE_PIP_VERSION_CHECK", "1")
    index.add_torch("2.5.1", 12, kernels="torch_cu12_pascal.so", tag=TAG)
    index.add_torch("2.8.0", 12, tag=TAG)
    index.add_torch("2.10.0", 13, tag=TAG)
    index.add("peft", "1.0", requires=["torch>=2"])
    return made


@pytest.fixture
def install(cli, venv):
    def run(*words, installer="uv", gpu="A100", code=0):
        flags = ("--installer", installer, "--gpu", gpu, "--driver", "580", "--json")
        result = cli("install", *words, *flags)
        assert result.code == code, result.err
        return json.loads(result.out) | {"err": result.err}

    return run


def versions(venv):
    return {name: found.version for name, found in venv.installed().items()}


def torch_file(venv):
    """What changes when torch is installed again, even in the same version."""
    status = next(venv.folder.glob("lib/*/site-packages/torch/lib/libtorch_cuda.so")).stat()
    return status.st_ino, status.st_mtime_ns


def put_vendors_torch(venv):
    files = {
        "torch/__init__.py": b"",
        "torch/lib/libtorch_cuda.so": "torch_cu12.so",
        "torch/lib/libtorch_cpu.so": "torch_cpu_new.so",
    }
    name, data, _ = make_wheel("torch", "2.7.1+cu126", files, requires=[RUNTIME], tag=TAG)
    Path("..", name).write_bytes(data)
    venv.install("--find-links", "..", "torch==2.7.1+cu126")
    Path("..", name).unlink()


def put_torch(venv, is_offered):
    if is_offered:
        venv.install("torch==2.8.0")
    else:
        put_vendors_torch(venv)


@both
def test_names_are_taken_as_pip_takes_them(index, venv, install, installer):
    for version in ("0.8", "0.9", "1.0"):
        index.add("trl", version)
    require("not-asked-for")
    install("peft", "trl>=0.9,<1", installer=installer)
    assert versions(venv).items() >= {"peft": "1.0", "trl": "0.9", "torch": "2.10.0"}.items()
    assert os.listdir() == ["requirements.txt"]


@both
def test_the_installed_torch_stays(index, venv, install, installer):
    venv.install("torch==2.8.0")
    index.add("peft", "2.0", requires=["torch>=2.10"])
    before = torch_file(venv)
    assert install("peft", installer=installer)["environment_changes"] == ["peft 1.0 is added"]
    assert (versions(venv)["torch"], torch_file(venv)) == ("2.8.0", before)


@both
def test_a_torch_that_no_index_offers_stays(venv, install, installer):
    put_vendors_torch(venv)
    before = torch_file(venv)
    install("peft", installer=installer)
    assert versions(venv) == {"peft": "1.0", "torch": "2.7.1+cu126", RUNTIME: "12.0"}
    assert torch_file(venv) == before


@pytest.mark.parametrize("is_offered", [True, False])
def test_a_torch_that_does_not_run_is_replaced(venv, install, is_offered):
    put_torch(venv, is_offered)
    install("peft", gpu="GTX 1080 Ti")
    assert versions(venv)["torch"] == "2.5.1"


@pytest.mark.parametrize("words", [["torch>=2.10"], ["peft", "-U"], ["peft", "-P", "torch"]])
@pytest.mark.parametrize("is_offered", [True, False])
def test_torch_moves_when_asked(venv, install, words, is_offered):
    put_torch(venv, is_offered)
    install(*words)
    assert versions(venv)["torch"] == "2.10.0"


def test_plain_packages_stay_where_they_fit(index, venv, install):
    for name in ("left", "right"):
        index.add(name, "1.0")
        index.add(name, "2.0")
    venv.install("left==1.0", "right==1.0")
    index.add("both-hands", "1.0", requires=["left", "right>=2"])
    assert install("both-hands")["environment_changes"] == [
        "both-hands 1.0 is added",
        "right 1.0 -> 2.0",
    ]
    assert versions(venv) == {"both-hands": "1.0", "left": "1.0", "right": "2.0"}


def test_a_dry_run_shows_the_changes_and_the_download(index, venv, install):
    index.add("stray", "1.0")
    before = venv.install("torch==2.8.0", "stray")
    require("peft")
    result = install("--dry-run", "--sync")
    assert result["environment_changes"] == ["peft 1.0 is added", "stray 1.0 is removed"]
    assert result["download"] == index.projects["peft"][0]["size"]
    assert "This would change 2 packages" in result["err"]
    assert (versions(venv), os.listdir()) == (before, ["requirements.txt"])


@both
def test_sync_removes_what_is_outside_the_lock(index, venv, install, installer):
    index.add("stray", "1.0")
    index.add("setuptools", "80.0")
    put_vendors_torch(venv)
    venv.install("stray", "setuptools")
    install("peft", installer=installer)
    assert "stray" in versions(venv)
    install("peft", "--sync", installer=installer)
    assert set(versions(venv)) == {"peft", "torch", RUNTIME, "setuptools"}
    assert versions(venv)["torch"] == "2.7.1+cu126"


def test_sync_removes_a_vendors_torch_that_nothing_needs(index, venv, install):
    index.add("app", "1.0")
    put_vendors_torch(venv)
    install("app", "--sync")
    assert versions(venv) == {"app": "1.0"}


def test_a_refusal_removes_nothing(venv, install):
    before = venv.install("torch==2.8.0")
    install("torch==2.10.0", "--sync", gpu="GTX 1080 Ti", code=1)
    assert versions(venv) == before


@pytest.mark.parametrize("is_offered", [True, False])
def test_torch_moves_where_every_release_needs_another(index, venv, install, is_offered):
    put_torch(venv, is_offered)
    index.add("engine", "1.0", requires=["torch==2.10.0"])
    assert "engine 1.0 is added" in install("engine")["environment_changes"]
    assert versions(venv)["torch"] == "2.10.0"
