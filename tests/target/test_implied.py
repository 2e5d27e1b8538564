"""What a GPU's name implies about the rest of its machine."""

import pytest

from cudaresolve import InputError, make_target


@pytest.mark.parametrize(
    "gpu", ["DGX Spark", "GH200", "Jetson Orin", "Jetson AGX Thor", "GH200@580"]
)
def test_some_gpus_imply_aarch64(gpu):
    assert make_target(gpu, "580", python_version="3.12").host.platform == "linux-aarch64"


def test_a_declared_platform_comes_before_an_implied_one():
    target = make_target("GH200", "580", python_version="3.12", platform="linux-x86_64")
    assert target.host.platform == "linux-x86_64"


@pytest.mark.parametrize("gpu", ["RTX 4090", "NVIDIA GeForce RTX 3060", "GTX 1660"])
def test_cuda_compat_does_not_run_on_geforce(gpu):
    host = {"python_version": "3.12", "platform": "linux-x86_64"}
    for name, offered in ((gpu, "13.0"), (f"{gpu}@535/13.0", None)):
        with pytest.raises(InputError, match=r"cannot offer CUDA 13\.0"):
            make_target(name, "535", driver_cuda=offered, **host)


def test_cuda_compat_lets_a_data_centre_gpu_run_a_newer_cuda(index, lock):
    index.add("kerns", "1.0", {"kerns/_C.so": "sm90.so"})
    assert lock("kerns", gpu="H100", driver="535").code == 1
    assert lock("kerns", "--driver-cuda", "13.0", gpu="H100", driver="535").code == 0
