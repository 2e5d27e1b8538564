"""The rules of the verdict, on facts written in the database's own notation."""

import pytest
from packaging.version import Version

from cudaresolve.binaries.facts import Binary, Contents
from cudaresolve.catalog.records import parse_modules
from cudaresolve.compat.package import Package
from cudaresolve.compat.reasons import Kind
from cudaresolve.compat.report import Status
from cudaresolve.compat.verdict import judge
from cudaresolve.target.cuda import Driver
from cudaresolve.target.gpus import Gpu
from cudaresolve.target.host import Host
from cudaresolve.target.model import Target


def library(*modules, path="x/lib.so", toolkit=(12, 8), **fields):
    spelled = (text if ":" in text else f"1: {text}" for text in modules)
    return Binary(path, tuple(map(parse_modules, spelled)), toolkit=toolkit, **fields)


def verdict(*binaries, arch, driver="620", name="x", version="1", platform="linux-x86_64"):
    target = Target((Gpu(arch),), Driver.parse(driver), Host((3, 11), platform))
    return judge(Package(name, Version(version), platform, Contents(binaries)), target)


def kinds(*binaries, **options):
    return [problem.kind for problem in verdict(*binaries, **options).problems]


@pytest.mark.parametrize(
    ("code", "runs", "fails"),
    [
        ("80", [80, 86, 89], [75, 87, 90]),
        ("86", [86, 89], [80, 90]),
        ("70", [70, 75], [72, 80]),
        ("87", [87], [86, 89]),
        ("90a", [90], [89, 100]),
        ("100", [100, 103, 107], [110, 120]),
        ("100a", [100], [103]),
        ("100f", [100, 103, 107], [120]),
        ("103f", [103, 107], [100]),
        ("120f", [120, 121], [100]),
        ("101", [101, 110], [103]),
        ("80@8.7", [80, 87, 90, 120, 130], [75]),
        ("90a@8.7", [90], [100, 120]),
        ("100f@8.8", [100, 103], [120]),
    ],
)
def test_which_gpus_run_an_entry(code, runs, fails):
    assert [arch for arch in runs + fails if not kinds(library(code), arch=arch)] == runs


def test_orin_runs_desktop_code_only_on_a_driver_for_cuda_13_2():
    assert kinds(library("80", toolkit=(13, 0)), arch=87, driver="580") == [Kind.KERNELS]
    assert kinds(library("80", toolkit=(13, 0)), arch=87, driver="595") == []
    assert kinds(library("80", toolkit=(12, 8)), arch=87, driver="595") == [Kind.KERNELS]


@pytest.mark.parametrize(
    ("toolkit", "too_old", "enough", "platform"),
    [
        ((10, 2), "418", "440.33", "linux-x86_64"),
        ((11, 8), "450.51.05", "450.80.02", "linux-x86_64"),
        ((12, 9), "520", "525", "linux-x86_64"),
        ((12, 9), "525.53", "525.60.13", "linux-x86_64"),
        ((12, 9), "527.41", "528.33", "windows-x86_64"),
        ((13, 2), "575", "580", "linux-x86_64"),
    ],
)
def test_driver_floors(toolkit, too_old, enough, platform):
    found = library("75", toolkit=toolkit)
    assert kinds(found, arch=75, driver=too_old, platform=platform) == [Kind.DRIVER]
    assert kinds(found, arch=75, driver=enough, platform=platform) == []


def test_ptx_needs_the_driver_of_its_isa():
    found = library("80 80@8.8")
    assert kinds(found, arch=90, driver="570") == [Kind.PTX]
    assert verdict(found, arch=90, driver="575").jit
    assert not verdict(found, arch=80, driver="525").problems


def test_ptx_newer_than_the_table_fails_on_every_known_driver():
    assert kinds(library("80@9.9", toolkit=None), arch=90) == [Kind.PTX]


def test_zstd_counts_only_on_the_entry_that_would_load():
    found = library("80 100z")
    assert kinds(found, arch=80, driver="535") == []
    assert kinds(library("80z"), arch=80, driver="550.40.07") == [Kind.DRIVER]
    assert kinds(library("80z"), arch=80, driver="550.54.14") == []


