"""Prebuilt extensions, matched to the locked torch, and the user's own sources."""

import io
import tarfile
from pathlib import Path

import pytest

from tests.vendors.hosts import pins

LINUX = "cp311-cp311-linux_x86_64"


def sdist(index, name, version, files):
    stem, buffer = f"{name.replace('-', '_')}-{version}", io.BytesIO()
    info = f"Metadata-Version: 2.2\nName: {name}\nVersion: {version}\n"
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for path, text in {"PKG-INFO": info, **files}.items():
            member = tarfile.TarInfo(f"{stem}/{path}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    index.add_file(name, f"{stem}.tar.gz", buffer.getvalue())


def prebuilt(hosts, folder, name, version, cuda=12, **wheel):
    files = {f"{name.replace('-', '_')}/_C.so": f"extension_cu{cuda}.so"}
    wheel = {"hashed": False, "tag": LINUX, "requires": ["torch"], **wheel}
    return hosts.add(folder, name, version, files, **wheel)


@pytest.fixture
def flash(world, index):
    sdist(index, "flash-attn", "2.8.3", {"setup.py": "", "csrc/flash.cu": ""})
    for torch in ("2.7", "2.8", "2.9", "2.10"):
        for abi in ("TRUE", "FALSE"):
            prebuilt(world, "flash-attn", "flash-attn", f"2.8.3+cu12torch{torch}cxx11abi{abi}")
    other_python = "cp312-cp312-linux_x86_64"
    prebuilt(world, "flash-attn", "flash-attn", "2.8.3+cu13torch2.14cxx11abiTRUE", tag=other_python)
    return world


def test_torch_is_the_newest_that_has_a_prebuilt_wheel(flash, lock):
    locked = pins(lock("torch flash-attn"))
    assert (locked["torch"], locked["flash-attn"]) == (
        "2.10.0",
        "2.8.3+cu12torch2.10cxx11abitrue".replace("abitrue", "abiTRUE"),
    )
    assert len({path for path in flash.paths("/flash-attn/") if ".whl" in path}) == 1


def test_a_gpu_that_is_too_old_is_refused_with_no_download(flash, lock):
    result = lock("torch flash-attn", gpu="T4")
    assert result.code == 1
    assert "needs sm_80 or newer" in result.err
    assert not [path for path in flash.paths() if ".whl" in path and "flash" in path]


def test_another_variant_of_torch_is_taken_for_a_newer_extension(flash, lock):
    prebuilt(flash, "flash-attn", "flash-attn", "2.8.4+cu13torch2.10cxx11abiTRUE", 13)
    locked = pins(lock("torch flash-attn"))
    assert (locked["torch"], locked["flash-attn"][:5]) == ("2.10.0+cu130", "2.8.4")


def test_the_old_abi_goes_with_an_old_torch(flash, index, lock):
    index.add_torch("2.5.1", 12)
    for abi in ("TRUE", "FALSE"):
        prebuilt(flash, "flash-attn", "flash-attn", f"2.6.3+cu123torch2.5cxx11abi{abi}")
    assert pins(lock("torch==2.5.1 flash-attn"))["flash-attn"].endswith("FALSE")


def test_a_pinned_torch_with_no_wheel_is_refused_in_those_words(flash, lock):
    result = lock("torch==2.16.0 flash-attn")
    assert result.code == 1
    assert "is built for torch 2.10, not for torch 2.16.0" in result.err
    assert "hint: torch 2.10.0 is the nearest release that runs here" in result.err


def test_a_wheel_is_found_on_a_later_page_of_releases(flash, lock):
    for number in range(35):
        flash.add("flash-attn", "flash-attn-4", f"4.0.0b{number}")
    assert pins(lock("torch flash-attn"))["torch"] == "2.10.0"


def test_allow_build_still_admits_the_source(flash, lock):
    result = lock("torch flash-attn", "--allow-build", "flash-attn")
    assert pins(result)["torch"] == "2.16.0"
    assert "flash-attn==2.8.3" in result.out


def test_mamba_and_its_convolution_match_one_torch(world, lock):
    for torch in ("2.7", "2.10"):
        label = f"cu12torch{torch}cxx11abiTRUE"
        prebuilt(world, "mamba-ssm", "mamba-ssm", f"2.3.2+{label}", requires=["causal-conv1d"])
    prebuilt(world, "causal-conv1d", "causal-conv1d", "1.6.1+cu12torch2.7cxx11abiTRUE")
    locked = pins(lock("mamba-ssm"))
    assert (locked["torch"], locked["mamba-ssm"]) == ("2.7.1", "2.3.2+cu12torch2.7cxx11abiTRUE")


def test_pyg_names_no_torch_and_still_gets_its_own(world, lock):
    for variant in ("cu126", "cu130"):
        page = f"pyg/torch-2.13.0%2B{variant}"
        prebuilt(world, page, "pyg-lib", f"0.6.0+pt213{variant}", int(variant[2:4]), requires=[])
    locked = pins(lock("pyg-lib", driver="570"))
    assert (locked["torch"], locked["pyg-lib"]) == ("2.13.0+cu126", "0.6.0+pt213cu126")


def test_vllm_has_an_index_for_each_version(world, index, lock):
    requires = ["torch==2.13.0"]
    index.add("vllm", "0.30.0", {"vllm/_C.so": "extension_cu13.so"}, requires=requires)
    index.add("triton", "3.7.0")
    prebuilt(world, "vllm/0.30.0/cu129", "vllm", "0.30.0+cu129", requires=requires)
    locked = pins(lock("vllm", driver="575"))
    assert (locked["torch"], locked["vllm"]) == ("2.13.0+cu129", "0.30.0+cu129")


def test_flashinfers_cache_follows_torchs_cuda(world, lock):
    for variant in ("cu129", "cu130"):
        folder, version = f"flashinfer/{variant}", f"0.6.0+{variant}"
        world.add(folder, "flashinfer-jit-cache", version, {"cache/a.so": "sm80.so"})
    assert pins(lock("torch==2.10.0 flashinfer-jit-cache"))["flashinfer-jit-cache"] == "0.6.0+cu129"


def test_astral_answers_in_json_and_a_mislabelled_wheel_is_passed_over(flash, lock):
    good = "2.8.3+cu.12.6.torch.2.13"
    prebuilt(flash, "astral/cu126", "flash-attn", good, hashed=True)
    bad = prebuilt(flash, "astral/cu126", "flash-attn", "2.8.3+cu.12.6.torch.2.14")
    flash.files[bad.path] = flash.files[flash.wheels[-2].path]
    assert pins(lock("torch flash-attn"))["flash-attn"] != good
    asked = lock("torch flash-attn", "--third-party", "astral")
    assert (pins(asked)["torch"], pins(asked)["flash-attn"]) == ("2.13.0+cu126", good)
    assert "is a third party's rebuild, from the astral index" in asked.err


@pytest.fixture
def stub(index, hosts):
    project = '[build-system]\nrequires = ["wheel-stub"]\nbuild-backend = "wheel_stub.buildapi"\n'
    sdist(index, "tensorrt-cu12-libs", "10.9.0", {"pyproject.toml": project})
    return hosts.add("nvidia", "tensorrt-cu12-libs", "10.9.0", {"tensorrt_libs/a.so": "sm80.so"})


def test_a_stub_resolves_to_the_real_wheel(stub, lock):
    result = lock("tensorrt-cu12-libs")
    assert stub.path in result.out
    assert stub.sha256 in result.out


def test_a_stub_is_never_locked(stub, lock):
    result = lock("tensorrt-cu12-libs", "--no-vendor-indexes")
    assert result.code == 1
    assert "is a stub that downloads its real wheel" in result.err


def test_real_source_under_a_listed_name_asks_no_vendor(index, hosts, lock):
    sdist(index, "nvidia-ml-py3", "7.352.0", {"setup.py": ""})
    assert pins(lock("nvidia-ml-py3")) == {"nvidia-ml-py3": "7.352.0"}
    assert not hosts.requests


def declare(**fields):
    lines = [f"{key} = {value!r}" for key, value in fields.items()]
    Path("pyproject.toml").write_text("\n".join(["[[tool.cudaresolve.sources]]", *lines]))


def test_a_users_source_supplies_its_projects_and_no_others(index, hosts, lock):
    declare(name="acme", url="http://127.0.0.1:1/simple", projects=["Acme_*"])
    index.add("acme-kernels", "1.0")
    index.add("requests", "2.32.5")
    hosts.add("acme", "acme-kernels", "2.0", {"acme/_C.so": "sm80.so"}, requires=["requests"])
    hosts.add("acme", "requests", "99.0")
    assert pins(lock("acme-kernels")) == {"acme-kernels": "2.0", "requests": "2.32.5"}
    assert pins(lock("acme-kernels", "--no-vendor-indexes"))["acme-kernels"] == "2.0"


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"name": "all"}, "needs a name"),
        ({"url": "wheels"}, "needs a url"),
        ({"projects": []}, "must list the projects"),
        ({"kind": "conda"}, "has kind 'conda'"),
        ({"priority": 1}, "unknown key 'priority'"),
    ],
)
def test_a_bad_source_is_named(lock, fields, message):
    declare(**{"name": "acme", "url": "http://127.0.0.1:1", "projects": ["a"], **fields})
    result = lock("a")
    assert result.code == 2
    assert message in result.err
