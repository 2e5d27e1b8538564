"""A page is cut into runs that are parsed late. The cut must lose and mix up nothing."""

import random

import pytest

from cudaresolve import Settings
from cudaresolve.workspace import Workspace

GOOD = {
    "1.0": ["a_b-1.0-py3-none-any.whl", "a_b-1.0-1-cp311-cp311-win_amd64.whl", "a-b-1.0.tar.gz"],
    "1.0.post1": ["a_b-1.0.post1-py3-none-any.whl"],
    "2+cu126": ["A.B-2+cu126-py3-none-any.whl", "a_b-2.0+cu126-py2-none-any.whl"],
}
ODD = ["a_b-1.0-py2.7.egg", "a_b-1.0-x.whl", "other-1.0-py3-none-any.whl", "a_b-1.0-\n.whl", ""]


@pytest.mark.parametrize("seed", range(12))
def test_every_file_lands_in_its_own_release(index, tmp_path, seed):
    names = [*ODD, *(name for files in GOOD.values() for name in files)]
    random.Random(seed).shuffle(names)
    for name in names:
        index.add_file("a-b", name, b"")["url"] = "https://files.example/x" + "@" * (seed % 2)
    for offline in (False, True):
        with Workspace(Settings(offline=offline, cache_dir=tmp_path)) as workspace:
            releases = workspace.repository.releases("a-b")
            found = [{file.filename for file in release.files} for release in releases]
        assert found == [set(files) for files in reversed(GOOD.values())]
