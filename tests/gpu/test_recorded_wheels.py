"""The rules for kernels, and the shipped measurements, against what a real H100 loaded."""

import pytest

from cudaresolve import data
from cudaresolve.catalog.database import Database
from cudaresolve.compat.kernels import targets
from tests.gpu.recorded import ALL_LOADED, ARCH, CUDA, LOADED

DATABASE = Database(data.ROOT / "measured")


def counts(project, version):
    records = DATABASE.records(project, version)
    record = next(record for record in records if "x86_64" in record.filename)
    loads = total = 0
    for binary in record.contents.binaries:
        for group in binary.kernels:
            total += group.count
            if any(targets(code, ARCH, binary.toolkit, CUDA) for code in group.entries):
                loads += group.count
    return loads, total


@pytest.mark.parametrize("release", LOADED, ids="-".join)
def test_as_many_modules_suit_it_as_it_loaded(release):
    assert counts(*release) == LOADED[release]


@pytest.mark.parametrize("release", ALL_LOADED, ids="-".join)
def test_every_module_suits_it_where_it_loaded_all(release):
    loads, total = counts(*release)
    assert loads == total > 0
