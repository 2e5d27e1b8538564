"""Building, using and updating a database, from a loopback index."""

import json
import shutil
from pathlib import Path

import pytest

from cudaresolve import data
from cudaresolve.catalog.database import Database
from tests.support import HOST

FUTURE = "2040-01-01T00:00:00Z"
OTHER_PYTHON = "cp312-cp312-manylinux_2_28_x86_64"


def text_of(folder):
    return {path.name: path.read_text() for path in Path(folder).iterdir()}


@pytest.fixture
def published(index):
    for version in "123":
        for tag in (None, OTHER_PYTHON):
            files = {"fused/_C.so": "extension_cu12.so"}
            index.add("fused", version, files, tag=tag, uploaded=FUTURE)
    index.add_torch("2.10.0", 12)
    return index


@pytest.fixture
def built(published, cli):
    assert cli("db", "build", "fused", "torch", "--into", "db").code == 0
    return published


def test_a_build_is_incremental(built, cli):
    before, downloads = text_of("db"), built.downloads()
    assert len(downloads) == 5  # One wheel for each release, and the library that torch requires.
    assert cli("db", "build", "fused", "torch", "--into", "db").code == 0
    assert (text_of("db"), built.downloads()) == (before, downloads)
    assert "127.0.0.1" not in "".join(before.values())


def test_shards_add_up_to_the_same_bytes(built, cli):
    for shard in "12":
        cli("db", "build", "fused", "torch", "--into", f"part{shard}", "--shard", f"{shard}/2")
    assert cli("db", "build", "--into", "all", "--merge", "part2", "--merge", "part1").code == 0
    assert text_of("all") == text_of("db")


def test_a_damaged_wheel_is_named_and_the_rest_are_kept(published, cli):
    name = published.projects["fused"][0]["filename"]
    published.projects["fused"][0]["hashes"]["sha256"] = "0" * 64
    result = cli("db", "build", "fused", "--into", "db")
    assert (result.code, name in result.err) == (3, True)
    assert len(Database(Path("db")).hashes("fused")) == 2


@pytest.mark.parametrize("form", ["folder", "url"])
def test_an_installed_database_spares_the_downloads(built, cli, lock, form):
    built.files["/db.zip"] = Path(shutil.make_archive("db", "zip", ".", "db")).read_bytes()
    location = "db" if form == "folder" else f"{built.origin}/db.zip"
    assert cli("db", "update", "--from", location).code == 0
    built.requests.clear()
    assert lock("fused").pins.keys() == {"fused", "torch", "nvidia-cuda-runtime-cu12"}
    assert built.downloads() == []
    assert json.loads(cli("db", "info", "--json").out)["projects"]["fused"] == 3


def test_a_sibling_is_evidence_except_under_strict(built, cli):
    cli("db", "update", "--from", "db")
    command = ("inspect", "fused==3", *HOST, "--python-version", "3.12", "--json")
    assert json.loads(cli(*command).out)["evidence"] == "sibling"
    assert json.loads(cli(*command, "--strict").out)["evidence"] == "measured"


def test_a_wheel_of_another_size_is_no_sibling(built, cli, lock):
    cli("db", "update", "--from", "db")
    built.add("fused", "3", {"fused/_C.so": "plain.so"}, tag="cp313-cp313-manylinux_2_28_x86_64")
    found = json.loads(cli("inspect", "fused==3", *HOST, "--python-version", "3.13", "--json").out)
    assert (found["evidence"], found["binaries"]) == ("measured", [])


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("FORMAT", "1\n", "is of format 1"),
        ("fused.files", '{"sha256":"', "damaged, at fused"),
        ("symbols.txt", "", "damaged, at fused"),
        ("torch.exports", "", "damaged, at torch"),
    ],
)
def test_a_bad_database_is_not_installed(built, cli, name, text, words):
    Path("db", name).write_text(text)
    result = cli("db", "update", "--from", "db")
    assert (result.code, words in result.err) == (2, True)
    assert json.loads(cli("db", "info", "--json").out)["folder"] == str(data.ROOT / "measured")


def test_an_older_database_is_not_installed(built, cli):
    Path("db/NEWEST").write_text("2020-01-01T00:00:00Z\n")
    assert "already as new" in cli("db", "update", "--from", "db").err
