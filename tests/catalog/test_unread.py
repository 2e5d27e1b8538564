"""What the survey learns of a project with no GPU code from a few of its releases."""

from packaging.version import Version

from cudaresolve.binaries.facts import Contents, Native
from cudaresolve.catalog import unread
from cudaresolve.compat.package import Package

LINUX = "linux-x86_64"
VERSIONS = [Version(f"1.{minor}") for minor in range(1, 65)]


def survey(natives_of):
    read = []

    def package(place):
        read.append(place)
        return Package("p", VERSIONS[place], LINUX, Contents(natives=natives_of(place)))

    spans = unread.find_spans(VERSIONS, [0, len(VERSIONS) - 1], package)
    return unread.loads(unread.dumps(spans)), read


def main_at(spans, version, platform=LINUX):
    contents = unread.contents_at(spans, Version(version), platform)
    return Package("p", Version(version), platform, contents).main_natives


def test_the_release_at_which_a_need_changes_is_found_with_few_reads():
    spans, read = survey(lambda at: (Native("m.so", True, executable_stack="m.so" * (at < 20)),))
    assert len(read) <= 8
    assert main_at(spans, "1.20")[0].executable_stack == "m.so"
    assert main_at(spans, "1.21") == []


def test_libraries_are_carried_beyond_what_was_read_and_a_stack_is_not():
    spans, _ = survey(lambda at: (Native("m.so", True, ("libGL.so.1",), executable_stack="m.so"),))
    for version, platform in (("2.0", LINUX), ("0.1", LINUX), ("1.5", "linux-aarch64")):
        (native,) = main_at(spans, version, platform)
        assert (native.needs, native.executable_stack) == (("libGL.so.1",), "")
    assert unread.contents_at(spans, Version("1.5"), "windows-x86_64") is None


def test_a_plug_in_is_not_taken_for_the_main_library():
    parts = (Native("a.so", needs=("libX11.so.6",)), Native("b.so"))
    spans, _ = survey(lambda at: parts)
    assert not any(native.needs for native in main_at(spans, "1.5"))


def test_a_project_that_asks_nothing_takes_no_room():
    assert survey(lambda at: (Native("m.so", True, glibc=(2, 17)),))[0] == []
