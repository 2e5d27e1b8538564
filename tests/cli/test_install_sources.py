"""An sdist that does not build is named with its cause, and gives way to a wheel where it may."""

from pathlib import Path

import pytest

from tests.installing import Venv, add_sdist, on_linux, require

pytestmark = on_linux
NO_SWIG = b"""
import pathlib, shutil

def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    if not shutil.which("swig-for-tests"):
        raise SystemExit("error: command 'swig' failed: No such file or directory")
    (wheel,) = pathlib.Path("ready").iterdir()
    shutil.copy(wheel, wheel_directory)
    return wheel.name
"""


@pytest.fixture(params=["pip", "uv"])
def venv(request, index):
    add_sdist(index, "fine")
    add_sdist(index, "physics", "2.0", more={"backend.py": NO_SWIG})
    return Venv(request.param)


@pytest.fixture
def install(cli, venv):
    def run(*flags):
        machine = ("--gpu", "A100", "--driver", "580", "--python", venv.python)
        return cli("install", "--installer", venv.installer, "--no-verify", *machine, *flags)

    return run


def test_the_sdist_at_fault_is_named_with_what_the_machine_lacks(install, venv):
    require("fine", "physics")
    result = install()
    assert result.code == 3
    assert "error: the build of physics 2.0 failed" in result.err
    assert "hint: install the program swig" in result.err
    assert not venv.installed()


def test_a_release_with_a_wheel_stands_in_where_the_range_allows(index, install, venv):
    index.add("physics", "1.0")
    require("fine", "physics")
    assert install().code == 0
    assert venv.installed()["physics"].version == "1.0"
    assert "physics==1.0 " in Path("requirements.lock").read_text()


def test_the_users_own_pin_moves_only_under_relax(index, install, venv):
    index.add("physics", "3.0")
    require("physics==2.0")
    refused = install()
    assert refused.code == 3
    assert "physics 3.0 has a wheel; --relax takes it" in refused.err
    relaxed = install("--relax")
    assert (relaxed.code, "+physics==3.0" in relaxed.err) == (0, True)
    assert venv.installed()["physics"].version == "3.0"


def test_what_requires_the_sdist_does_not_sink_to_avoid_it(index, install):
    index.add("game", "1.0")
    index.add("game", "2.0", requires=["physics"])
    require("game")
    assert install().code == 3


def test_a_program_that_a_wheel_has_is_fetched_for_the_build_alone(index, install, venv):
    script = b"[console_scripts]\nswig-for-tests = os:getcwd\n"
    index.add("swig", "4.1", {"swig-4.1.dist-info/entry_points.txt": script}, tag="py3-none-any")
    require("physics")
    result = install()
    assert result.code == 0, result.err
    assert list(venv.installed()) == ["physics"]


def test_exclude_newer_reaches_such_a_program(index, install):
    script = b"[console_scripts]\nswig-for-tests = os:getcwd\n"
    files = {"swig-4.1.dist-info/entry_points.txt": script}
    index.add("swig", "4.1", files, uploaded="2026-12-01T00:00:00Z", tag="py3-none-any")
    require("physics")
    assert install("--exclude-newer", "2026-11-01").code == 3
    assert install("--exclude-newer", "2026-12-02").code == 0
