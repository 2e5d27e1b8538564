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


@pytest.fixture
def bare(env, monkeypatch):
    """On a machine with no compiler, and no library but glibc's."""
    monkeypatch.setattr("cudaresolve.audit.installed.system._TRUSTED", [])
    monkeypatch.setenv("PATH", str(env.prefix / "tools"))
    monkeypatch.delenv("CC", raising=False)
    return env


def test_a_missing_library_fails_what_the_user_asked_for(bare, tmp_path, monkeypatch):
    bare.add("pinner", "1", {"pinner/_m.so": "module_needs_numa.so"})
    report = bare.doctor()
    assert report.code == 1
    assert "pinner 1 needs libnuma.so.1, which this machine lacks" in report.out
    assert "apt-get install libnuma1" in report.out
    (tmp_path / "libnuma.so.1").touch()
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    assert bare.doctor().code == 0


def test_it_is_a_warning_for_a_package_that_came_along(bare):
    bare.add("pinner", "1", {"pinner/_m.so": "module_needs_numa.so"})
    bare.add("app", "1", requires=["pinner"])
    report = bare.doctor()
    assert (report.code, "libnuma.so.1" in report.out) == (0, True)


def test_a_library_of_one_module_among_several_does_not_fail(bare):
    modules = {f"game/_{name}.so": "module.so" for name in "abc"}
    bare.add("game", "1", modules | {"game/_sound.so": "module_needs_numa.so"})
    assert bare.doctor().code == 0


def test_a_library_of_an_optional_part_is_not_told_of(bare):
    files = {"torchaudio/_C.so": "sm80.so", "torchaudio/_sox.so": "module_needs_numa.so"}
    bare.add("torchaudio", "2.5.0", files)
    report = bare.doctor()
    assert (report.code, "libnuma" in report.out) == (0, False)


def test_a_compiler_is_a_fault_for_vllm_and_a_note_for_torch(bare):
    bare.add("triton", "3.6.0", {"triton/_m.so": "module.so"})
    bare.add("app", "1", requires=["triton"])
    note = bare.doctor()
    assert (note.code, "torch.compile and other Triton kernels will not" in note.out) == (0, True)
    bare.add("vllm", "0.25.0", {"vllm/_C.so": "sm80.so"}, requires=["triton"])
    fault = bare.doctor("--no-fix")
    assert (fault.code, "apt-get install gcc libc6-dev" in fault.out) == (1, True)
    (bare.prefix / "tools").mkdir()
    (bare.prefix / "tools/clang").touch(0o755)
    assert "gcc" not in bare.doctor("--no-fix").out


def test_an_installed_library_with_an_executable_stack(env):
    env.add("old", "1", {"old/_m.so": "module_needs_helper.so", "old/libhelper.so": "stack.so"})
    assert [env.doctor("--no-fix", "--glibc", glibc).code for glibc in ("2.40", "2.41")] == [0, 1]
