"""Recognising installed wheels, and noticing what has happened to their files since."""

import os

import pytest

from cudaresolve.audit.installed import headers
from cudaresolve.binaries.contents import ContentsReader
from tests.audit.doctor_support import LOCAL_TAG, TAG, env  # noqa: F401
from tests.support import BINARIES, binary

# ruff: noqa: F811

LIBRARY = "torch/lib/libtorch_cuda.so"


@pytest.fixture
def read(monkeypatch):
    """The paths of the files that have been read whole."""
    paths, add = [], ContentsReader.add

    def noting(self, path, *rest):
        paths.append(path)
        add(self, path, *rest)

    monkeypatch.setattr(ContentsReader, "add", noting)
    return paths


def evidence(report):
    return {package["name"]: package["evidence"] for package in report["packages"]}


def test_known_wheels_are_not_read(env, read):
    env.add_torch(known=True)
    read.clear()
    assert set(evidence(env.report()).values()) == {"database"}
    assert read == []
    assert set(evidence(env.report("--strict")).values()) == {"measured"}
    assert LIBRARY in read


def test_other_wheels_are_read_once(env, read):
    env.add_torch()
    env.add("fused", "1.0", {"fused.so": "extension_retired.so"})
    first = env.report("--no-fix")
    assert LIBRARY in read and first["status"] == "fails"
    read.clear()
    assert env.report("--no-fix") == first
    assert read == []


def test_the_wheel_for_another_python_stands_in(env):
    env.know("sparse-ops", "1.0", {"k/_C.cpython-38-x86_64-linux-gnu.so": "sm80.so"})
    env.add("sparse-ops", "1.0", {"k/_C.cpython-312-x86_64-linux-gnu.so": "sm80.so"})
    assert evidence(env.report()) == {"sparse-ops": "database"}


def test_bindings_that_differ_are_read_alone(env, read):
    kernels = {"k/libk.so": "sm80.so"}
    env.know("sparse-ops", "1.0", kernels | {"k/libcudart.so": "cudart12.so"})
    env.add("sparse-ops", "1.0", kernels | {"k/libcudart.so": "cudart13.so"})
    read.clear()
    assert (env.doctor().code, read) == (0, ["k/libcudart.so"])


@pytest.mark.parametrize("tag", [TAG, LOCAL_TAG])
@pytest.mark.parametrize("other", ["sm80.so", "plain.so"])
def test_another_build_of_a_known_version_is_read(env, tag, other):
    env.know("xformers", "0.0.35", {"xformers/_C.so": "sm80_ptx.so"})
    env.add("xformers", "0.0.35", {"xformers/_C.so": other}, tag=tag)
    report = env.report("--no-fix", gpu="H100")
    assert (report["status"], evidence(report)) == ("fails", {"xformers": "measured"})


def test_a_build_for_another_cuda_is_read(env):
    env.know("fused", "1.0", {"fused.so": "extension_cu12.so"})
    env.add("fused", "1.0", {"fused.so": "extension_cu13.so"})
    assert "CUDA 13" in env.report("--no-fix")["packages"][0]["kernels"]


def test_a_replaced_library_is_judged_and_restored(env, index, read):
    index.add_torch("9.0", 12, tag=TAG)
    env.add_torch(known=True)
    assert env.doctor(gpu="5090").code == 0
    env.put(LIBRARY, "torch_cu12_pascal.so")
    read.clear()
    result = env.doctor("--no-fix", gpu="5090")
    assert f"error: torch 9.0 has had {LIBRARY} replaced" in result.out
    assert "has no kernels for RTX 5090" in result.out
    assert (read, index.requests) == ([LIBRARY], [])
    env.paste(env.doctor(gpu="5090"))
    assert env.findings(gpu="5090") == []


def test_a_change_that_keeps_the_size_is_noticed(env):
    info = env.add_torch(known=True)
    later = (info / "RECORD").stat().st_mtime + 5
    os.utime(env.site / LIBRARY, (later, later))
    assert env.findings() == []
    (env.site / LIBRARY).write_bytes(binary("torch_cu12.so").replace(b"GCC: ", b"gcc: "))
    os.utime(env.site / LIBRARY, (later + 1, later + 1))
    assert env.findings() == [("warning", "replaced", "torch")]


def test_a_swap_that_keeps_size_and_time_is_still_judged(env):
    env.add_torch(known=True)
    before = (path := env.site / LIBRARY).stat()
    path.write_bytes(binary("torch_cu12_pascal.so").ljust(before.st_size, b"\0"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    assert ("error", "kernels", "torch") in env.findings(gpu="5090")


def test_a_replaced_torch_library_changes_its_symbols(env):
    env.add_torch(known=True, libtorch_cpu="torch_cpu_old.so")
    env.add("fused", "1.0", {"fused.so": "extension_retired.so"})
    assert env.findings() == []
    env.put("torch/lib/libtorch_cpu.so", "torch_cpu_new.so")
    assert ("error", "torch", "fused") in env.findings()


@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize("size", [None, 0, 5000])
def test_a_deleted_or_cut_library_is_the_only_finding(env, known, size):
    env.add_torch(known=known)
    env.add("fused", "1.0", {"fused.so": "extension_cu12.so"})
    path = env.site / LIBRARY
    path.unlink() if size is None else os.truncate(path, size)
    assert env.findings() == [("error", "damaged", "torch")]


def test_what_cannot_be_read_is_not_a_pass(env):
    env.add("odd", "1.0", {"odd.so": binary("sm80.so")[:5000]})
    result = env.doctor()
    assert result.code == 3 and "could not check: odd 1.0 cannot be read" in result.out


def test_binaries_are_known_by_their_bytes(env):
    env.add("odd", "1.0", {"odd/pyd": "sm80.so", "odd/kernel.cubin": "sm90a.cubin"})
    assert env.findings(gpu="T4") == [("error", "kernels", "odd")]
    assert env.findings(gpu="A100") == [("error", "kernels", "odd")]


@pytest.mark.parametrize("name", ["torch_cu12.so", "with_stub.so", "windows.dll", "plain.so"])
def test_seeking_finds_the_modules_that_streaming_does(name):
    reader = ContentsReader()
    reader.add(name, iter([binary(name)]), lambda: iter([binary(name)]))
    groups = [group for found in reader.finish().binaries for group in found.modules]
    with headers.opened(BINARIES / name) as file:
        sought = [(module.entries, module.stub) for module in file.modules()]
    assert len(sought) == sum(group.count for group in groups)
    assert all(sought.count((group.entries, group.stub)) == group.count for group in groups)
