"""PyTorch's index: when it is asked, which variant wins, and what counts as evidence."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from cudaresolve.locks.fingerprint import without_fingerprint
from tests.support import HOST, sha256
from tests.vendors.hosts import WINDOWS, pins

PASCAL = {"gpu": "GTX 1080 Ti"}
REAL = "https://download.pytorch.org/whl"


def test_an_old_gpu_gets_the_last_variant_that_has_it(world, lock):
    result = lock("torch torchvision", **PASCAL)
    assert pins(result)["torch"] == "2.14.1+cu126"
    assert pins(result)["torchvision"] == "0.29.1+cu126"
    assert f"torch @ {world.origin}/pytorch/cu126/torch-2.14.1%2Bcu126-" in result.out
    assert "declared" in result.out
    assert "index-url" not in result.out
    assert not [name for name in world.downloads() if name.startswith("torch-")]
    pages = sorted(path for path in world.paths() if path.endswith("/"))
    assert pages == ["/pytorch/torch/", "/pytorch/torchvision/"]


def test_a_new_gpu_on_an_older_driver_gets_a_cuda_12_variant(world, lock):
    assert pins(lock("torch", gpu="RTX 5090", driver="575"))["torch"] == "2.13.0+cu129"


def test_windows_gets_a_cuda_build(index, hosts, lock):
    index.add("torch", "2.14.1", {"torch/_C.pyd": "plain.so"}, tag=WINDOWS)
    for variant in ("cu126", "cu130"):
        hosts.add_torch("2.14.1", variant, tag=WINDOWS)
    result = lock("torch", "--platform", "windows-x86_64", "--glibc", "", gpu="RTX 4090")
    assert pins(result) == {"torch": "2.14.1+cu130"}
    assert not hosts.downloads()


@pytest.mark.parametrize("requirements", ["torch", "torch==2.10.0 torchvision", "requests"])
def test_no_vendor_is_asked_where_the_own_index_has_the_best(world, lock, requirements):
    assert " @ " not in lock(requirements, gpu="H100").out
    assert not world.requests


def test_no_vendor_is_asked_about_a_failure_that_it_cannot_mend(world, lock):
    assert lock("torch nonesuch", gpu="H100").code == 1
    assert not world.requests


def test_a_package_held_back_by_its_pin_on_torch_opens_the_vendors(world, index, lock):
    index.add("app", "1.0", requires=["torch==2.7.1"])
    index.add("app", "2.0", requires=["torch==2.14.1"])
    locked = pins(lock("app", **PASCAL))
    assert (locked["app"], locked["torch"]) == ("2.0", "2.14.1+cu126")


def test_the_own_index_wins_among_builds_of_one_version(world, lock):
    locked = pins(lock("torch torchvision", gpu="V100", driver="570"))
    assert (locked["torch"], locked["torchvision"]) == ("2.14.1+cu126", "0.29.1+cu126")
    locked = pins(lock("torch!=2.14.1,!=2.13.0 torchvision", gpu="V100", driver="570"))
    assert (locked["torch"], locked["torchvision"]) == ("2.10.0", "0.25.0")


def test_an_unknown_variant_is_found_and_measured(world, lock):
    world.add_torch("2.17.0", "cu127")
    result = lock("torch", gpu="V100")
    assert pins(result)["torch"] == "2.17.0+cu127"
    assert world.downloads() == [
        "torch-2.17.0+cu127-cp311-cp311-manylinux_2_28_x86_64.whl".replace("+", "%2B")
    ]


def test_other_channels_are_not_searched(world, lock):
    world.add("pytorch/test/cu126", "torch", "2.15.0+cu126", {"t/_C.so": "torch_cu12_pascal.so"})
    assert pins(lock("torch", **PASCAL))["torch"] == "2.14.1+cu126"


def test_a_mirror_without_mixed_pages_is_read_folder_by_folder(world, lock):
    world.mixed_pages = False
    assert pins(lock("torch torchvision", **PASCAL))["torchvision"] == "0.29.1+cu126"


def test_one_file_name_in_two_variants_is_told_apart(world, index, lock):
    added = {
        variant: world.add(
            f"pytorch/{variant}",
            "xformers",
            "0.0.35",
            {"xformers/_C.so": "extension_cu12.so", "xformers/variant": variant.encode()},
            requires=["torch>=2.10"],
        )
        for variant in ("cu126", "cu128", "cu129")
    }
    result = lock("torch xformers", gpu="RTX 5090", driver="575")
    assert pins(result)["torch"] == "2.13.0+cu129"
    assert [name for name, wheel in added.items() if wheel.sha256 in result.out] == ["cu129"]


def test_a_placeholder_gives_way_to_the_vendors_build_for_the_same_cuda(world, index, lock):
    index.add("xformers", "0.0.36", requires=["torch", "mslk"])
    index.add("mslk", "0.0.0")
    for variant in ("cu126", "cu130"):
        files = {"mslk/mslk.so": f"extension_cu{variant[2:4]}.so"}
        world.add(f"pytorch/{variant}", "mslk", f"1.2.0+{variant}", files)
    locked = pins(lock("torch xformers", gpu="H100"))
    assert (locked["torch"], locked["mslk"]) == ("2.16.0", "1.2.0+cu130")


def test_the_own_triton_is_kept_where_the_vendors_has_other_bytes(world, index, lock):
    own = index.add("triton", "3.4.0", {"triton/_C.so": "plain.so"})
    world.add("pytorch", "triton", "3.4.0", {"triton/_C.so": "plain.so", "triton/other": b""})
    assert own["hashes"]["sha256"] in lock("torch triton", gpu="V100").out


def test_a_file_with_no_hash_is_downloaded_once_until_it_changes(world, lock):
    wheel = world.add_torch("2.14.2", "cu126", hashed=False)
    for _ in range(2):
        assert sha256(world.files[wheel.path]) in lock("torch", **PASCAL).out
    assert sha256(world.files[wheel.path]) in lock("torch", "--offline", **PASCAL).out
    assert len(world.downloads()) == 1
    world.add_torch("2.14.2", "cu126", hashed=False, symbols="old")
    assert sha256(world.files[wheel.path]) in lock("torch", **PASCAL).out


def test_strict_takes_no_declaration(world, lock):
    result = lock("torch", "--strict", **PASCAL)
    assert pins(result)["torch"] == "2.14.1+cu126"
    assert "declared" not in result.out


def test_a_build_that_has_lost_its_pins_is_read_and_gets_its_libraries(world, lock):
    world.add_torch("2.14.2", "cu126", requires=[])
    assert pins(lock("torch", **PASCAL)).keys() == {"torch", "nvidia-cuda-runtime-cu12"}


@pytest.mark.parametrize("torch", ["2.14.1", "2.13.0"])
def test_symbols_are_checked_against_a_declared_torch(world, index, lock, torch):
    """2.14.1 borrows its twin's symbols. 2.13.0 has no twin here, so it is read."""
    index.add("addon", "1.0", {"addon/_C.so": "extension_retired.so"}, requires=["torch"])
    result = lock(f"torch=={torch}+cu126 addon")
    assert result.code == 1
    assert "needs the symbol _ZN3c107retiredEv" in result.err
    assert any(name.startswith(f"torch-{torch}") for name in world.downloads()) == (
        torch == "2.13.0"
    )


