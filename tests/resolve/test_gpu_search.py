"""The verdict inside the search, on a loopback index of small real binaries."""

import pytest

from tests.support import HOST, assert_snapshot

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


@pytest.mark.parametrize(
    ("name", "requirements", "gpu", "driver", "flags"),
    [
        ("driver-too-old", "torch==2.16.0", "H100", "550", ()),
        ("fleet-too-wide", "torch", "GTX 1080 Ti", "580", ("--gpu", "RTX 5090")),
        ("another-cuda", "torch==2.16.0 xformers==0.0.35", "H100", "580", ()),
        ("placeholder", "xformers==0.0.36", "H100", "580", ()),
        ("no-kernels-at-all", "xformers", "V100", "535", ()),
        ("no-such-project", "torch toch", "H100", "580", ()),
        ("no-such-release", "torch==2.9", "H100", "580", ()),
        ("old-glibc", "xformers==0.0.35", "A100", "550", ("--glibc", "2.17")),
        ("other-python", "torch", "A100", "550", ("--python-version", "3.13")),
    ],
)
def test_refusals(family, lock, name, requirements, gpu, driver, flags):
    family.add_file("xformers", "xformers-0.0.35.tar.gz", b"never read")
    result = lock(requirements, *flags, gpu=gpu, driver=driver)
    assert (result.code, result.out) == (1, "")
    assert_snapshot(name, result.err)


def test_several_gpus_mean_all_of_them(family, lock):
    assert lock("torch", "--gpu", "V100", gpu="H100").pins["torch"] == "2.10.0"


def test_an_uncurated_extension_is_fitted_by_its_symbols(family, lock):
    family.add("fused", "1", {"fused/_C.so": "extension_retired.so"})
    assert lock("fused").pins["torch"] == "2.7.0"
    assert_snapshot("missing-symbol", lock("fused torch==2.10.0").err)


def test_an_unknown_package_for_one_gpu(index, lock):
    index.add("homemade", "1", {"homemade/k.so": "sm80.so"})
    assert "# gpu: sm_80 and no PTX; CUDA 12.9; measured" in lock("homemade", gpu="A100").out
    assert lock("homemade", gpu="H100").code == 1
    assert index.downloads() == ["homemade-1-cp311-cp311-manylinux_2_28_x86_64.whl"]


def test_ptx_that_is_too_new_names_the_driver(index, lock):
    index.add("homemade", "1", {"homemade/k.so": "sm80_ptx.so"})
    assert_snapshot("ptx-too-new", lock("homemade", gpu="H100", driver="570").err)


def test_backtracking_does_not_escape_to_a_cpu_build_or_source(index, lock):
    index.add("homemade", "3", {"homemade/k.so": "sm80.so"})
    index.add("homemade", "2", {"homemade/k.so": "plain.so"})
    index.add_file("homemade", "homemade-1.tar.gz", b"never read")
    assert_snapshot("no-escape", lock("homemade", gpu="H100").err)


def test_ancient_releases_are_taken_only_when_asked_for(index, lock):
    index.add("numpy", "1.26.4")
    index.add_torch("1.4.0", 12, kernels="torch_cu12_pascal.so")
    index.add_torch("2.10.0", 12)
    assert lock("torch", gpu="P100").code == 1
    assert lock("torch<1.5", gpu="P100").pins["torch"] == "1.4.0"


def test_cheap_evidence_saves_the_download(family, lock):
    family.add("big", "2", {"big/k.so": "sm80.so"}, requires=["big-libs-cu13"])
    family.add("big-libs-cu13", "1", {"libs/k.so": "sm80.so"})
    family.add("big", "1", {"big/k.so": "sm80.so"})
    assert lock("big", driver="550").pins == {"big": "1"}
    assert [name.split("-cp")[0] for name in family.downloads()] == ["big-1"]


def test_the_download_budget_stops_the_run(family, lock):
    result = lock("torch", "--max-download", "1KB")
    assert (result.code, result.out) == (3, "")
    assert "raise the budget with --max-download" in result.err


@pytest.mark.parametrize("pep658", [True, False])
@pytest.mark.parametrize("padding", [0, 1 << 20])
def test_a_wheel_tagged_as_pure_is_read_if_it_holds_libraries(index, lock, padding, pep658):
    index.pep658 = pep658
    files = {"sly/k.so": "sm80.so", "sly/data": bytes(padding)}
    index.add("sly", "1", files, tag="py3-none-any", stored=True)
    assert lock("sly", gpu="H100").code == 1


def test_a_waiver_is_recorded(index, lock):
    index.add("homemade", "1", {"homemade/k.so": "sm80.so"})
    result = lock("homemade", "--cpu-ok", "homemade", gpu="H100")
    assert "# note: waived by --cpu-ok: homemade 1 has no kernels for H100 (sm_90)" in result.out


