"""The curated rules, held against their schema and against the shipped measurements."""

import re
from dataclasses import fields

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from cudaresolve import data, make_target
from cudaresolve.catalog.database import Database
from cudaresolve.catalog.updating import validated
from cudaresolve.compat import links, rules
from cudaresolve.compat.package import Package
from cudaresolve.compat.system import system_needs
from cudaresolve.compat.torch import torch_misfit
from cudaresolve.compat.verdict import judge
from cudaresolve.index.files import File
from cudaresolve.names import normalize
from cudaresolve.target import cuda, gpus
from cudaresolve.target.host import PLATFORMS, platform_of

DATABASE = Database(data.ROOT / "measured")


def packages(project, platform="linux-x86_64"):
    return {
        Version(record.metadata.version): (
            Package(project, Version(record.metadata.version), platform, record.contents),
            record,
        )
        for record in DATABASE.records(project)
        if platform_of(File(record.filename, "").tag) in (platform, "any")
    }


def target(gpu, driver, platform="linux-x86_64"):
    return make_target(gpu, driver, python_version="3.11", platform=platform, glibc="2.35")


@pytest.mark.parametrize("row", data.table("packages")["rule"], ids=lambda row: row["projects"][0])
def test_each_rule_is_sourced_and_well_formed(row):
    scope = {"projects", "versions", "platforms", "source"}
    assert len(row["source"]) > 10
    known = {"requires", "limits", "why", "unread", "same_version"}
    known |= {field.name for field in (*fields(rules.Rules), *fields(rules.Quirks))}
    assert scope < row.keys() | scope <= scope | known
    assert all(name == normalize(name) for name in [*row["projects"], *row.get("relies_on", ())])
    assert set(row.get("platforms", ())) <= set(PLATFORMS)
    assert set(row.get("loads", ())) <= {library.name for library in links.libraries()}
    assert row.get("must_hold", "") in ("", "kernels")
    named = [*row.get("faults", ()), *row.get("ptx_only", ())]
    assert {int(key.removeprefix("sm_")) for key in named} <= cuda.architectures().keys()
    assert re.compile(row.get("alternatives", "()()")).groups == 2
    SpecifierSet(row.get("versions", ""))
    assert all(Requirement(text).name for text in row.get("gpu_builds", ()))


def test_each_rule_about_neighbours_is_sourced_and_well_formed():
    table = data.table("neighbours")
    keys = {"projects", "versions", "limits", "requires", "beside", "published_before", "imports"}
    keys |= {"code", "tried", "with", "without", "python"}
    for row in [*table["rule"], *table["build"]]:
        assert row.keys() - keys == {"why", "source"}
        assert all(name == normalize(name) for name in row.get("projects", ()))
        SpecifierSet(row.get("versions", ""))
        bounds = [*row.get("limits", ()), *row.get("requires", ())]
        assert bounds and all(Requirement(text.format(version=1)).name for text in bounds)


def test_every_other_table_names_its_source():
    tables = data.table("cuda")
    groups = [*data.table("gpus")["names"], *data.table("gpus")["instances"]]
    groups += [*tables["compression"].values(), data.table("libraries")]
    groups += [table for name, table in tables.items() if name != "compression"]
    assert all(group["source"] for group in groups)


def test_every_gpu_has_a_known_architecture_and_parses_to_it():
    assert {gpu.arch for gpu in gpus.known_gpus()} <= cuda.architectures().keys()
    assert [gpu for gpu in gpus.known_gpus() if gpus.parse_gpu(gpu.name).arch != gpu.arch] == []
    for group in data.table("gpus")["instances"]:
        assert all(gpus.parse_gpu(name).name for name in group["gpus"].values())


def test_the_database_is_valid_small_and_free_of_urls():
    assert len(validated(DATABASE.folder).projects) >= 40
    assert sum(path.stat().st_size for path in data.ROOT.rglob("*") if path.is_file()) < 12_000_000
    assert [p.name for p in DATABASE.folder.iterdir() if "://" in p.read_text("utf-8")] == []


