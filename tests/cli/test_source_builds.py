"""What a source build is given: NVIDIA's libraries, a loader, and the user's own variables."""

import subprocess
from pathlib import Path

import pytest

from cudaresolve.build.toolchain.home import make_home, make_supplement, search_variables
from cudaresolve.installing.libraries import missed_in
from tests.cli.test_fetched_toolkit import channel, put  # noqa: F401
from tests.cli.test_install import add_cuda_source, install, venv  # noqa: F401
from tests.installing import TAG, on_linux, run

pytestmark = on_linux


def lay_out(root, *paths):
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(path)


def test_a_build_gets_the_library_that_it_links_and_a_loader(index, put, venv, cli):  # noqa: F811
    runtime = {"nvidia/cuda_runtime/lib/libcudart.so.12": "cudart12.so"}
    index.add("nvidia-cuda-runtime-cu12", "12.0", runtime, tag=TAG)
    add_cuda_source(index, "pass", "links_cudart.so")
    result = put("--allow-build", "kerns")
    assert result.code == 0, result.err
    assert {"nvidia-cuda-runtime-cu12", "cudaresolve-loader-kerns"} <= venv.installed().keys()
    loads = run(venv.python, "-c", "import kerns, ctypes; ctypes.CDLL('libcudart.so.12')")
    assert loads.returncode == 0, loads.stderr
    assert cli("doctor", "--gpu", "A100", "--driver", "580").code == 0


def test_a_build_that_misses_a_header_is_given_its_wheel(index, put, venv):  # noqa: F811
    index.add("nvidia-nccl-cu12", "2.20", {"nvidia/nccl/include/nccl.h": b""}, tag=TAG)
    needs = (
        'os.path.exists(os.environ["CUDA_HOME"] + "/include/nccl.h")'
        ' or exit("k.cu:1:10: fatal error: nccl.h: No such file or directory")'
    )
    add_cuda_source(index, needs, "sm80.so")
    result = put("--allow-build", "kerns")
    assert result.code == 0, result.err
    assert "nvidia-nccl-cu12" in venv.installed()


def test_a_library_that_does_not_help_is_tried_once(index, put):  # noqa: F811
    index.add("nvidia-nccl-cu12", "2.20", {"nvidia/nccl/include/nccl.h": b""}, tag=TAG)
    add_cuda_source(index, 'exit("k.cu:1:10: fatal error: nccl.h: No such file or directory")')
    result = put("--allow-build", "kerns")
    assert result.code == 3
    assert "the build of kerns 1.0 failed" in result.err


@pytest.mark.parametrize(
    ("line", "wheels"),
    [
        ("a.cu:4:10: fatal error: cublas_v2.h: No such file or directory", ["nvidia-cublas-cu12"]),
        ("a.cu:4:10: fatal error: cusparseLt.h: No such file", ["nvidia-cusparselt-cu12"]),
        ("/usr/bin/ld: cannot find -lcurand: No such file", ["nvidia-curand-cu12"]),
        ("a.cu:102:10: fatal error: nvml.h: No such file", ["nvidia-nvml-dev-cu12"]),
        ("a.cu:1:10: fatal error: nvtx3/nvToolsExt.h: No such file", ["nvidia-nvtx-cu12"]),
        ("CUDA::cublas", ["nvidia-cublas-cu12"]),
        ("Could NOT find NCCL (missing: NCCL_INCLUDE_DIR NCCL_LIBRARY)", ["nvidia-nccl-cu12"]),
        ("-- Could NOT find NCCL (missing: NCCL_INCLUDE_DIR NCCL_LIBRARY)", []),
        ("a.c:1:10: fatal error: curl.h: No such file or directory", []),
    ],
)
def test_the_library_that_a_log_misses(line, wheels):
    assert missed_in([line], 12) == wheels


def test_the_users_cmake_flags_come_last_and_make_another_build(index, put, monkeypatch):  # noqa: F811
    seen = Path("flags").absolute()
    add_cuda_source(index, f'open("{seen}", "w").write(os.environ["CMAKE_ARGS"])', "sm80.so")
    assert put("--allow-build", "kerns").code == 0
    monkeypatch.setenv("CMAKE_ARGS", "-DMINE=1")
    assert put("--allow-build", "kerns").code == 0
    assert seen.read_text() == "-DCMAKE_CUDA_ARCHITECTURES=80-real -DMINE=1"


@pytest.mark.parametrize(("headers", "is_named"), [("cub/cub.cuh", False), ("cccl/cub", True)])
def test_the_profile_names_only_folders_that_exist(tmp_path, headers, is_named):
    lay_out(tmp_path, f"kit/targets/x86_64-linux/include/{headers}")
    home = make_home(tmp_path / "kit", None, [], 12).path
    assert ("cccl" in (home / "bin/nvcc.profile").read_text()) == is_named


def test_links_lead_to_where_staged_files_will_be(tmp_path):
    lay_out(tmp_path, "kit/bin/nvcc", "stage/nvidia/cublas/include/cublas.h")
    moves = {tmp_path / "stage": tmp_path / "final"}
    home = make_home(tmp_path / "kit", None, [tmp_path / "stage"], 12, moves).path
    (tmp_path / "stage").rename(tmp_path / "final")
    assert (home / "include/cublas.h").exists()


def test_the_machines_toolkit_is_lent_only_what_it_lacks(tmp_path):
    lay_out(tmp_path, "own/include/cublas.h", "own/lib64/stubs/libcuda.so")
    lay_out(tmp_path, "site/nvidia/cublas/include/cublas.h", "site/nvidia/nccl/include/nccl.h")
    links = make_supplement(tmp_path / "own", [tmp_path / "site"], 12, tmp_path)
    assert [path.name for path in (links / "include").iterdir()] == ["nccl.h"]
    assert (links / "lib/stubs/libcuda.so.1").exists()


def test_the_driver_links_where_there_is_none(tmp_path):
    stub = tmp_path / "kit/targets/x86_64-linux/lib/stubs/libcuda.so"
    stub.parent.mkdir(parents=True)
    lay_out(tmp_path, "kit/bin/nvcc")
    Path("stub.c").write_text("int cuInit(void) { return 0; }")
    Path("user.c").write_text("int cuInit(void); int start(void) { return cuInit(); }")
    Path("main.c").write_text("int start(void); int main(void) { return start(); }")
    script = (
        f"gcc -shared -fPIC stub.c -Wl,-soname,libcuda.so.1 -o {stub}\n"
        "gcc -shared -fPIC user.c -lcuda -o libuser.so\n"
        "gcc main.c -L. -luser $LDFLAGS -o main"
    )
    stub.touch()
    variables = search_variables(make_home(tmp_path / "kit", None, [], 12).path)
    done = subprocess.run(["sh", "-ec", script], env=variables | {"PATH": "/usr/bin:/bin"})
    assert done.returncode == 0