def test_a_labelled_pin_finds_its_index(world, lock):
    assert pins(lock("torch==2.7.1+cu118", gpu="V100"))["torch"] == "2.7.1+cu118"
    assert pins(lock("torch==2.7.1+cpu", "--cpu-ok", "torch")) == {"torch": "2.7.1+cpu"}


def test_a_variant_that_cannot_run_is_refused_with_one_that_can(world, lock):
    result = lock("torch==2.7.1+cu118 torchvision==0.22.1+cu118", gpu="RTX 5090")
    assert result.code == 1
    assert "torch 2.7.1+cu118 has no kernels for RTX 5090" in result.err
    hint = "the cu128 variant runs here: torch==2.7.1+cu128 torchvision==0.22.1+cu128"
    assert hint in result.err


@pytest.mark.parametrize("flags", [(), ("--no-vendor-indexes",)])
@pytest.mark.parametrize(
    "line", [f"--extra-index-url {REAL}/cu126", f"-f {REAL}/torch_stable.html"]
)
def test_an_existing_index_line_is_honoured(world, lock, line, flags):
    result = lock([line, "torch==2.10.0+cu126", "requests"], *flags)
    assert (pins(result)["torch"], pins(result)["requests"]) == ("2.10.0+cu126", "2.32.5")
    assert not [text for text in result.out.splitlines() if text.startswith("-")]


def test_a_named_variant_is_preferred_and_declared(world, lock):
    result = lock([f"--extra-index-url {REAL}/cu126", "torch==2.10.0", "torchvision"])
    assert (pins(result)["torch"], pins(result)["torchvision"]) == ("2.10.0+cu126", "0.25.0+cu126")
    assert "declared" in result.out


