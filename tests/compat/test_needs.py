"""What a real library needs besides its kernels, from its bytes to a lock."""

from pathlib import Path

import pytest

from tests.audit.doctor_support import TAG, env  # noqa: F401
from tests.installing import require
from tests.support import HOST

CUBLAS = "nvidia/cu13/lib/libcublas.so.13"
CUDNN = "nvidia/cudnn/lib/libcudnn.so.9"


@pytest.fixture
def hopper(index, lock):
    """Publishes one fixture as `kerns`, and locks that for an H100."""

    def run(fixture, *flags, lines="kerns", **target):
        if "kerns" not in index.projects:
            index.add("kerns", "1.0", {"kerns/lib/_C.so": fixture}, tag="py3-none-linux_x86_64")
        return lock(lines, *flags, gpu="H100", **target)

    return run


def test_a_driver_function_needs_the_driver_that_brought_it(hopper):
    assert hopper("needs_driver.so", driver="590").code == 0
    result = hopper("needs_driver.so", driver="580")
    assert result.code == 1
    assert "needs driver 590 or newer" in result.err
    assert "imports cuGraphGetId, which came with CUDA 13.1" in result.err


@pytest.mark.parametrize("lacking", ["cublas_old.so", "cublas_other_version.so"])
def test_a_library_must_export_what_is_imported(index, hopper, cli, env, lacking):  # noqa: F811
    index.add("nvidia-cublas", "13.1", {CUBLAS: "cublas_new.so"}, tag=TAG)
    index.add("nvidia-cublas", "13.2", {CUBLAS: lacking}, tag=TAG)
    assert hopper("needs_cublas.so").pins["nvidia-cublas"] == "13.1"
    locked = hopper("needs_cublas.so", lines="kerns==1.0 nvidia-cublas==13.2")
    checked = cli("check", "requirements.txt", "--gpu", "H100", "--driver", "580", *HOST)
    env.add("kerns", "1.0", {"kerns/lib/_C.so": "needs_cublas.so"})
    env.add("nvidia-cublas", "13.2", {CUBLAS: lacking})
    for result in (locked, checked, env.doctor("--no-fix", gpu="H100")):
        assert result.code == 1
        assert "imports cublasFresh from libcublas.so.13" in result.out + result.err


@pytest.mark.parametrize(
    ("fixture", "version"),
    [("needs_glibc.so", "GLIBC_2.38"), ("needs_glibcxx.so", "GLIBCXX_3.4.32")],
)
def test_symbol_versions_count_where_the_tag_names_no_glibc(hopper, env, fixture, version):  # noqa: F811
    assert hopper(fixture, "--glibc", "2.39").code == 0
    env.add("kerns", "1.0", {"kerns/_C.so": fixture})
    for result in (hopper(fixture), env.doctor("--no-fix", "--glibc", "2.35", gpu="H100")):
        assert result.code == 1
        assert "needs glibc 2.38, but the target has 2.35" in result.out + result.err
        assert f"_C.so needs {version}" in result.out + result.err


@pytest.mark.parametrize(
    ("fixture", "wheel", "version", "path"),
    [
        ("opens_cudnn.so", "nvidia-cudnn-cu13", "9.1", CUDNN),
        ("opens_bare_cudnn.so", "nvidia-cudnn-cu13", "9.1", CUDNN),
        ("needs_tensorrt.so", "tensorrt-cu13-libs", "10.1", "tensorrt_libs/libnvinfer.so.10"),
        ("needs_cutensor.so", "cutensor-cu13", "2.1", "cutensor/lib/libcutensor.so.2"),
    ],
)
def test_a_library_that_is_opened_or_linked_is_locked_and_missed(
    index,
    hopper,
    cli,
    env,  # noqa: F811
    fixture,
    wheel,
    version,
    path,
):
    index.add(wheel, version, {path: "cutensor.so" if "cutensor" in path else "plain.so"}, tag=TAG)
    result = hopper(fixture, "-o", "my.lock")
    assert result.code == 0, result.err
    text = Path("my.lock").read_text().replace("_", "-")
    assert wheel in text
    assert "cudaresolve-loader-kerns" in text
    require("kerns==1.0")
    checked = cli("check", "requirements.txt", "--gpu", "H100", "--driver", "580", *HOST)
    env.add("kerns", "1.0", {"kerns/_C.so": fixture})
    for result in (checked, env.doctor("--no-fix", gpu="H100")):
        assert result.code == 1
        assert f"needs {path.rpartition('/')[2]}, which is missing" in result.out
