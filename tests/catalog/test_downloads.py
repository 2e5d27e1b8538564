"""A wheel that is downloaded to be measured can be kept for the installer."""

import pytest

from cudaresolve import Settings
from cudaresolve.errors import ArchiveError
from cudaresolve.workspace import Workspace


@pytest.fixture
def measuring(index, tmp_path):
    index.add("kerns", "1.0", {"kerns/_C.so": "sm80.so"})
    with Workspace(Settings(cache_dir=tmp_path / "cache", vendor_indexes=False)) as workspace:
        yield workspace.catalog, workspace.repository.releases("kerns")[0].files[0]


def test_the_copy_is_the_published_file(index, measuring, tmp_path):
    catalog, file = measuring
    catalog.keep_downloads(tmp_path / "kept")
    assert catalog.downloaded(file) is None
    catalog.measure(file)
    assert catalog.downloaded(file).read_bytes() == index.files[f"/files/{file.filename}"]
    assert catalog.downloaded(file._replace(url="https://other.invalid/x.whl")) is None


def test_a_file_with_another_hash_is_not_kept(measuring, tmp_path):
    catalog, file = measuring
    catalog.keep_downloads(tmp_path / "kept")
    with pytest.raises(ArchiveError, match="sha256"):
        catalog.measure(file._replace(sha256="0" * 64))
    assert not list((tmp_path / "kept").iterdir())


def test_a_folder_that_cannot_be_written_costs_only_the_copy(measuring, tmp_path):
    catalog, file = measuring
    (tmp_path / "kept").write_text("a file")
    catalog.keep_downloads(tmp_path / "kept")
    assert catalog.measure(file).contents.has_kernels
    assert catalog.downloaded(file) is None