def test_leaving_the_named_variant_is_said(world, lock):
    result = lock([f"--extra-index-url {REAL}/cu118", "torch==2.7.1"], gpu="RTX 5090")
    assert "torch 2.7.1+cu128 is a cu128 build: the cu118 index that you named" in result.out


def test_a_main_index_that_cannot_run_is_refused_with_one_that_can(world, lock):
    result = lock([f"--index-url {REAL}/cu118", "torch==2.7.1"], gpu="RTX 5090")
    assert result.code == 1
    assert f"its index is {world.origin}/pytorch/cu128/" in result.err


def test_a_stale_copy_is_never_chosen(world, index, lock):
    world.add("pytorch", "requests", "99.0")
    assert pins(lock("torch requests", **PASCAL))["requests"] == "2.32.5"
    assert not [path for path in world.paths() if "requests" in path]
    named = lock([f"--extra-index-url {REAL}/cu126", "requests"])
    assert pins(named) == {"requests": "2.32.5"}


def test_why_names_the_variant_that_came_nearest(world, cli):
    Path("requirements.txt").write_text("torch\ntorchvision<0.29\n")
    target = ("--gpu", "GTX 1080 Ti", "--driver", "580", "--python-version", "3.11")
    out = cli("why", "torch", *target, "--platform", "linux-x86_64", "--glibc", "2.35").out
    assert "torch 2.13.0+cu126 is locked" in out
    assert "torch 2.16.0 has no kernels" in out
    assert "torch 2.14.1+cu126" in out


def test_db_build_measures_each_variant(world, cli, tmp_path):
    assert cli("db", "build", "torch", "--into", tmp_path / "db").code == 0
    measured = (tmp_path / "db" / "torch.files").read_text()
    assert "torch-2.14.1+cu126" in measured
    assert "torch-2.14.1+cu130" in measured
    assert "+cpu" not in measured


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_the_lock_installs_as_it_is_until_a_file_changes(world, index, lock, installer, tmp_path):
    pytest.importorskip(installer)
    if sys.platform != "linux":
        pytest.skip("the wheels are for Linux")
    files = {"flash_attn/_C.so": "extension_cu12.so"}
    tag = "cp311-cp311-linux_x86_64"
    world.add(
        "flash-attn", "flash-attn", "2.8.3+cu12torch2.13cxx11abiTRUE", files, tag=tag, hashed=False
    )
    result = lock("torch torchvision flash-attn requests", gpu="H100", driver="570")
    assert pins(result)["torch"] == "2.13.0+cu129"
    Path("requirements.lock").write_text(result.out)
    words = {
        "pip": "pip install --no-cache-dir --only-binary :all: --platform linux_x86_64"
        " --platform manylinux_2_28_x86_64 --platform manylinux_2_17_x86_64",
        "uv": f"uv pip install --no-cache --python {sys.executable}"
        " --python-platform x86_64-manylinux_2_28",
    }[installer].split()

    def install(folder):
        common = ["--python-version", "3.11", "--require-hashes", "-r", "requirements.lock"]
        command = [sys.executable, "-m", *words, *common, "--target", str(tmp_path / folder)]
        quiet = {"PIP_DISABLE_PIP_VERSION_CHECK": "1", "UV_DEFAULT_INDEX": index.url}
        return subprocess.run(command, env=os.environ | quiet, capture_output=True, text=True)

    done = install("first")
    assert done.returncode == 0, done.stderr
    installed = {path.name.lower() for path in (tmp_path / "first").glob("*.dist-info")}
    assert {"torch-2.13.0+cu129.dist-info", "requests-2.32.5.dist-info"} < installed
    world.add_torch("2.13.0", "cu129", symbols="old")
    tampered = install("second")
    assert tampered.returncode != 0
    assert "hash" in tampered.stderr.lower()


def test_a_lock_keeps_its_variant_and_passes_its_check(world, cli):
    Path("requirements.txt").write_text("torch<2.14\ntorchvision\n")
    target = ("--gpu", "GTX 1080 Ti", "--driver", "580", *HOST)
    assert cli("lock", *target).code == 0
    first = Path("requirements.lock").read_text()
    Path("requirements.txt").write_text("torch\ntorchvision\n")
    assert cli("lock", *target).code == 0
    assert without_fingerprint(Path("requirements.lock").read_text()) == without_fingerprint(first)
    assert cli("check", "requirements.lock", *target).code == 0
    assert (
        cli("check", "requirements.lock", "--gpu", "RTX 5090", "--driver", "580", *HOST).code == 1
    )


def test_inspect_finds_a_labelled_release(world, cli):
    result = cli("inspect", "torch==2.14.1+cu126", *HOST)
    assert (result.code, "declared" in result.out) == (0, True)
