import json
from pathlib import Path

import pytest

from cudaresolve.binaries import conda, stream
from cudaresolve.binaries.archive import LocalArchive
from cudaresolve.errors import ArchiveError
from tests.conda.channel import make_package, tar
from tests.support import sha256

FILES = {"lib/liba.so": "sm80_ptx.so", "share/readme": b"text" * 999, "lib/libb.so": "windows.dll"}
both_kinds = pytest.mark.parametrize("extension", [".conda", ".tar.bz2"])


def measure(name, data):
    Path(name).write_bytes(data)
    return conda.measure(LocalArchive(Path(name)), name)


@both_kinds
def test_reads_hash_index_and_kernels(extension):
    name, data, index = make_package("demo", "1.0", files=FILES, extension=extension)
    result = measure(name, data)
    assert (result.sha256, result.size) == (sha256(data), len(data))
    assert json.loads(result.metadata) == index
    held = {b.path: sorted(map(str, b.kernels[0].entries)) for b in result.contents.binaries}
    assert held == {
        "lib/liba.so": ["compute_80", "sm_80"],
        "lib/libb.so": ["compute_80", "sm_75", "sm_80"],
    }


@both_kinds
def test_a_second_pass_finds_the_same(extension, monkeypatch):
    files = {"a.txt": b"x" * 700, "lib/libtorch_cuda.so": "torch_cu12.so"}
    name, data, _ = make_package("demo", "1.0", files=files, extension=extension)
    expected = measure(name, data).contents.binaries
    watch = stream.Windows.watch

    def forgetful(self, chunks):
        yield from watch(self, chunks)
        self._kept.clear()

    monkeypatch.setattr(stream.Windows, "watch", forgetful)
    assert measure(name, data).contents.binaries == expected


@both_kinds
@pytest.mark.parametrize("damage", ["cut", "flipped", "empty"])
def test_damage_is_an_error(extension, damage):
    name, data, _ = make_package("demo", "1.0", files=FILES, extension=extension)
    half = len(data) // 2
    broken = {"cut": data[:half], "flipped": data[:half] + b"\xff\0" * 4 + data[half + 8 :]}
    with pytest.raises(ArchiveError):
        measure(name, broken.get(damage, b""))


def test_a_plain_tarball_is_not_a_package():
    with pytest.raises(ArchiveError, match="not a conda package"):
        measure("x.tar.bz2", tar({"a": b"a"}, "w:bz2"))


def test_inspect_a_file(cli):
    name, data, _ = make_package("demo", "1.0", "cuda120_0", {"lib/liba.so": "sm80.so"})
    Path(name).write_bytes(data)
    report = json.loads(cli("inspect", name, "--json").out)
    assert {row["arch"] for row in report["runs_on"] if row["driver"]} == {80, 86, 89}


def test_inspect_follows_a_spec_to_its_kernels(cli, forge):
    result = cli("inspect", "conda-forge::pytorch", "--platform", "linux-x86_64")
    assert "pytorch 2.10.0 (cuda130_h0) keeps its kernels in libtorch" in result.err
    assert "lib/libtorch_cuda.so (CUDA 13.0, required)" in result.out
