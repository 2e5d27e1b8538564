import pytest

from cudaresolve import InputError, make_target
from cudaresolve.target.cuda import Driver
from cudaresolve.target.gpus import parse_gpu
from cudaresolve.target.host import Host
from tests.support import HOST, assert_snapshot


@pytest.mark.parametrize(
    ("text", "printed"),
    [
        ("RTX 4090", "RTX 4090 (sm_89)"),
        ("4090", "RTX 4090 (sm_89)"),
        ("NVIDIA GeForce RTX 3050", "RTX 3050 (sm_86)"),
        ("1080ti", "GTX 1080 Ti (sm_61)"),
        ("Tesla V100-SXM2-16GB", "V100 (sm_70)"),
        ("a10", "A10 (sm_86)"),
        ("sm_89", "sm_89"),
        ("8.9", "sm_89"),
        ("12.0", "sm_120"),
        ("sm_90a", "sm_90"),
        ("g5.xlarge", "A10G (sm_86)"),
        ("ml.g5g.2xlarge", "T4G (sm_75)"),
        ("a3-highgpu-8g", "H100 (sm_90)"),
        ("Standard_NC4as_T4_v3", "T4 (sm_75)"),
        ("Future 9000 (sm_130)", "Future 9000 (sm_130)"),
    ],
)
def test_gpu_names(text, printed):
    assert str(parse_gpu(text)) == printed


@pytest.mark.parametrize(
    ("name", "gpu", "driver"),
    [
        ("gpu-mistyped", "RTX 4099", "550"),
        ("gpu-ambiguous", "Titan X", "550"),
        ("driver-too-old-for-gpu", "RTX 5090", "550"),
        ("driver-too-new-for-gpu", "V100", "590"),
        ("driver-is-cuda-version", "T4", "12.4"),
        ("jetson-on-x86", "Jetson AGX Orin", "540"),
    ],
)
def test_bad_targets(cli, name, gpu, driver):
    result = cli("detect", "--gpu", gpu, "--driver", driver, *HOST)
    assert result.code == 2
    assert_snapshot(name, result.err)


@pytest.mark.parametrize(
    ("version", "cuda"), [("470.182.03", (11, 4)), ("572.61", (12, 8)), ("R580", (13, 0))]
)
def test_a_driver_maps_by_branch(version, cuda):
    assert Driver.parse(version).cuda == cuda


def test_windows_drivers_of_the_last_branch_still_drive_pascal():
    target = make_target("GTX 1080", "582.28", python_version="3.12", platform="win_amd64")
    assert (target.host.platform, target.host.glibc) == ("windows-x86_64", None)


@pytest.mark.parametrize("fields", [{"python_version": "3"}, {"platform": "mac"}, {"glibc": "x"}])
def test_bad_hosts(fields):
    with pytest.raises(InputError, match=repr(*fields.values())):
        make_target("T4", "550", **{"python_version": "3.11", "platform": "linux-x86_64", **fields})


def test_tags_are_the_targets_and_in_pips_order():
    host = Host((3, 9), "linux-aarch64", (2, 28))
    fitting = [
        "cp39-cp39-manylinux_2_28_aarch64",
        "cp39-cp39-manylinux_2_17_aarch64.manylinux2014_aarch64",
        "cp38-abi3-manylinux_2_28_aarch64",
        "py2.py3-none-any",
    ]
    assert sorted(set(fitting), key=host.rank) == fitting
    others = ["manylinux_2_31_aarch64", "manylinux_2_28_x86_64", "musllinux_1_2_aarch64"]
    assert {host.rank(f"cp39-cp39-{platform}") for platform in others} == {None}
