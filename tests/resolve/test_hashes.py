"""--hash in the input, where the index publishes no hash to compare it with."""

import pytest

from tests.index.making import add_sdist, dynamic, static

WRONG = f"--hash=sha256:{'0' * 64}"


def flag(entry):
    return f"--hash=sha256:{entry['hashes']['sha256']}"


@pytest.fixture(params=[True, False], ids=["listed", "unlisted"])
def index(index, request):
    index.hashes = request.param
    return index


@pytest.mark.parametrize("files", [None, {"lib/k.so": "plain.so"}, {"lib/k.so": "sm80.so"}])
def test_a_wheel_must_have_the_given_hash(index, lock, files):
    right = flag(index.add("lib", "1", files))
    for _cached in (False, True):
        result = lock([f"lib==1 {WRONG}"])
        assert (result.code, "among the given hashes" in result.err) == (1, True)
        assert "hint: check the hashes at requirements.txt:1" in result.err
    assert right in lock([f"lib==1 {WRONG} {right}"]).out


def test_the_hash_chooses_among_a_releases_files(index, lock):
    best = flag(index.add("lib", "1", tag="cp311-none-any"))
    other = flag(index.add("lib", "1"))
    text = lock([f"lib==1 {other}"]).out
    assert other in text and best not in text


def test_a_constraints_hash_counts_too(index, lock, tmp_path):
    index.add("lib", "1")
    (tmp_path / "c.txt").write_text(f"lib==1 {WRONG}\n")
    assert lock("lib", "-c", tmp_path / "c.txt").code == 1


def test_source_with_another_hash_is_not_built(index, lock, tmp_path):
    action = f"open({str(tmp_path / 'ran')!r}, 'w')"
    add_sdist(index, "tool", "1.0", dynamic("tool", action=action))
    assert lock([f"tool==1.0 {WRONG}"]).code == 1
    assert not (tmp_path / "ran").exists()
    right = flag(add_sdist(index, "other", "1.0", static("other")))
    assert right in lock([f"other==1.0 {right}"]).out
