"""Macs as targets, and releases that have only variant wheels."""

from pathlib import Path

from tests.support import make_wheel

MAC = ("--platform", "macos-arm64", "--python-version", "3.11")


def test_a_mac_takes_its_own_wheels_and_no_cuda(index, cli):
    linux_only = ['nvidia-cuda-runtime-cu12; sys_platform == "linux"']
    files = {"torch/__init__.py": b""}
    index.add_torch("2.9.0", 12)
    index.add("torch", "2.8.0", files, requires=linux_only, tag="cp311-cp311-macosx_11_0_x86_64")
    own = index.add(
        "torch", "2.7.0", files, requires=linux_only, tag="cp311-none-macosx_11_0_arm64"
    )
    result = cli("lock", "torch", *MAC, "-o", "-")
    assert (result.code, result.pins) == (0, {"torch": "2.7.0"}), result.err
    assert own["hashes"]["sha256"] in result.out
    Path("mac.lock").write_text(result.out)
    assert cli("check", "mac.lock", "--strict").code == 0


def test_a_mac_has_no_nvidia_gpu(index, cli):
    index.add("app", "1.0")
    result = cli("lock", "app", *MAC, "--gpu", "A100", "--driver", "580", "-o", "-")
    assert (result.code, result.out) == (2, "")


def add_variant(index, version):
    name, data, _ = make_wheel("kerns", version, {"kerns/_C.so": "sm80.so"})
    index.add_file("kerns", name.replace(".whl", "-cu128.whl"), data)


def test_a_release_of_variant_wheels_is_called_that(index, lock):
    add_variant(index, "2.0")
    result = lock("kerns")
    assert (result.code, "has only variant wheels (PEP 817)" in result.err) == (1, True)


def test_variant_wheels_are_passed_over_for_a_plain_one(index, lock):
    add_variant(index, "2.0")
    add_variant(index, "1.0")
    index.add("kerns", "1.0", {"kerns/_C.so": "sm80_ptx.so"})
    result = lock("kerns")
    assert (result.pins, result.out.count("--hash")) == ({"kerns": "1.0"}, 1)
