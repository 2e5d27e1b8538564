"""What any resolver must get right, for the target and not for this machine."""

from pathlib import Path

import pytest

from cudaresolve.resolve import provider
from tests.support import assert_snapshot


@pytest.mark.parametrize("lacking", ["nothing", "json", "pep658", "ranges", "hashes"])
def test_every_kind_of_index_gives_the_same_lock(index, lock, lacking):
    index.add("app", "1", requires=["lib[fast]>=1", "other; python_version < '3'"])
    index.add("lib", "1", requires=['speed; extra == "fast"', 'docs; extra == "docs"'])
    index.add("speed", "1", {"speed/k.so": "sm80.so"})
    if lacking != "nothing":
        setattr(index, lacking, False)
        index.pep658 = index.pep658 and lacking != "ranges"
    assert_snapshot("lock", lock("app").out)


def test_markers_and_tags_follow_the_target(index, lock):
    requires = ["win; sys_platform == 'win32'", "arm; platform_machine == 'aarch64'"]
    index.add("app", "1", requires=[*requires, "old; python_version < '3.10'"])
    for name in ("win", "arm", "old"):
        index.add(name, "1")
    assert lock("app").pins.keys() == {"app"}
    assert lock("app", "--platform", "windows-x86_64").pins.keys() == {"app", "win"}
    flags = ("--platform", "linux-aarch64", "--python-version", "3.9")
    assert lock("app", *flags).pins.keys() == {"app", "arm", "old"}


def test_releases_that_are_passed_over(index, lock):
    index.add("lib", "1")
    index.add("lib", "2", python=">=3.12")
    index.add("lib", "3", yanked=True)
    index.add("lib", "4", uploaded="2026-06-02T00:00:00Z")
    index.add("lib", "5rc1")

    def version(line, *flags):
        return lock(line, "--exclude-newer", "2026-06-01", *flags).pins["lib"]

    assert version("lib") == "1"
    assert version("lib", "--exclude-newer", "2026-06-02") == "4"
    assert version("lib==3") == "3"
    assert version("lib", "--pre") == version("lib>4") == "5rc1"


def test_only_the_users_own_pin_takes_a_yanked_release(index, lock):
    index.add("app", "1", requires=["lib==3"])
    index.add("lib", "3", yanked=True)
    assert_snapshot("yanked", lock("app").err)
    assert lock("app lib==3").code == 0


def test_a_pin_overrules_an_upper_bound_on_python_and_the_lock_says_how_to_install(index, lock):
    index.add("lib", "1", python="<3.10")
    assert lock("lib").code == 1
    assert "--ignore-requires-python" in lock("lib==1").out


def test_a_local_version_matches_its_public_one(index, lock):
    index.add("lib", "1.0+one")
    assert lock("lib==1.0").pins == {"lib": "1.0+one"}


def test_a_package_is_not_held_back_for_the_sake_of_its_own_dependency(index, lock):
    index.add("first", "1", requires=["base"])
    index.add("second", "1", requires=["middle"])
    index.add("middle", "2", requires=["base<2"])
    index.add("middle", "1", requires=["base"])
    for version in "12":
        index.add("base", version)
    assert lock("first second").pins.items() >= {("middle", "2"), ("base", "1")}


def test_a_conflict_names_both_chains(index, lock):
    index.add("app", "1", requires=["lib<2"])
    for version in "12":
        index.add("lib", version)
    Path("constraints.txt").write_text("lib>=2\n")
    assert_snapshot("conflict", lock("app", "-c", "constraints.txt").err)


def test_only_files_that_passed_are_hashed(index, lock):
    good = index.add("fast", "1", {"fast/k.so": "sm80.so"})
    index.add("fast", "1", {"fast/k.so": "plain.so"}, tag="cp311-cp311-manylinux_2_17_x86_64")
    index.add_file("fast", "fast-1.tar.gz", b"source")
    hashes = [line for line in lock("fast").out.split() if line.startswith("--hash")]
    assert hashes == [f"--hash=sha256:{good['hashes']['sha256']}"]


def test_giving_up_is_not_a_refusal(index, lock, monkeypatch):
    monkeypatch.setattr(provider, "ONE_SEARCH", 2)
    index.add("app", "1", requires=["lib"])
    index.add("lib", "1")
    result = lock("app")
    assert (result.code, "a lock may still exist" in result.err) == (3, True)


def test_pips_own_constraints_hold(index, lock, monkeypatch):
    for version in "12":
        index.add("lib", version)
    Path("site.txt").write_text("lib<2\n")
    monkeypatch.setenv("PIP_CONSTRAINT", "site.txt")
    assert lock("lib").pins == {"lib": "1"}
