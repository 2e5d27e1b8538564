"""`lock --download`, and an install from that folder once the index is gone."""

import shlex
import shutil
from pathlib import Path

import pytest

from tests.installing import (
    A100,
    TAG,
    Venv,
    add_sdist,
    commit,
    make_project,
    needs_git,
    on_linux,
    require,
    run,
)
from tests.support import make_wheel

pytestmark = on_linux
GPU = A100[:4]
LOADS = b"import ctypes; ctypes.CDLL('libcudart.so.12')"


@pytest.fixture
def project(index, serve):
    """It has a wheel that needs a loader, an sdist with a build tool, and a wheel by its URL."""
    runtime = {"nvidia/cuda_runtime/lib/libcudart.so.12": "cudart12.so"}
    index.add("nvidia-cuda-runtime-cu12", "12.0", runtime, tag=TAG)
    index.add(
        "linker", "1", {"linker/__init__.py": LOADS, "linker/k.so": "links_cudart.so"}, tag=TAG
    )
    index.add("tool", "1.0", {"tool.py": b""}, tag="py3-none-any")
    system = b'[build-system]\nrequires = ["tool"]\nbuild-backend = "backend"\nbackend-path = ["."]'
    add_sdist(index, "source", more={"pyproject.toml": system})
    vendor = serve()
    filename, vendor.files["/far-2.0-py3-none-any.whl"], _ = make_wheel("far", "2.0")
    require("linker", "source")
    return f"far @ {vendor.origin}/{filename}", vendor


def move_to_another_machine(monkeypatch, *servers):
    for server in servers:
        server.hooks.append(lambda request: request.reply(500) or True)
        server.requests.clear()
    there = Path("../there").resolve()
    shutil.move(Path.cwd(), there)
    monkeypatch.chdir(there)
    monkeypatch.setenv("CUDARESOLVE_CACHE_DIR", str(there / "empty cache"))


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_the_printed_pip_command_needs_no_network(index, project, cli, monkeypatch, installer):
    by_url, vendor = project
    require("linker", "source", by_url)
    result = cli("lock", *A100, "--download", "wheel house")
    assert result.code == 0, result.err
    move_to_another_machine(monkeypatch, index, vendor)
    command = next(line for line in result.err.splitlines() if line.startswith("  pip install"))
    venv = Venv(installer)
    assert {"linker", "source", "far"} <= venv.install(*shlex.split(command)[2:]).keys()
    assert run(venv.python, "-c", "import linker").returncode == 0
    assert index.requests == vendor.requests == []


def test_install_finishes_from_the_folder(index, project, cli, monkeypatch):
    assert cli("lock", *A100, "--download", "wheels").code == 0
    move_to_another_machine(monkeypatch, index)
    venv = Venv("uv")
    result = cli("install", "--no-index", "--find-links", "wheels", "--python", venv.python, *GPU)
    assert result.code == 0, result.err
    assert cli("doctor", "--offline", "--python", venv.python, *GPU).code == 0
    assert index.requests == []


def test_only_what_is_missing_or_damaged_is_fetched_again(index, project, cli):
    assert cli("lock", *A100, "--download", "wheels").code == 0
    damaged = next(Path("wheels").glob("linker-*"))
    damaged.write_bytes(b"cut short")
    index.requests.clear()
    assert cli("lock", *A100, "--download", "wheels").code == 0
    fetched = {path for path, _ in index.requests if path.endswith((".whl", ".gz"))}
    assert fetched == {f"/files/{damaged.name}"}
    assert damaged.read_bytes() == index.files[f"/files/{damaged.name}"]


def test_a_file_that_has_changed_is_not_saved(index, cli):
    entry = index.add("plain", "1.0")
    require("plain")
    assert cli("lock", *A100).code == 0
    index.files[f"/files/{entry['filename']}"] += b"more"
    result = cli("lock", *A100, "--download", "wheels")
    assert (result.code, "sha256" in result.err) == (3, True)
    assert not list(Path("wheels").iterdir())


def test_the_files_are_the_targets_and_not_this_machines(index, cli):
    for tag in ("cp312-cp312-manylinux_2_28_aarch64", "cp311-cp311-manylinux_2_28_x86_64"):
        index.add("native", "1.0", {"native/m.so": "plain.so"}, tag=tag)
    require("native")
    target = ("--gpu", "GH200", "--driver", "580", "--python-version", "3.12", "--glibc", "2.35")
    assert cli("lock", *target, "--platform", "linux-aarch64", "--download", "wheels").code == 0
    (saved,) = Path("wheels").glob("*.whl")
    assert saved.name.endswith("aarch64.whl")


@needs_git
def test_a_repository_is_named_as_what_cannot_be_saved(index, cli):
    make_project("repo", "cloned")
    commit("repo")
    require(f"cloned @ git+{Path('repo').absolute().as_uri()}")
    result = cli("lock", *A100, "--download", "wheels")
    assert (result.code, "cannot save cloned" in result.err) == (2, True)


def test_a_dry_run_of_an_upgrade_leads_with_what_was_asked_for(index, cli):
    helpers = [f"aid{number}" for number in range(5)]
    for version, cuda in (("1.0", 12), ("2.0", 13)):
        for helper in helpers:
            index.add(helper, version)
        index.add_torch(f"2.{cuda}.0", cuda, requires=[f"{h}=={version}" for h in helpers], tag=TAG)
        index.add("zoo", version, requires=[f"torch==2.{cuda}.0"])
    require("zoo")
    assert cli("lock", "--gpu", "L4", "--driver", "550").code == 0
    result = cli("lock", "-U", "--check", "--gpu", "L4", "--driver", "580")
    assert result.err.splitlines()[1:4] == [
        "  zoo 1.0 -> 2.0",
        "  torch 2.12.0 -> 2.13.0",
        "  7 other packages changed; --json lists them",
    ]


def test_each_machine_has_its_own_driver_in_the_header(index, cli):
    index.add("plain", "1.0")
    require("plain")
    assert cli("lock", "--gpu", "L4@550", "--gpu", "H100@580").code == 0
    machines = "L4 (sm_89) on driver 550 (CUDA 12.4) and H100 (sm_90) on driver 580 (CUDA 13.0);"
    assert f"# target: {machines}" in Path("requirements.lock").read_text()