def test_a_library_is_judged_by_its_general_modules():
    found = library("900: 100", "50: 75 80 90 100 120", "2: 50 60")
    running = [arch for arch in (60, 75, 90, 120) if not kinds(found, arch=arch, name="xgboost")]
    assert running == [75, 90, 120]


def test_a_package_that_nobody_curated_fails_where_most_modules_leave_the_gpu_out():
    mostly_hopper = library("100: 90", "1: 70 75 80 90 100 120")
    (problem,) = verdict(mostly_hopper, arch=75).problems
    assert problem.text == "has no kernels for sm_75 in 100 of its 101 modules"
    few = verdict(library("2: 90", "10: 75 80 90"), arch=75)
    assert not few.problems and "in 2 of its 12 modules" in few.warnings[0].text


def test_a_library_with_a_set_of_modules_for_each_gpu():
    found = library("90: 80", "70: 70", "2: 90a")
    assert [arch for arch in (70, 80, 90) if not kinds(found, arch=arch)] == [70, 80]


def test_every_required_library_must_run():
    assert kinds(library("50 60 70"), library("70", path="x/main.so"), arch=61) == [Kind.KERNELS]


def test_a_fast_path_that_only_a_newer_driver_loads_fails_the_package():
    general = "20: 70 80 90 100"
    assert kinds(library(general, "80 80@8.8"), arch=90, driver="570") == [Kind.PTX]
    assert kinds(library(general, "1 stub: 52 52@8.8"), arch=90, driver="570") == []


def test_nvidia_libraries_are_taken_at_their_word_on_drivers():
    found = library("20: 70z 80z 90z", "80 80@8.8")
    assert kinds(found, arch=90, driver="525", name="nvidia-cublas-cu12") == []
    assert kinds(found, arch=60, driver="525", name="nvidia-cublas-cu12") == [Kind.KERNELS]


def test_an_optional_library_is_reported_and_not_refused():
    result = verdict(
        library("70 80", path="xformers/_C.so"),
        library("90a", path="xformers/flash_attn_3/_C.so"),
        arch=70,
        name="xformers",
        version="0.0.31",
    )
    assert result.status is Status.RUNS
    assert [feature for feature, _ in result.lost] == ["FlashAttention 3"]


def test_floors_and_faults_that_the_bytes_do_not_show():
    found = library("70 80 80@8.5")
    assert kinds(found, arch=75, name="flash-attn") == [Kind.GPU_RULE]
    assert kinds(found, arch=120, name="xformers", version="0.0.30") == [Kind.GPU_RULE]


def test_a_bundled_compiler_must_know_the_gpu():
    old = Binary("triton/bin/ptxas", toolkit=(12, 8))
    new = Binary("triton/bin/ptxas-blackwell", toolkit=(12, 9))
    assert kinds(old, arch=121, name="triton") == [Kind.COMPILER]
    assert kinds(old, new, arch=121, name="triton") == []


def test_cuda_13_does_not_run_on_volta_even_with_driver_580():
    found = library(toolkit=None, needs=("libcudart.so.13",), search=("nvidia/cu13/lib",))
    assert kinds(found, arch=70, driver="580") == [Kind.KERNELS]


def test_a_gpu_package_without_kernels_is_a_cpu_build():
    assert kinds(arch=80, name="torch", version="2.8.0") == [Kind.CPU_BUILD]
    assert kinds(arch=80, name="requests") == []


@pytest.mark.parametrize(
    ("name", "version", "status"),
    [
        ("x", "1", Status.UNCHECKED),
        ("x-cu13", "1", Status.FAILS),
        ("cupy-cuda13x", "14", Status.FAILS),
        ("torch", "2.9.0+cu130", Status.FAILS),
        ("torch", "2.9.0+cpu", Status.FAILS),
        ("torch", "2.9.0+cu126", Status.UNCHECKED),
    ],
)
def test_an_unread_file_can_fail_but_never_passes(name, version, status):
    target = Target((Gpu(80),), Driver.parse("550"), Host((3, 11), "linux-x86_64"))
    assert judge(Package(name, Version(version), "linux-x86_64"), target).status is status
