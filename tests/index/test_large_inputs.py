"""Pages and wheels that are larger than the blocks in which they are read."""

import io
import zipfile

from cudaresolve.binaries import zips


def test_each_release_of_a_long_page_keeps_its_own_file(index, lock):
    for number in range(1, 1501):
        index.add_file("many", f"many-{number}-py3-none-any.whl", b"")
    for number in (2001, 2002):
        index.add("many", str(number))
    assert lock("many<2002").pins == {"many": "2001"}
    assert lock("many", "-U").pins == {"many": "2002"}
    assert lock("many==2001", "--offline").pins == {"many": "2001"}


def test_metadata_at_the_start_of_a_long_directory_is_found_without_parsing_it(monkeypatch):
    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("big-1.dist-info/METADATA", "Name: big\n")
        for number in range(3000):
            archive.writestr(f"big/module_{number}.py", "")
    monkeypatch.delattr(zips, "directory")
    assert zips.read_metadata(wheel) == b"Name: big\n"
