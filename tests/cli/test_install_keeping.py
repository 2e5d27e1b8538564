"""`install NAME...` in an environment that is already in use, as a notebook's is."""

import json
import os
from pathlib import Path

import pytest
from uv import find_uv_bin

from cudaresolve.audit.installed import problems
from cudaresolve.compat.report import Finding, Status
from cudaresolve.target import nvml
from cudaresolve.target.cuda import Driver
from cudaresolve.target.gpus import Gpu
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


def test_with_no_index_what_is_installed_meets_a_requirement(index, venv, install):
    index.add("scipy", "1.11")
    venv.install("torch==2.8.0", "scipy")
    name, data, _ = make_wheel("timm", "1.0", requires=["torch", "scipy"])
    Path(name).write_bytes(data)
    index.requests.clear()
    assert install("timm", "--no-index", "-f", ".")["environment_changes"] == ["timm 1.0 is added"]
    assert not index.requests


def test_the_limits_of_other_packages_are_kept_where_they_can_be(index, venv, install):
    for version in ("1.0", "2.0"):
        index.add("hub", version)
        index.add("app", version, requires=[f"hub=={version}"])
    index.add("other", "1.0", requires=["hub<2"])
    venv.install("other")
    assert install("app")["environment_changes"] == ["app 1.0 is added"]
    assert "other 1.0 requires hub<2, and now has hub 2.0" in install("app==2.0")["err"]


def test_an_extension_outside_the_lock_follows_its_torch(index, venv, install, cli):
    for version, cuda in (("1.0", 12), ("2.0", 13)):
        files = {"fused/_C.so": f"extension_cu{cuda}.so"}
        index.add("fused", version, files, requires=["torch"], tag=TAG)
    venv.install("torch==2.8.0", "fused==1.0")
    assert "fused 1.0 -> 2.0" in install("torch==2.10.0")["environment_changes"]
    assert cli("doctor", "--gpu", "A100", "--driver", "580").code == 0


def test_what_was_broken_before_is_mended_only_on_request(index, venv, install, cli):
    index.add("app", "1.0")
    before = venv.install("torch==2.8.0")
    assert "--repair mends it too" in install("app", gpu="GTX 1080 Ti", code=1)["err"]
    assert versions(venv) == before
    install("app", "--repair", gpu="GTX 1080 Ti")
    assert (versions(venv)["torch"], versions(venv)["app"]) == ("2.5.1", "1.0")


def test_doctor_accepts_what_the_install_was_told_to_accept(venv, install, cli):
    doctor = ("doctor", "--no-fix", "--gpu", "GTX 1080 Ti", "--driver", "580")
    install("torch==2.8.0", "--cpu-ok", "torch", gpu="GTX 1080 Ti")
    result = cli(*doctor)
    assert (result.code, "waived by --cpu-ok" in result.out) == (0, True)
    install("torch==2.8.0")
    assert cli(*doctor).code == 1


def test_a_profiles_older_glibc_is_met_too(index, venv, cli):
    index.add("fast", "1.0", {"fast.py": b""}, tag="py3-none-manylinux_2_17_x86_64")
    index.add("fast", "2.0", {"fast.py": b""}, tag="py3-none-manylinux_2_28_x86_64")
    for glibc, version in (("2.17", "1.0"), ("2.99", "2.0")):
        Path("old.toml").write_text(f'gpus = ["A100"]\ndriver = "580"\nglibc = "{glibc}"\n')
        assert cli("install", "fast", "-U", "--target", "old.toml").code == 0
        assert versions(venv)["fast"] == version


def test_a_wheel_that_was_measured_is_not_downloaded_again(index, venv, install):
    install("torch")
    assert sorted(index.downloads()) == sorted(set(index.downloads()))


@pytest.mark.parametrize(
    ("present", "code", "exit_code", "ran"),
    [
        (80, "return 0", 0, {"cupy-cuda12x": "A100 (sm_80)"}),
        (80, "raise RuntimeError('no kernel image')", 1, None),
        (80, "raise RuntimeError('CUDA error: out of memory')", 0, {}),
        (90, "raise RuntimeError('no kernel image')", 0, {}),
    ],
)
def test_a_kernel_is_launched_where_the_target_gpu_is_present(
    index, venv, install, monkeypatch, present, code, exit_code, ran
):
    monkeypatch.setattr(nvml, "detect_gpus", lambda: [Gpu(present, "A100")])
    monkeypatch.setattr(nvml, "detect_driver", lambda: Driver.parse("580.65"))
    module = f"class cuda:\n class runtime:\n  def getDeviceCount():\n   {code}\n"
    files = {"cupy/__init__.py": module.encode(), "cupy/k.so": "sm80.so"}
    index.add("cupy-cuda12x", "14.0", files, tag=TAG)
    result = install("cupy-cuda12x", "--system-cuda", "12", code=exit_code)
    assert result.get("ran_on") == ran
    assert ("ran on A100 (sm_80)" in result["err"]) == bool(ran)


def test_a_launch_overrules_a_doubt_for_doctor_too(index, venv, install, cli, monkeypatch):
    module = b"class cuda:\n class runtime:\n  def getDeviceCount(): return 0\n"
    files = {"cupy/__init__.py": module, "cupy/k.so": "sm80.so"}
    index.add("cupy-cuda12x", "14.0", files, tag=TAG)
    doubt = Finding(Status.UNCHECKED, "unread", "it cannot be read", project="cupy-cuda12x")
    monkeypatch.setattr(problems, "findings", lambda case: [doubt])
    install("cupy-cuda12x", "--system-cuda", "12", "--no-verify", code=3)
    monkeypatch.setattr(nvml, "detect_gpus", lambda: [Gpu(80, "A100")])
    monkeypatch.setattr(nvml, "detect_driver", lambda: Driver.parse("580.65"))
    install("cupy-cuda12x", "--system-cuda", "12")
    assert [cli("doctor", "--gpu", gpu, "--driver", "580").code for gpu in ("A100", "A10")] == [
        0,
        3,
    ]
