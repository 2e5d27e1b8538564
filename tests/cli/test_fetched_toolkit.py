"""Toolkits fetched from a loopback channel, whose packages hold a stand-in for nvcc."""

import io
import json
import os
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from cudaresolve.build.toolchain import jobs, nvcc, offers
from cudaresolve.build.toolchain.home import make_home
from tests.audit.toolkits import make_toolkit
from tests.cli.test_install import add_cuda_source, install, venv  # noqa: F401
from tests.conda.channel import Channels
from tests.installing import TAG, on_linux, require

pytestmark = on_linux
ANY = "py3-none-any"
GCC = b"#!/bin/sh\necho 'cudaresolve_compiler \"gcc\" 11 4'\n"


def executable_tar(files, mode="w"):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as archive:
        for path, data in files.items():
            member = tarfile.TarInfo(path)
            member.size, member.mode = len(data), 0o755
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


@pytest.fixture
def channel(venv, serve, tmp_path, monkeypatch):  # noqa: F811
    """It offers CUDA 12.4 and a gcc. The machine has a C++ compiler, and no nvcc."""
    server = serve(Channels)
    monkeypatch.setattr("tests.conda.channel.tar", executable_tar)
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", server.origin)
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("CC", "MAX_JOBS", "TORCH_CUDA_ARCH_LIST", "CMAKE_BUILD_PARALLEL_LEVEL"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "c++").write_bytes(GCC)
    (tmp_path / "c++").chmod(0o755)
    monkeypatch.setenv("CXX", str(tmp_path / "c++"))
    monkeypatch.setattr(nvcc, "_INSTALLS", (tmp_path / "local", "cuda*"))
    which = shutil.which
    monkeypatch.setattr(shutil, "which", lambda n, **k: None if n == "nvcc" else which(n, **k))

    def pin(name, files):
        row = server.add(name, "1", files=files)
        return (offers.PinnedFile(f"linux-64/{name}-1-0.conda", row["size"], row["sha256"]),)

    script = (make_toolkit(tmp_path / "stand-in") / "bin/nvcc").read_bytes()
    toolkit = {"bin/nvcc": script, "nvvm/x": b"", "targets/x86_64-linux/include/cuda.h": b""}
    compiler = {f"bin/x86_64-conda-linux-gnu-{name}": GCC for name in ("gcc", "g++")}
    sets = {"12.4": pin("cuda-nvcc", toolkit), offers.COMPILER: pin("gcc", compiler)}
    monkeypatch.setattr(offers, "pinned", lambda: {("linux-x86_64", k): v for k, v in sets.items()})
    return server


@pytest.fixture
def fetch(channel, cli):
    def run(*flags, torch="12.4"):
        target = ("--gpu", "A100", "--driver", "580", "--torch-cuda", torch)
        return cli("toolchain", "--fetch", "--json", *target, *flags)

    return run


@pytest.fixture
def put(channel, install):  # noqa: F811
    return install


@pytest.fixture
def python(channel, venv):  # noqa: F811
    def run(code, **variables):
        command = [venv.python, "-c", code]
        return subprocess.check_output(command, env=os.environ | variables, text=True).strip()

    return run


def test_a_toolkit_is_fetched_once(channel, fetch):
    first = fetch()
    assert first.code == 0, first.err
    assert channel.fetched() == {"cuda-nvcc-1-0.conda"}
    variables = json.loads(first.out)["variables"]
    assert Path(variables["CUDA_HOME"], "include/cuda.h").exists()
    assert variables["PATH"].startswith(variables["CUDA_HOME"] + "/bin:")
    channel.requests.clear()
    assert json.loads(fetch("--offline").out)["variables"] == variables
    assert not channel.requests


def test_a_toolkit_that_fits_is_used_as_it_is(channel, fetch, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "stand-in"))
    assert json.loads(fetch().out)["variables"]["CUDA_HOME"] == str(tmp_path / "stand-in")
    assert not channel.requests


