"""A file is taken unread only where something ties it to one that was read."""

from pathlib import Path

import pytest

from cudaresolve.binaries import wheel
from cudaresolve.binaries.archive import LocalArchive
from cudaresolve.catalog.database import Database, updates_folder
from cudaresolve.catalog.records import Record
from cudaresolve.metadata import Metadata
from tests.audit.doctor_support import env  # noqa: F401
from tests.support import binary, make_wheel

NAME = "opencv-contrib-python"
CUDA_BUILD = {"cv2/cv2.abi3.so": "sm90.so"}


@pytest.fixture
def database(tmp_path):
    """An empty database that is newer than the shipped one."""
    own = Database(updates_folder(tmp_path / "cache") / "1")
    own.note_upload("9999")
    return own


@pytest.fixture
def public(index, database):
    """The project is listed as having no GPU code, with the hash of one wheel on this index."""
    entry = index.add(NAME, "4.1", {"cv2/cv2.abi3.so": "plain.so"})
    database.set_plain(NAME, ["4.1"])
    database.set_hashes(NAME, [entry["hashes"]["sha256"]])
    database.save()
    return index


def test_a_mirrors_copy_of_a_known_file_is_not_read(public, lock):
    assert lock(NAME, gpu="T4").pins == {NAME: "4.1"}
    assert public.downloads() == []


def test_a_listed_name_is_read_from_another_index_a_path_or_an_install(public, lock, env):  # noqa: F811
    public.add(NAME, "4.2", CUDA_BUILD)
    filename, data, _ = make_wheel(NAME, "4.3", CUDA_BUILD)
    Path(filename).write_bytes(data)
    env.add(NAME, "4.1", CUDA_BUILD)
    for result in (
        lock(f"{NAME}==4.2", gpu="T4"),
        lock(f"./{filename}", gpu="T4"),
        lock(f"{NAME}==4.3", "--find-links", ".", gpu="T4"),
        env.doctor("--no-fix", gpu="T4"),
    ):
        assert result.code == 1
        assert "has no kernels for T4" in result.out + result.err


@pytest.mark.parametrize(("own", "code"), [("wide.fatbin", 0), ("sm90.fatbin", 1)])
def test_with_no_sizes_listed_a_wheel_borrows_only_from_its_like(index, lock, database, own, code):
    """The wheel for Python 3.12 has been measured, and that for 3.11 is being locked."""
    index.json = False
    large = {"kerns/k.fatbin": binary("wide.fatbin"), "kerns/weights": bytes(200_000)}
    other = {"tag": "cp312-cp312-manylinux_2_28_x86_64", "stored": True}
    index.add("kerns", "1.0", large, **other)
    index.add("kerns", "1.0", {"kerns/k.fatbin": own} if code else large, stored=True)
    filename, data, metadata = make_wheel("kerns", "1.0", large, **other)
    Path(filename).write_bytes(data)
    found = wheel.measure(LocalArchive(Path(filename)))
    record = Record(filename, found.sha256, found.size, Metadata.parse(metadata), found.contents)
    database.add("kerns", [record])
    result = lock("kerns", gpu="T4")
    assert result.code == code
    assert ("measured in a similar build" in result.out) == (code == 0)
