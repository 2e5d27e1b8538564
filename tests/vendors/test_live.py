"""The real default index and the shipped database, with the vendors on loopback."""

import pytest

from tests.vendors.hosts import WINDOWS, pins

pytestmark = pytest.mark.live

BUDGET = ("--max-download", "100MB")
PLAIN = ["filelock", "typing-extensions", "sympy", "networkx", "jinja2", "fsspec"]
EXTRAS = "cublas,cudart,cufft,cufile,cupti,curand,cusolver,cusparse,nvjitlink,nvrtc,nvtx"
TOOLKITS = {"cu126": ("12.6.3", "9.10.2.21"), "cu128": ("12.8.1", "9.10.2.21")}


def requirements(variant):
    """In the shape of the real ones, with versions that the database holds."""
    toolkit, cudnn = TOOLKITS[variant]
    linux = [f"cuda-toolkit[{EXTRAS}]=={toolkit}", f"nvidia-cudnn-cu12=={cudnn}"]
    linux += ["nvidia-nccl-cu12==2.27.5", "nvidia-cusparselt-cu12==0.7.1", "triton~=3.8.0"]
    return [*PLAIN, *(f'{line}; platform_system == "Linux"' for line in linux)]


@pytest.fixture
def published(hosts):
    builds = [("2.14.1", "0.29.1", "cu126"), ("2.11.0", "0.26.0", "cu128")]
    for torch, vision, variant in builds:
        hosts.add_torch(torch, variant, requires=requirements(variant))
        hosts.add_torch(torch, variant, requires=requirements(variant), tag=WINDOWS)
        hosts.add_torchvision(vision, variant, torch)
    for torch in ("2.7", "2.8", "2.9"):
        version = f"2.8.3+cu12torch{torch}cxx11abiTRUE"
        files = {"flash_attn/lib/_C.so": "finds_cudart.so"}
        tag = "cp311-cp311-linux_x86_64"
        hosts.add("flash-attn", "flash-attn", version, files, requires=["torch", "einops"], tag=tag)
    return hosts


def test_a_gtx_1080_ti(published, lock):
    locked = pins(lock("torch torchvision", *BUDGET, gpu="GTX 1080 Ti"))
    assert (locked["torch"], locked["torchvision"]) == ("2.14.1+cu126", "0.29.1+cu126")
    assert published.paths() == published.paths("/pytorch/")


def test_an_rtx_5090_on_driver_575(published, lock):
    assert pins(lock("torch", *BUDGET, gpu="RTX 5090", driver="575"))["torch"] == "2.11.0+cu128"


def test_windows(published, lock):
    result = lock("torch", *BUDGET, "--platform", "windows-x86_64", "--glibc", "", gpu="RTX 4090")
    assert pins(result)["torch"] == "2.14.1+cu126"


def test_an_h100_asks_no_vendor(published, lock):
    assert "torch" in pins(lock("torch", *BUDGET, gpu="H100"))
    assert not published.requests


def test_flash_attn(published, lock):
    locked = pins(lock("torch flash-attn", *BUDGET))
    assert (locked["torch"], locked["flash-attn"]) == ("2.9.1", "2.8.3+cu12torch2.9cxx11abiTRUE")
    assert lock("torch flash-attn", *BUDGET, gpu="T4").code == 1
