import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from cudaresolve.build.toolchain import nvcc
from cudaresolve.build.toolchain.checking import check_toolchain
from cudaresolve.errors import IncompatibleError, UnfinishedError
from cudaresolve.target.declare import Declaration
from tests.audit.toolkits import PROGRAMS, make_toolkit

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the stand-in is a shell script")
REPORT_C = (Path(__file__).parent / "logs" / "report-c.txt").read_text()


@pytest.fixture
def toolkit(tmp_path, monkeypatch):
    for name in ("CC", "CXX", "NVCC_APPEND_FLAGS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(nvcc, "_INSTALLS", (tmp_path / "local", "cuda*"))

    def install(*args, **options):
        home = make_toolkit(tmp_path / "toolkit", *args, **options)
        monkeypatch.setenv("CUDA_HOME", str(home))
        return home

    return install


@pytest.fixture
def check(cli):
    def run(*flags, gpu="A100", driver="580", torch="none"):
        torch = ("--torch-cuda", torch) if torch else ()
        return cli("toolchain", "--gpu", gpu, "--driver", driver, *torch, *flags)

    return run


def test_a_whole_toolkit_passes(toolkit, check):
    home = toolkit()
    result = check("--json")
    report = json.loads(result.out)
    assert (result.code, report["status"]) == (0, "ok")
    assert {part["cuda"] for part in report["parts"]} == {"12.4"}
    assert report["variables"]["CUDA_HOME"] == str(home)
    assert "-gencode=arch=compute_80,code=sm_80" in (home / "calls").read_text()


def test_report_c_names_the_odd_part_and_shows_the_error(toolkit, check):
    error = next(line for line in REPORT_C.splitlines() if "__nv_hdl_wrapper_t" in line)
    home = toolkit("12.3", odd={"cicc": "11.8"}, error=error)
    result = check("torch", "--gpu", "T4", gpu="Tesla T4", driver="545.23.08")
    assert result.code == 1
    assert "gcc 11.4; CUDA 12.3 takes gcc 12 or older" in result.out
    assert "cicc is from CUDA 11.8, and the rest from 12.3" in result.out
    assert f"cicc is {home}/nvvm/bin/cicc" in result.out
    assert "cudafe1.stub.c" in result.out
    assert "install a whole CUDA 12.3 toolkit" in result.out
    assert "export CUDA_HOME" not in result.out


@pytest.mark.parametrize("part", [*PROGRAMS, "headers"])
def test_an_odd_part_fails_even_though_the_probe_builds(toolkit, check, part):
    toolkit(odd={part: "12.2"})
    result = check()
    assert result.code == 1
    assert f"{'cuda.h' if part == 'headers' else part} is from CUDA 12.2" in result.out


def test_nvcc_itself_can_be_the_odd_part(toolkit, check):
    toolkit(odd=dict.fromkeys([*PROGRAMS, "headers"], "12.2"))
    assert "nvcc is from CUDA 12.4, and the rest from 12.2" in check().out


def test_a_missing_part_fails_and_an_unreadable_one_is_unchecked(toolkit, check):
    cicc = toolkit() / PROGRAMS["cicc"]
    cicc.write_text("no banner")
    assert check().code == 3
    with pytest.raises(UnfinishedError, match="release of cicc could not be read"):
        check_toolchain(Declaration(("A100",), "580").target(), None).require()
    cicc.unlink()
    result = check()
    assert (result.code, "the toolkit lacks cicc" in result.out) == (1, True)


@pytest.mark.parametrize(
    ("release", "flags", "message"),
    [
        ("13.0", {"gpu": "V100"}, "V100 (sm_70) needs CUDA 12.9 or older"),
        ("12.4", {"gpu": "5090"}, "RTX 5090 (sm_120) needs CUDA 12.8 or newer"),
        ("13.0", {"driver": "550"}, "driver 550 runs builds of CUDA 12.9 or older"),
        ("13.0", {"torch": "12.8"}, "torch is built for CUDA 12.8"),
    ],
)
def test_a_release_that_does_not_suit(toolkit, check, release, flags, message):
    toolkit(release)
    result = check(**flags)
    assert result.code == 1
    assert f"nvcc is from CUDA {release}, but {message}" in result.out


def test_another_minor_version_than_torch_only_warns(toolkit, check):
    toolkit()
    result = check(torch="12.1")
    assert (result.code, "warning  torch" in result.out) == (0, True)


def test_a_compiler_that_is_too_new_fails_unless_nvcc_is_told_to_allow_it(
    toolkit, check, monkeypatch
):
    toolkit(compiler='"gcc" 14 2')
    result = check()
    assert result.code == 1
    assert "gcc 14.2 is too new for CUDA 12.4" in result.out
    assert "CC=gcc-13" in result.out
    monkeypatch.setenv("NVCC_APPEND_FLAGS", "-allow-unsupported-compiler")
    assert check().code == 0


def test_torch_s_own_compiler_limit_warns(toolkit, check, tmp_path, monkeypatch):
    toolkit()
    (tmp_path / "cxx").write_text("echo 'cudaresolve_compiler \"clang\" 17 0'")
    monkeypatch.setenv("CXX", f"sh {tmp_path / 'cxx'}")
    assert "set CXX to clang 16 or older" in check(torch="12.4").out
    assert "CXX to" not in check().out


@pytest.mark.parametrize(
    ("builds", "gpu", "driver", "message"),
    [
        ("plain.so", "A100", "580", "holds no GPU code"),
        ("sm80.so", "H100", "580", "has no kernels for H100"),
        ("sm80_zstd.so", "A100", "535", "needs driver 550.54.14 or newer"),
    ],
)
def test_the_probe_is_read_back(toolkit, check, builds, gpu, driver, message):
    toolkit(builds=builds)
    result = check(gpu=gpu, driver=driver)
    assert (result.code, message in result.out) == (1, True)


def test_nvcc_is_found_in_torch_s_order(toolkit, tmp_path, monkeypatch):
    homes = [toolkit(), *(make_toolkit(tmp_path / n) for n in ("path", "bin", "local/cuda"))]
    monkeypatch.setenv("CUDA_PATH", str(homes[1]))
    monkeypatch.setenv("PATH", str(homes[2] / "bin"))
    for home, variable in zip(homes, ("CUDA_HOME", "CUDA_PATH", "PATH", "UNSET"), strict=True):
        assert nvcc.find().home == home
        monkeypatch.setenv(variable, "")
    (homes[3] / "bin/nvcc").unlink()
    with pytest.raises(IncompatibleError, match="there is no nvcc"):
        nvcc.find()


def test_a_stale_cuda_home_is_named_with_a_toolkit_that_would_do(
    toolkit, check, tmp_path, monkeypatch
):
    for release in ("12.6", "13.0"):
        make_toolkit(tmp_path / f"local/cuda-{release}", release)
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "gone"))
    result = check(gpu="V100", driver="565")
    assert result.code == 1
    assert "CUDA_HOME is set, but" in result.out
    assert f"set CUDA_HOME={tmp_path}/local/cuda-12.6" in result.out
    assert "cuda-version=12.6" in result.out