def test_a_compiler_is_fetched_where_there_is_none(channel, fetch, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    variables = json.loads(fetch().out)["variables"]
    assert "gcc-1-0.conda" in channel.fetched()
    assert "11 4" in subprocess.check_output([variables["CXX"]], text=True)


@pytest.mark.parametrize(
    ("flags", "words"),
    [(["--offline"], "is not in the cache"), (["--max-download", "10B"], "raise the budget")],
)
def test_a_fetch_keeps_to_the_users_limits(channel, fetch, flags, words):
    result = fetch(*flags)
    assert (result.code, words in result.err) == (3, True)
    assert not channel.requests


def test_a_changed_file_is_refused_and_the_cache_stays_usable(channel, fetch):
    path = "/conda-forge/linux-64/cuda-nvcc-1-0.conda"
    true = channel.files[path]
    channel.add("cuda-nvcc", "1", files={"bin/nvcc": b"another"})
    result = fetch()
    assert (result.code, "cannot fetch CUDA 12.4" in result.err) == (3, True), result.err
    channel.files[path] = true
    assert fetch().code == 0


def test_the_remains_of_an_interrupted_fetch_are_replaced(fetch, tmp_path):
    assert fetch().code == 0
    (marker,) = tmp_path.glob("cache/toolkits/*/.cudaresolve-whole")
    marker.unlink()
    (marker.parent / "bin/nvcc").unlink()
    assert fetch().code == 0


def test_cuda_11_cannot_be_fetched_and_cuda_12_is_offered(fetch):
    result = fetch(torch="11.8")
    assert result.code == 1
    assert "no toolkit of CUDA 11.0 to 11.8 can be fetched" in result.out
    assert "lock a torch for CUDA 12" in result.out


def test_the_wheels_supply_the_libraries_of_their_own_major(tmp_path):
    for path in (
        "kit/targets/x86_64-linux/include/cuda.h",
        "site/nvidia/cuda_runtime/include/cuda.h",
        "site/nvidia/cublas/include/cublas.h",
        "site/nvidia/cublas/lib/libcublas.so.12",
        "site/nvidia/cu13/lib/libcublas.so.13",
    ):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(path)
    for major in (12, 13):
        home = make_home(tmp_path / "kit", None, [tmp_path / "site"], major).path
        assert (home / "lib64/libcublas.so").read_text().endswith(f".so.{major}")
        assert (home / "include/cuda.h").read_text().startswith("kit/")
        assert (home / "include/cublas.h").exists()


def test_a_source_is_built_with_the_fetched_toolkit_and_kept(index, channel, put, lock):
    checks = (
        'assert os.path.exists(os.environ["CUDA_HOME"] + "/include/cuda.h");'
        ' assert os.environ["KERNS_FORCE_BUILD"] == "TRUE" and int(os.environ["MAX_JOBS"])'
    )
    add_cuda_source(index, checks, "sm80.so", {"setup.py": b'os.getenv("KERNS_FORCE_BUILD")'})
    result = put("--allow-build", "kerns", "--wheel-dir", "wheels")
    assert result.code == 0, result.err
    assert "# fetch: CUDA 12.4 from conda-forge" in Path("requirements.lock").read_text()
    channel.requests.clear()
    again = put("--allow-build", "kerns", "--wheel-dir", "wheels")
    assert (again.code, "Building" in again.err, channel.requests) == (0, False, [])
    later = lock("kerns", "--find-links", "wheels")
    assert later.code == 0, later.err
    assert "sm_80 and no PTX" in later.out
    assert "measured" in later.out


def test_a_failed_build_gives_the_first_error_and_the_log(index, put):
    lines = ["noise", "a.cu(3): error: first", "", "", "x", "y", "b.cu(9): error: second", "Killed"]
    add_cuda_source(index, f"print(*{lines}, sep='\\n'); raise SystemExit(1)")
    result = put("--allow-build", "kerns")
    assert result.code == 3
    assert "error: first" in result.err
    assert "error: second" not in result.err
    assert "set MAX_JOBS lower" in result.err
    log = result.err.partition("the whole log is ")[2].splitlines()[0]
    assert "error: second" in Path(log).read_text()


@pytest.mark.parametrize(
    ("project", "limit", "count"),
    [("any", "max", "16"), ("flash-attn", "max", "7"), ("any", 9 << 30, "2"), ("any", 1, "1")],
)
def test_jobs_follow_cores_and_memory(tmp_path, monkeypatch, project, limit, count):
    (tmp_path / "info").write_text(f"MemAvailable: {70 << 20} kB\n")
    (tmp_path / "limit").write_text(f"{limit}\n")
    monkeypatch.setattr(jobs, "_MEMORY_INFO", tmp_path / "info")
    monkeypatch.setattr(jobs, "_CONTAINER_LIMITS", [tmp_path / "limit"])
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(16))
    monkeypatch.delenv("MAX_JOBS", raising=False)
    assert jobs.job_variables(project)["MAX_JOBS"] == count
    monkeypatch.setenv("MAX_JOBS", "3")
    assert jobs.job_variables(project)["MAX_JOBS"] == "3"


@pytest.fixture
def deepspeed(index):
    source = b"import os\nHOME = os.environ.get('CUDA_HOME')\n"
    index.add("deepspeed", "0.20.0", {"deepspeed/__init__.py": source}, tag=ANY)
    require("deepspeed")


@pytest.fixture
def doctor(channel, cli):
    return lambda gpu="A100": cli("doctor", "--gpu", gpu, "--driver", "580")


