"""The constraints that a lock puts on the tools which build its sdists."""

from pathlib import Path

from tests.index.making import add_sdist, dynamic, pkg_info


def add_old_source(index, script):
    add_sdist(index, "tool", "1.0", {"PKG-INFO": pkg_info("tool", "1.0"), "setup.py": script})


def test_a_setup_script_that_imports_pkg_resources_gets_a_setuptools_that_has_it(index, lock):
    add_old_source(index, "import pkg_resources")
    assert "--build-constraint cudaresolve-files/" in lock("tool").out
    (limits,) = Path("cudaresolve-files").iterdir()
    assert "setuptools<82" in limits.read_text().split()


def test_any_other_source_needs_no_second_file(index, lock):
    add_old_source(index, "import setuptools")
    result = lock("tool")
    assert result.pins == {"tool": "1.0"}
    assert not Path("cudaresolve-files").exists()


def test_the_bound_also_holds_for_a_metadata_build_whose_tools_have_only_a_floor(index, lock):
    index.add("setuptools", "81", {"pkg_resources.py": b""}, tag="py3-none-any")
    index.add("setuptools", "82")
    files = dynamic("tool", action="import pkg_resources", tools=["setuptools>=40.8.0"])
    add_sdist(index, "tool", "1.0", files)
    assert lock("tool").pins == {"tool": "1.0"}
