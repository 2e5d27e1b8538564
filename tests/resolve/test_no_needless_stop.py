"""What is settled for the user, with a note, and what is spared a download."""

from pathlib import Path

import pytest
from packaging.version import Version

from cudaresolve import Settings, make_target
from cudaresolve.compat.package import Package
from cudaresolve.inputs.reading import parse_lines
from cudaresolve.metadata import Metadata
from cudaresolve.resolve.imported import warnings
from cudaresolve.resolve.locking import make_lock
from cudaresolve.resolve.request import Imported, Request
from cudaresolve.resolve.solver import solve
from cudaresolve.workspace import Workspace
from tests.index.making import add_sdist, static
from tests.support import HOST

TARGET = make_target("A100", "580", python_version="3.11", platform="linux-x86_64")


def locked(text, **fields):
    with Workspace(Settings()) as workspace:
        return make_lock(Request(tuple(parse_lines(text.split())), **fields), TARGET, workspace)


def test_a_gpu_build_stands_in_and_check_agrees(index, cli):
    for version in ("1.0", "2.0"):
        index.add("onnxruntime", version, {"onnxruntime/cpu.so": "plain.so"})
        index.add("onnxruntime-gpu", version, {"onnxruntime/gpu.so": "sm80.so"})
    index.add("speech", "1", requires=["onnxruntime<2"])
    flags = ("--gpu", "A100", "--driver", "580", *HOST)
    result = cli("lock", "speech", "onnxruntime-gpu", *flags)
    assert "onnxruntime-gpu stands in for onnxruntime" in result.err
    text = Path("requirements.lock").read_text()
    assert "onnxruntime-gpu==1.0" in text and "onnxruntime==" not in text and "--no-deps" in text
    assert cli("check", "--strict", *flags).code == 0


def test_of_two_pins_on_a_gpu_build_and_its_cpu_build_only_relax_drops_one(index, lock):
    index.add("onnxruntime", "1.0", {"onnxruntime/cpu.so": "plain.so"})
    index.add("onnxruntime-gpu", "1.0", {"onnxruntime/gpu.so": "sm80.so"})
    both = "onnxruntime==1.0 onnxruntime-gpu==1.0"
    refused = lock(both)
    assert refused.code == 1 and "hint: --without onnxruntime " in refused.err
    assert lock(both, "--relax").pins == {"onnxruntime-gpu": "1.0"}
    assert lock("onnxruntime==1.0 onnxruntime-gpu").pins == {"onnxruntime-gpu": "1.0"}


@pytest.mark.parametrize(
    ("lines", "required", "winner"),
    [
        ("opencv-python-headless", "opencv-python", "opencv-python-headless"),
        ("opencv-python", "opencv-python-headless", "opencv-python"),
        ("opencv-python opencv-python-headless", "opencv-contrib-python", "opencv-contrib-python"),
    ],
)
def test_one_build_of_opencv_wins(index, lines, required, winner):
    for name in ("opencv-python", "opencv-python-headless", "opencv-contrib-python"):
        index.add(name, "4.20")
    index.add("app", "1", requires=[required])
    lock = locked(f"app {lines}")
    assert [pin.name for pin in lock] == ["app", winner]
    assert set(lock.stand_ins.values()) == {winner}


def test_a_label_that_no_source_offers_gives_way_but_a_private_one_does_not(index, lock):
    index.add_torch("2.10.0", 12)
    index.add_torch("2.11.0", 12)
    result = lock("torch==2.10.0+cu118")
    assert result.pins["torch"] == "2.10.0"
    assert "-torch==2.10.0+cu118\n  +torch==2.10.0" in result.err
    assert lock("torch==2.10.0+patched").code == 1


@pytest.mark.parametrize(
    ("torch", "flags"),
    [
        ("torch==2.10.0+cu130", ()),
        ("torch==2.10.0 nvidia-cuda-runtime-cu12==12.0", ()),
        ("torch==2.11.0", ("--relax",)),
    ],
)
def test_a_frozen_library_goes_with_the_torch_that_brought_it(index, lock, torch, flags):
    index.add_torch("2.10.0", 12)
    index.add_torch("2.11.0", 13)
    result = lock(f"{torch} nvidia-cuda-runtime==13.0", *flags, driver="570")
    assert result.pins == {"torch": "2.10.0", "nvidia-cuda-runtime-cu12": "12.0"}
    assert "-nvidia-cuda-runtime==13.0" in result.err
    assert "-nvidia-cuda-runtime-cu12==" not in result.err


def test_a_pinned_library_stays_beside_a_torch_that_stays(index, lock):
    index.add_torch("2.10.0", 12)
    index.add_torch("2.11.0", 13)
    refused = lock("torch==2.10.0 nvidia-cuda-runtime==13.0", driver="570")
    assert "hint: it runs here without nvidia-cuda-runtime; --relax leaves that out" in refused.err