HOME = "import deepspeed; print(deepspeed.HOME)"


def test_a_package_that_compiles_finds_the_toolkit(deepspeed, put, python, doctor, tmp_path):
    result = put()
    assert result.code == 0, result.err
    assert "deepspeed 0.20.0 compiles at run time" in Path("requirements.lock").read_text()
    assert Path(python(HOME), "bin/nvcc").exists()
    assert python("import os; print(os.environ.get('CUDA_HOME'))") == "None"
    assert python(HOME, CUDA_HOME="/mine") == "/mine"
    assert doctor().code == 0
    assert "nvcc is from CUDA 12.4, but" in doctor("RTX 5090").out

    calls = (tmp_path / "stand-in/calls").read_text()
    again = put("--sync")
    assert (again.code, "Adding" in again.err) == (0, False)
    assert (tmp_path / "stand-in/calls").read_text() == calls

    shutil.rmtree(tmp_path / "cache/toolkits")
    report = doctor()
    assert (report.code, "is gone" in report.out) == (1, True)
    assert (put().code, doctor().code) == (0, 0)


def test_doctor_fails_an_environment_with_no_toolkit(deepspeed, venv, doctor):  # noqa: F811
    venv.install("deepspeed")
    report = doctor()
    assert report.code == 1
    assert "deepspeed 0.20.0 compiles at run time, and finds no toolkit" in report.out


def test_torchs_builder_is_given_setuptools(index, deepspeed, put, venv):  # noqa: F811
    index.add_torch("2.7.0", 12, tag=TAG)
    index.add("setuptools", "80.0", tag=ANY)
    require("torch", "deepspeed")
    result = put("--no-verify")
    assert result.code == 0, result.err
    assert "setuptools" in venv.installed()


def test_an_unfit_cuda_home_is_overruled(deepspeed, put, python, doctor, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_HOME", str(make_toolkit(tmp_path / "old", "10.2")))
    assert put().code == 0
    assert "toolkits/homes" in python(HOME)
    assert doctor().code == 0


def test_only_a_package_that_depends_on_nvcc_stops_an_install(index, deepspeed, put):
    refused = put(gpu="RTX 5090")
    assert (refused.code, "has no toolkit to do it with" in refused.err) == (1, True)
    assert put("--cpu-ok", "deepspeed", gpu="RTX 5090").code == 0
    source = b"def build():\n    from torch.utils.cpp_extension import load\n"
    index.add("maybe", "1.0", {"maybe/__init__.py": source, "maybe/k.cu": b""}, tag=TAG)
    require("maybe")
    warned = put(gpu="RTX 5090")
    assert (warned.code, "maybe cannot compile at run time" in warned.err) == (0, True)


def test_triton_is_lent_a_compiler_where_the_machine_has_none(
    index, put, python, doctor, monkeypatch
):
    source = b"import os\nCC = os.environ.get('CC')\n"
    index.add("triton", "3.6.0", {"triton/__init__.py": source}, tag=ANY)
    require("triton")
    which = shutil.which
    monkeypatch.setattr(shutil, "which", lambda n, **k: n not in ("gcc", "clang") and which(n, **k))
    result = put()
    assert result.code == 0, result.err
    lent = python("import triton; print(triton.CC)", PATH="/nowhere")
    assert "11 4" in subprocess.check_output([lent], text=True)
    assert python("import triton; print(triton.CC)", PATH="/nowhere", CC="mine") == "mine"
    assert doctor().code == 0
    assert (put("--sync").code, doctor().code) == (0, 0)


def test_no_index_is_asked_about_the_hook(index, deepspeed, put):
    assert (put().code, put().code) == (0, 0)
    assert not [path for path, _ in index.requests if "cudaresolve" in path]


def test_a_lock_is_refused_where_no_toolkit_suits_torch_and_the_gpu(deepspeed, lock, monkeypatch):
    monkeypatch.setattr("cudaresolve.resolve.result.Lock.torch_cuda", (11, 8))
    result = lock("deepspeed", gpu="RTX 5090")
    assert result.code == 1
    assert "compiles at run time, but no CUDA toolkit can build for this target" in result.err
    assert lock("deepspeed", "--cpu-ok", "deepspeed", gpu="RTX 5090").code == 0


def test_each_shipped_toolkit_is_whole_and_of_one_release():
    for (_, name), files in offers.pinned().items():
        paths = " ".join(file.path for file in files)
        parts = [f"cuda-{part}-{name}." for part in ("nvcc-tools", "nvcc-impl", "cudart-dev")]
        assert all(part in paths for part in (["gxx_impl"] if name == offers.COMPILER else parts))
        assert {len(file.sha256) for file in files} == {64}