def test_an_nvcc_that_does_not_start(toolkit, check):
    (toolkit() / "bin/nvcc").chmod(0o644)
    result = check()
    assert (result.code, "Permission denied" in result.out) == (1, True)


def test_sh_output_can_be_evaluated(toolkit, check):
    toolkit()
    result = check("bitsandbytes", "--gpu", "3090", "--format", "sh")
    script = result.out + 'printf "%s|%s" "$TORCH_CUDA_ARCH_LIST" "$CMAKE_ARGS"'
    assert subprocess.check_output(["sh", "-ec", script], text=True) == (
        "8.0;8.6|-DCMAKE_CUDA_ARCHITECTURES=80-real;86-real"
        " -DCOMPUTE_BACKEND=cuda -DCOMPUTE_CAPABILITY=80;86"
    )
    assert "can build for the target" in result.err


def test_other_formats(toolkit, check):
    toolkit()
    assert check("--format", "dockerfile").out.splitlines() == [
        'ENV TORCH_CUDA_ARCH_LIST="8.0"',
        'ENV FORCE_CUDA="1"',
        'ENV CUDAARCHS="80-real"',
        'ENV CMAKE_ARGS="-DCMAKE_CUDA_ARCHITECTURES=80-real"',
    ]
    assert "$env:TORCH_CUDA_ARCH_LIST = '8.0'\n" in check("--format", "powershell").out


def test_a_package_that_refuses_the_gpu_is_not_worth_building(toolkit, check):
    toolkit()
    result = check("flash-attn", gpu="T4")
    assert (result.code, "flash-attn needs sm_80 or newer" in result.out) == (1, True)


def test_another_platform(toolkit, check):
    toolkit()
    result = check("--platform", "windows-x86_64")
    assert (result.code, "the target is windows-x86_64" in result.out) == (1, True)


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("cuda: Optional[str] = '13.2'", 1, "torch is built for CUDA 13.2"),
        ("cuda = '12.4'", 0, "torch is built for CUDA 12.4 too"),
        ("cuda = None", 0, "is not built for CUDA"),
    ],
)
def test_torch_is_read_but_not_imported(toolkit, check, tmp_path, monkeypatch, line, code, message):
    toolkit()
    (tmp_path / "site/torch").mkdir(parents=True)
    (tmp_path / "site/torch/__init__.py").write_text("raise SystemExit(9)")
    (tmp_path / "site/torch/version.py").write_text(f"debug = False\n{line}\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    result = check("--python", sys.executable, torch=None)
    assert (result.code, message in result.out + result.err) == (code, True)


def test_bad_input(check):
    assert check(torch="twelve").code == 2
    assert check("--python", os.devnull, torch=None).code == 2


def test_a_required_toolchain_names_the_problem(toolkit):
    toolkit("13.0")
    with pytest.raises(IncompatibleError, match=r"cannot build.*V100 \(sm_70\) needs CUDA 12.9"):
        check_toolchain(Declaration(("V100",), "580").target(), None).require()
