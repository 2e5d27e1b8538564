"""The declared rows, held against the wheels that the shipped database has measured."""

import pytest
from packaging.utils import parse_wheel_filename
from packaging.version import Version

from cudaresolve import data
from cudaresolve.binaries.facts import checksum
from cudaresolve.binaries.linkage import TORCH_LIBRARY
from cudaresolve.catalog import declared
from cudaresolve.catalog.database import Database
from cudaresolve.compat.kernels import general_modules
from cudaresolve.compat.labels import Tag, read_tag, variant_name
from cudaresolve.compat.package import Package, main_binary
from cudaresolve.compat.torch import torch_misfit
from cudaresolve.target.cuda import Driver
from cudaresolve.target.host import Host, platform_of
from cudaresolve.target.model import Target

DATABASE = Database(data.ROOT / "measured")
ROWS = declared.table()["builds"]
CXX11_ERROR = (
    "_ZN3c105ErrorC2ENS_14SourceLocationENSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
)


def measured(project):
    for record in DATABASE.records(project):
        version, platform = (
            parse_wheel_filename(record.filename)[1],
            platform_of(record.filename[:-4]),
        )
        yield Package(project, version, platform, record.contents)


# The declared builds start at 1.12.
TWINS = [t for t in measured("torch") if t.toolkit and t.version.release >= (1, 12)]


@pytest.mark.parametrize("torch", TWINS, ids=lambda torch: f"{torch.version}-{torch.platform}")
def test_a_row_agrees_with_its_measured_twin(torch):
    row = declared.row_for(torch.version, variant_name(torch.toolkit), torch.platform)
    assert row["pypi"]
    main = main_binary(b for b in torch.required if TORCH_LIBRARY.match(b.name))
    codes = general_modules(torch, main)[0].entries
    assert {code.arch for code in codes if not code.isa} == set(map(int, row["sass"].split()))
    assert {code.arch for code in codes if code.isa} == set(map(int, row.get("ptx", "").split()))
    plan = declared.layout(torch.version, torch.toolkit, torch.platform)
    assert plan.cxx11_abi == (checksum(CXX11_ERROR) in torch.contents.exports.checksums)
    assert set(plan.torch) <= torch.contents.provides


def test_every_row_has_a_source_that_counts():
    for row in ROWS:
        assert row["sass"]
        assert row["source"]
        assert "UNCONFIRMED" not in row["source"]
        assert "fork" not in row["source"]
    assert len({(row["torch"], row["variant"], row["platform"]) for row in ROWS}) == len(ROWS)


@pytest.mark.parametrize("project", ["torchvision", "torchaudio", "xformers", "vllm"])
def test_a_declared_torch_takes_the_extensions_that_its_twin_takes(project):
    extensions = [package for package in measured(project) if package.toolkit]
    for torch in TWINS:
        target = Target((), Driver.none(), Host((3, 11), torch.platform))
        made_up = declared.contents(
            DATABASE, torch.version, variant_name(torch.toolkit), torch.platform
        )
        stand_in = Package("torch", torch.version, torch.platform, made_up)
        for extension in (e for e in extensions if e.platform == torch.platform):
            real, guess = (torch_misfit(extension, t, target) for t in (torch, stand_in))
            assert bool(real) == bool(guess), (str(extension), str(torch), real, guess)


def test_symbols_are_borrowed_only_within_one_abi():
    def exports(variant):
        return declared.contents(DATABASE, Version("2.6.0"), variant, "linux-x86_64").exports

    assert exports("cu118")
    assert not exports("cu126")


@pytest.mark.parametrize(
    ("local", "tag"),
    [
        ("cu12torch2.8cxx11abitrue", Tag((12,), False, (2, 8), True)),
        ("cu118torch2.1cxx11abifalse", Tag((11, 8), False, (2, 1), False)),
        ("pt212cu130", Tag((13, 0), True, (2, 12))),
        ("pt113cu117", Tag((11, 7), True, (1, 13))),
        ("cu.12.8.torch.2.11", Tag((12, 8), True, (2, 11))),
        ("cu92", Tag((9, 2))),
        ("cu121.with.pypi.cudnn", Tag((12, 1))),
        ("rocm6.4", Tag()),
    ],
)
def test_labels(local, tag):
    assert read_tag(local) == tag