def test_no_project_listed_as_plain_was_measured_with_kernels():
    listed = (project for project in DATABASE.projects if project in DATABASE.plain)
    assert not [r.filename for p in listed for r in DATABASE.records(p) if r.contents.has_kernels]


def test_each_library_row_matches_the_wheel_that_it_names():
    checked = 0
    for library in (row for row in links.libraries() if row.wheel):
        for version, (package, _) in packages(library.project).items():
            if version in Requirement(library.wheel).specifier and library.name != "nvtx":
                held = [b for b in package.contents.binaries if b.name in library.files]
                assert held, f"{package} lacks {library.files}"
                checked += 1
    assert checked > 100


def test_each_library_that_a_measured_wheel_needs_has_a_debian_package():
    unknown, checked = set(), 0
    for project in DATABASE.projects:
        for package, _ in packages(project).values():
            needs = system_needs([package], [], target("A100", "580"))
            unknown |= {(project, need.name) for need in needs if not need.debian}
            checked += len(needs)
    assert (unknown, checked > 50) == (set(), True)


def test_every_extension_fits_the_torch_that_it_pins():
    """Apart from one release, which its publisher built for another CUDA than its torch."""
    torches, misfits, checked = packages("torch"), [], 0
    for project in sorted(DATABASE.projects):
        for package, record in packages(project).values():
            pins = (re.fullmatch(r"torch ?\(?==([\d.]+)\)?", r) for r in record.metadata.requires)
            for version in {Version(pin[1]) for pin in pins if pin} & torches.keys():
                checked += 1
                if torch_misfit(package, torches[version][0], target("A100", "620")):
                    misfits.append(str(package))
    assert (misfits, checked > 100) == (["xformers 0.0.33"], True)


def test_a_declared_ptx_floor_is_never_stricter_than_the_bytes():
    declared = [p for p, _ in packages("vllm").values() if p.rules.quirks.ptx_only]
    assert declared
    for package in declared:
        unread = Package(package.name, package.version, package.platform)
        for driver in ("550", "570", "575"):
            machine = target("H100", driver)
            assert judge(package, machine).problems or not judge(unread, machine).problems


@pytest.mark.parametrize(
    ("release", "gpu", "driver", "runs"),
    [
        ("torch 1.13.1", "V100", "470", True),
        ("torch 2.7.1", "GTX 1080", "525", True),
        ("torch 2.8.0", "GTX 1080", "580", False),
        ("torch 2.11.0", "T4", "580", True),
        ("torch 2.16.0", "RTX 5090", "580", True),
        ("nvidia-cublas 13.1.0.3", "T4", "580", True),
        ("nvidia-cufft-cu11 10.9.0.58", "P100", "470", True),
        ("nvidia-cudnn-cu12 9.10.2.21", "GTX 1080", "525", True),
        ("nvidia-cudnn-cu12 9.11.0.98", "T4", "525", True),
        ("nvidia-cudnn-cu12 9.29.0.40", "V100", "580", False),
        ("vllm 0.8.5.post1", "H100", "535", True),
        ("vllm 0.18.0", "H200", "570", False),
        ("vllm 0.18.0", "H200", "575", True),
        ("onnxruntime-gpu 1.23.0", "RTX 5090", "580", False),
        ("catboost 1.2.10", "RTX 5090", "580", True),
        ("faiss-gpu-cu12 1.13.2", "H100", "570", False),
        ("faiss-gpu 1.6.3", "A100", "570", False),
        ("faiss-gpu 1.7.2", "A100", "570", False),
        ("faiss-gpu 1.7.2", "T4", "570", True),
        ("faiss-gpu 1.15.1", "H100", "570", True),
        ("xgboost 1.7.6", "H100", "570", True),
        ("open3d 0.20.0", "RTX 5090", "580", True),
    ],
)
def test_verdicts_on_real_wheels(release, gpu, driver, runs):
    name, version = release.split()
    package, _ = packages(name)[Version(version)]
    assert (not judge(package, target(gpu, driver)).problems) == runs
