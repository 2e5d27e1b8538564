"""The verdict inside the search, on a loopback index of small real binaries."""

import pytest

from tests.support import assert_snapshot

EXTENSION = "xformers/_C.so"


@pytest.fixture
def family(index):
    index.add_torch("2.7.0", 12, kernels="torch_cu12_pascal.so", symbols="old")
    index.add_torch("2.10.0", 12)
    index.add_torch("2.16.0", 13)
    index.add("xformers", "0.0.35", {EXTENSION: "extension_cu12.so"}, requires=["torch>=2.10"])
    index.add("xformers", "0.0.36", requires=["torch", "mslk"])
    index.add("mslk", "0.0.0")
    return index


@pytest.mark.parametrize(
    ("gpu", "driver", "torch"),
    [
        ("H100", "580", "2.16.0"),
        ("H100", "575", "2.10.0"),
        ("V100", "580", "2.10.0"),
        ("GTX 1080 Ti", "580", "2.7.0"),
    ],
)
def test_the_newest_torch_that_runs_is_chosen(family, lock, gpu, driver, torch):
    assert lock("torch", gpu=gpu, driver=driver).pins["torch"] == torch


def test_an_extension_holds_torch_to_its_cuda_and_a_placeholder_is_passed_over(family, lock):
    result = lock("torch xformers", gpu="H100")
    assert result.pins == {
        "nvidia-cuda-runtime-cu12": "12.0",
        "torch": "2.10.0",
        "xformers": "0.0.35",
    }
    assert_snapshot("summary", result.err)


def test_refusal_for_a_gpu_that_is_too_new(family, lock):
    result = lock("torch==2.7.0", gpu="RTX 5090")
    assert (result.code, result.out) == (1, "")
    assert_snapshot("gpu-too-new", result.err)