def test_a_releases_pure_wheel_is_taken_where_its_kernels_do_not_run(index, lock):
    index.add("kitchen", "1", {"kitchen/k.so": "sm90.so"})
    pure = index.add("kitchen", "1")
    result = lock("kitchen")
    assert pure["hashes"]["sha256"] in result.out and result.out.count("--hash") == 1
    assert (
        "pure wheel, and so lacks its native code: the wheel with it has no kernels" in result.err
    )


@pytest.mark.parametrize("last_good", [0, 7, 37])
def test_a_run_of_releases_that_fail_alike_is_bisected(index, lock, monkeypatch, last_good):
    monkeypatch.setattr("cudaresolve.resolve.runs.WORTH_SKIPPING", 0)
    for version in range(1, 41):
        kernels = "sm80.so" if version <= last_good else "sm90.so"
        index.add("kerns", str(version), {"kerns/k.so": kernels})
    result = lock("kerns")
    assert result.pins.get("kerns", "0") == str(last_good)
    assert len({path for path, _ in index.requests if path.endswith(".whl")}) <= 9


def test_source_that_needs_a_compiler_is_said_aloud_with_the_alternatives(index, lock):
    index.add("fast", "1", {"fast/c.so": "plain.so"}, tag="cp39-cp39-manylinux_2_17_x86_64")
    add_sdist(index, "fast", "1", static("fast", "1"))
    index.add("fast", "2", {"fast/c.so": "plain.so"})
    add_sdist(index, "plain", "1", static("plain", "1"))
    err = lock("fast==1 plain").err
    assert "fast 1 has no wheel for the target, so installing it needs a compiler" in err
    assert "it has one for Python 3.9; fast 2 has a wheel" in err and "plain 1 has no" not in err


def test_wheels_for_other_systems_alone_are_no_reason_to_go_back(index, lock):
    for version in ("0.1b1", "0.2", "0.3"):
        add_sdist(index, "world", version, static("world", version))
    index.add("world", "0.3", {"world/c.pyd": "windows.dll"}, tag="cp311-cp311-win_amd64")
    assert lock("world").pins == {"world": "0.3"}


def test_an_installed_package_meets_a_requirement_and_brings_its_own(index):
    index.add("helper", "1")
    index.add("app", "1", requires=["numpy>=2"])
    metadata = Metadata("numpy", "2.1", None, ("helper",), ())
    numpy = Package("numpy", Version("2.1"), "linux-x86_64", metadata=metadata)
    lock = locked("app", present={"numpy": numpy})
    assert [pin.name for pin in lock] == ["app", "helper"]
    assert [package.name for package in lock.kept] == ["numpy"]


@pytest.fixture
def library(index):
    for version in range(1, 7):
        code = "old = 1" if version <= 3 else "new = 1"
        index.add("lib", str(version), {"lib/__init__.py": code.encode()}, tag="py3-none-any")


OLD, NEW = Imported("lib", "old.part", "demo.py:3"), Imported("lib", "new", "demo.py:4")


def test_a_name_that_the_code_imports_holds_a_project_back(library):
    pin = locked("lib", imported=(Imported("os", "path", "demo.py:1"), OLD))["lib"]
    assert str(pin.version) == "3"
    assert pin.held_back == "lib 6 is ruled out: demo.py:3 requires lib<4 (it imports lib.old)"


@pytest.mark.parametrize(
    ("lines", "imported", "version"),
    [
        ("lib==5", [OLD], "5"),
        ("app", [OLD], "6"),
        ("lib", [OLD, NEW], "3"),
        ("lib", [NEW, OLD], "6"),
        ("lib", [Imported("lib", "never", "demo.py:5")], "6"),
    ],
)
def test_an_imported_name_never_causes_a_refusal(library, index, lines, imported, version):
    index.add("app", "1", requires=["lib>=5"])
    assert str(locked(lines, imported=tuple(imported))["lib"].version) == version


def test_a_name_that_native_code_may_add_is_not_said_to_be_lacking(index):
    for version, code in (("1", b"old = 1"), ("2", b"")):
        files = {"lib/__init__.py": code, "lib/c.so": "plain.so"}
        index.add("lib", version, files, tag="cp311-cp311-manylinux_2_17_x86_64")

    def warned(name):
        request = Request(tuple(parse_lines(["lib==2"])), imported=(Imported("lib", name, "a.py"),))
        with Workspace(Settings()) as workspace:
            return list(warnings(solve(request, TARGET, workspace), workspace))

    assert warned("old") == ["a.py imports lib.old, which lib 2 does not have"]
    assert not warned("Tensor")
