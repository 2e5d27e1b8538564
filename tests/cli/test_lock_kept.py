"""A lock is neither lost to another run nor passed for what it is no longer."""

import os
from pathlib import Path

import pytest

from cudaresolve.binaries import wheel
from cudaresolve.binaries.archive import LocalArchive
from cudaresolve.catalog.database import Database, updates_folder
from cudaresolve.catalog.records import Record
from cudaresolve.metadata import Metadata
from tests.installing import A100, TAG, add_kernels, on_linux, require
from tests.support import make_wheel

pytestmark = on_linux
LOCK = Path("requirements.lock")
POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"


@pytest.fixture
def pipe():
    """Gives a path as a shell does for <(...)."""
    ends = []

    def make(text):
        reader, writer = os.pipe()
        os.write(writer, text.encode())
        os.close(writer)
        ends.append(reader)
        return f"/dev/fd/{reader}"

    yield make
    for end in ends:
        os.close(end)


@pytest.fixture
def locked(index, cli):
    for name in ("left", "right"):
        index.add(name, "1.0")
        index.add(name, "2.0")
    require("left")
    assert cli("lock", *A100).code == 0


@pytest.fixture
def loader(index, cli):
    """The loader wheel beside a lock."""
    runtime = {"nvidia/cuda_runtime/lib/libcudart.so.12": "cudart12.so"}
    index.add("nvidia-cuda-runtime-cu12", "12.0", runtime, tag=TAG)
    index.add("engine", "1.0", {"engine/_C.so": "links_cudart.so"}, tag=TAG)
    require("engine")
    assert cli("lock", *A100).code == 0
    (path,) = Path("cudaresolve-files").iterdir()
    return path


def test_constraints_from_a_pipe_bind_beside_an_unchanged_lock(locked, cli, pipe):
    assert cli("lock", "requirements.txt", "-c", pipe("left<2\n"), *A100).code == 0
    assert "left==1.0 " in LOCK.read_text()


def test_requirements_from_a_pipe_are_locked_each_time(locked, cli, pipe):
    for _ in range(2):
        assert cli("lock", pipe("right\n"), "-o", LOCK, *A100).code == 0
        assert "right==2.0 " in LOCK.read_text()


def test_a_pipe_serves_each_named_target(locked, cli, pipe):
    tables = (
        f'[tool.cudaresolve.targets.{n}]\ngpu = "{n}"\ndriver = "580"\n' for n in ("T4", "L4")
    )
    Path("pyproject.toml").write_text("".join(tables))
    assert cli("lock", "requirements.txt", "-c", pipe("left<2\n")).code == 0
    for name in ("T4", "L4"):
        assert "left==1.0 " in Path(f"requirements.{name}.lock").read_text()


@pytest.mark.parametrize("words", [["right"], ["other.txt"], ["requirements.txt", "right"]])
def test_a_lock_from_other_inputs_is_replaced_only_where_it_is_named(locked, cli, words):
    require("right", name="other.txt")
    before = LOCK.read_text()
    result = cli("lock", *words, *A100)
    assert (result.code, LOCK.read_text()) == (2, before)
    assert "requirements.lock was made from requirements.txt" in result.err
    assert cli("lock", *words, "-o", LOCK, *A100).code == 0
    assert "right==2.0 " in LOCK.read_text()


def test_the_same_inputs_may_be_spelled_another_way(locked, cli):
    assert cli("lock", "./requirements.txt", *A100).code == 0
    assert cli("lock", "right", "-o", LOCK, *A100).code == 0
    assert cli("lock", "Right<2", *A100).code == 0
    assert "right==1.0 " in LOCK.read_text()


def test_a_name_does_not_replace_another_tools_lock(locked, cli):
    LOCK.write_text("left==1.0\n")
    assert (cli("lock", "right", *A100).code, LOCK.read_text()) == (2, "left==1.0\n")
    assert cli("lock", "requirements.txt", *A100).code == 0


@pytest.mark.parametrize(("content", "said"), [(POINTER, "Git LFS pointer"), (None, "is not at")])
def test_a_loader_that_is_not_there_fails_the_check_and_is_written_again(
    loader, cli, content, said
):
    whole = loader.read_bytes()
    assert cli("check").code == 0
    loader.unlink()
    if content:
        loader.write_text(content)
    result = cli("check", "--no-fix")
    assert (result.code, said in result.out) == (1, True)
    assert cli("lock", "--check", *A100).code == 1
    assert cli("lock", *A100).code == 0
    assert loader.read_bytes() == whole


def test_check_asks_no_index_about_files_that_are_on_record(index, cli):
    add_kernels(index, requires=["helper"])
    index.add("helper", "1.0")
    require("kerns")
    assert cli("lock", *A100).code == 0
    index.requests.clear()
    assert cli("check").code == 0
    assert cli("check", "--gpu", "T4", "--no-fix").code == 1
    assert not index.requests


def test_a_newer_database_is_heard_by_check_and_by_lock(index, cli, tmp_path):
    entry = add_kernels(index)
    require("kerns")
    assert cli("lock", *A100).code == 0
    assert "is up to date" in cli("lock", *A100).err
    # The update knows better: this very file has kernels for another GPU.
    _, data, _ = make_wheel("kerns", "1.0", {"kerns/_C.so": "sm90.so"}, tag=TAG)
    (tmp_path / "other.whl").write_bytes(data)
    found = wheel.measure(LocalArchive(tmp_path / "other.whl"))
    metadata = Metadata.parse(found.metadata)
    database = Database(updates_folder(tmp_path / "cache") / "1")
    record = Record(entry["filename"], entry["hashes"]["sha256"], 1, metadata, found.contents)
    database.add("kerns", [record])
    database.note_upload("9999")
    assert cli("check", "--no-fix").code == 1
    assert cli("lock", *A100).code == 1
