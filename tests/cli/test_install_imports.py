"""`install` imports the user's requirements, and mends a pair of versions that disagree."""

from pathlib import Path

import pytest

from tests.installing import Venv, on_linux, require

pytestmark = on_linux


def publish(index, name, version, code, day, requires=()):
    files = {f"{name}/__init__.py": code.encode()}
    index.add(name, version, files, tag="py3-none-any", requires=requires, uploaded=f"{day}T00:00Z")


@pytest.fixture
def venv(index):
    publish(index, "hub", "1", "old_name = 1", "2023-01-01")
    publish(index, "hub", "2", "new_name = 1", "2025-01-01")
    publish(index, "app", "1", "from hub import old_name", "2023-02-01", ["hub"])
    return Venv("uv")


@pytest.fixture
def install(cli, venv):
    def run(*flags):
        machine = ("--gpu", "A100", "--driver", "580", "--python", venv.python)
        return cli("install", "--installer", "uv", *machine, *flags)

    return run


def test_the_version_that_the_dates_point_to_is_tried_and_kept(install, venv):
    require("app")
    result = install()
    assert result.code == 0, result.err
    assert venv.installed()["hub"].version == "1"
    assert "hub==1 " in Path("requirements.lock").read_text()
    assert "# via app, the import check" in Path("requirements.lock").read_text()
    again = install()
    assert (again.code, "trying" in again.err) == (0, False)


def test_where_nothing_works_the_two_packages_are_named(install):
    require("app", "hub==2")
    result = install()
    assert result.code == 1
    assert "app 1 and hub 2 disagree" in result.err
    assert install("--no-verify").code == 0


def test_relax_lets_the_users_own_pin_move(install, venv):
    require("app", "hub==2")
    assert install("--relax").code == 0
    assert venv.installed()["hub"].version == "1"
    assert Path("requirements.txt").read_text() == "app\nhub==2\n"


def test_having_no_gpu_is_no_failure(index, install):
    publish(index, "eager", "1", "raise OSError('libcuda.so.1: cannot open')", "2025-01-01")
    require("eager")
    assert install().code == 0


def test_nor_is_a_library_that_a_package_could_not_load_without_a_driver(index, install):
    code = (
        "print('cannot load libops.so: libcuda.so.1 is absent', flush=True)\n"
        "raise ImportError('libops.so: cannot open shared object file')"
    )
    files = {"ops/__init__.py": code.encode(), "ops/libops.so": "plain.so"}
    index.add("ops", "1", files, tag="py3-none-any")
    require("ops")
    assert install().code == 0


def test_doctor_imports_on_request_alone(cli, venv):
    venv.install("app")
    doctor = ("doctor", "--python", venv.python, "--gpu", "A100", "--driver", "580")
    assert cli(*doctor).code == 0
    result = cli(*doctor, "--imports")
    assert (result.code, "app 1 and hub 2 disagree" in result.out) == (1, True)


def test_a_package_that_fails_by_itself_is_brought_forward_under_relax(index, install, venv):
    for version, day in enumerate(("2015-01-01", "2016-01-01", "2020-01-01"), 1):
        code = "" if version == 3 else "raise AttributeError('no estimator')"
        publish(index, "old", str(version), code, day)
    require("old==1")
    assert install().code == 1
    assert install("--relax").code == 0
    assert venv.installed()["old"].version == "3"


def test_only_a_well_known_module_that_nobody_requires_is_added(index, install, venv):
    for name in ("einops", "stranger"):
        publish(index, name, "1", "", "2024-01-01")
        publish(index, f"uses{name}", "1", f"import {name}", "2025-01-01")
    require("useseinops")
    assert install().code == 0
    require("usesstranger")
    assert install().code == 1
    assert ("einops" in venv.installed(), "stranger" in venv.installed()) == (True, False)
