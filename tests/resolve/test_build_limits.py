"""The constraints that a lock puts on the tools which build its sdists."""

from pathlib import Path

from tests.index.making import add_sdist, pkg_info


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