def test_an_optional_dependency_is_reported_unless_it_is_relied_on(family, lock):
    family.add("nvidia-cusparselt-cu12", "1", {"nvidia/cusparselt/k.so": "sm80.so"})
    family.add("app", "1", requires=["nvidia-cusparselt-cu12"])
    result = lock("app", gpu="V100")
    assert (result.code, "2:4 sparse matrices: nvidia-cusparselt-cu12 1" in result.err) == (0, True)
    assert lock("nvidia-cusparselt-cu12", gpu="V100").code == 1


def test_a_linked_library_is_added_where_the_package_can_find_it(family, lock):
    family.add("finder", "1", {"finder/lib/k.so": "finds_cudart.so"})
    assert lock("finder").pins == {"finder": "1", "nvidia-cuda-runtime-cu12": "12.0"}


def test_a_linked_library_that_it_cannot_find_gets_a_loader_or_is_the_systems(family, lock):
    family.add("linker", "1", {"linker/k.so": "links_cudart.so"})
    assert_snapshot("with-a-loader", lock("linker").err)
    result = lock("linker", "--system-cuda", "12")
    assert result.pins == {"linker": "1"}
    assert "relies on the system's CUDA 12: libcudart.so.12" in result.out


def test_the_alternative_for_the_locked_torch_is_the_one_judged(family, lock):
    files = {
        "bitsandbytes/libbitsandbytes_cuda129.so": "extension_cu12.so",
        "bitsandbytes/libbitsandbytes_cuda130.so": "sm80.so",
    }
    family.add("bitsandbytes", "0.49.0", files, requires=["torch"])
    assert lock("torch bitsandbytes", gpu="H100").pins["torch"] == "2.10.0"


def test_packages_that_write_the_same_files_are_resolved_apart(index, lock):
    for name in ("one", "two"):
        index.add(name, "1", {"shared/k.so": "sm80.so"})
    index.add("app", "2", requires=["two"])
    index.add("app", "1", requires=["one"])
    assert lock("one app").pins == {"app": "1", "one": "1"}


def test_two_builds_of_which_neither_stands_in_are_refused_with_the_flag(index, lock):
    index.add("onnxruntime-openvino", "1.0", {"onnxruntime/cpu.so": "plain.so"})
    index.add("onnxruntime-gpu", "1.0", {"onnxruntime/gpu.so": "sm80.so"})
    index.add("speech", "1", requires=["onnxruntime-openvino"])
    assert_snapshot("twins", lock("speech onnxruntime-gpu").err)
    result = lock("speech onnxruntime-gpu", "--without", "onnxruntime-openvino")
    assert result.pins == {"onnxruntime-gpu": "1.0", "speech": "1"}
    assert "--no-deps" in result.out


@pytest.mark.parametrize(("driver", "backend"), [("580", "backend-cu13"), ("550", "backend-cu12")])
def test_a_bare_framework_gets_the_gpu_build_that_fits(index, lock, driver, backend):
    requires = [f'backend-cu{major}; extra == "cuda{major}"' for major in (12, 13)]
    index.add("jax", "0.8.0", requires=requires)
    for major in (12, 13):
        index.add(f"backend-cu{major}", "1", {f"backend{major}/k.so": "sm80.so"})
    result = lock("jax", driver=driver)
    assert result.pins == {"jax": "0.8.0", backend: "1"}
    assert "jax is locked as its GPU build" in result.err
    assert lock("jax", "--cpu-ok", "jax").pins == {"jax": "0.8.0"}


def test_a_release_without_the_gpu_extra_is_no_way_out(index, lock):
    index.add("jax", "0.8.0", requires=['backend; extra == "cuda12"'])
    index.add("jax", "0.6.0")
    index.add("backend", "1", {"backend/k.so": "sm80.so"})
    assert lock("jax[cuda12]", gpu="H100").code == 1


def test_a_wheel_too_small_for_its_kernels_is_refused_unread(index, lock):
    index.add("torch", "2.7.0", {"torch/c.pyd": b"cpu"}, tag="cp311-cp311-win_amd64")
    result = lock("torch", "--platform", "windows-x86_64")
    assert (result.code, "torch 2.7.0 is a CPU build" in result.err) == (1, True)
    assert "too small to hold its CUDA kernels" in result.err


def test_a_refusal_leads_with_the_newest_release_and_not_an_unread_one(family, lock):
    family.add("server", "3+cu130", {"server/k.so": "sm80.so"})
    for version in "12":
        family.add("server", version, {"server/k.so": "sm80.so"}, requires=["torch==2.16.0"])
    assert_snapshot("unread-releases", lock("server", driver="550").err)


def test_of_several_machines_the_one_that_holds_a_package_back_is_named(index, cli):
    index.add_torch("2.10.0", 12)
    index.add_torch("2.11.0", 13)
    index.add_torch("2.12.0", 12, kernels="sm80.so")
    machines = ("--gpu", "L4@550", "--gpu", "H100@580")
    held = cli("lock", "torch", "-o", "-", *machines, *HOST).err.partition("Held back")[2]
    assert "torch 2.11.0" in held and "L4 (sm_89) is on driver 550" in held
