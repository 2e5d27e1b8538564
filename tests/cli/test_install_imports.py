"""`install` imports the user's requirements, and mends a pair of versions that disagree."""

import json
from pathlib import Path

import pytest

from tests.installing import Venv, on_linux, publish, require

pytestmark = on_linux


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


def test_an_added_module_stays_in_later_locks(index, install, cli):
    publish(index, "einops", "1", "", "2024-01-01")
    publish(index, "model", "1", "import einops", "2025-01-01")
    require("model")
    assert install().code == 0
    require("model", "hub")
    assert install().code == 0
    assert "einops==1 " in Path("requirements.lock").read_text()
    require("hub")
    assert install().code == 0
    assert "einops" not in Path("requirements.lock").read_text()


def test_relax_shows_a_pin_that_the_proof_has_moved(install):
    require("app", "hub==2")
    said = install("--relax").err
    assert "-hub==2\n" in said and "+hub==1\n" in said


def test_one_import_does_not_hide_anothers_failure(index, install):
    publish(index, "aaa", "1", "import builtins; builtins.helped = 1", "2025-01-01")
    publish(index, "bbb", "1", "helped", "2025-01-01")
    result = install("aaa", "bbb")
    assert (result.code, "bbb 1 does not import" in result.err) == (1, True)


def test_one_import_does_not_cause_anothers_failure(index, install, venv):
    publish(index, "aaa", "1", "import hub; del hub.new_name", "2025-01-01", ["hub"])
    publish(index, "bbb", "1", "from hub import new_name", "2025-01-01", ["hub"])
    assert install("aaa", "bbb").code == 0
    assert venv.installed()["hub"].version == "2"


def test_a_daemon_neither_holds_the_install_nor_outlives_it(index, install, tmp_path):
    code = f"""
import subprocess
daemon = subprocess.Popen(["sleep", "3000"])
open({str(tmp_path / "pid")!r}, "w").write(str(daemon.pid))
"""
    publish(index, "server", "1", code, "2025-01-01")
    assert install("server").code == 0
    status = Path("/proc", (tmp_path / "pid").read_text(), "status")
    assert not status.exists() or "zombie" in status.read_text()


@pytest.mark.parametrize(
    "opening", [None, "__path__ = __import__('pkgutil').extend_path(__path__, __name__)"]
)
def test_a_namespace_package_is_imported_by_its_own_modules(index, install, opening):
    files = {"space/trace/__init__.py": b"", "space/context/__init__.py": b"import is_gone"}
    if opening:
        files["space/__init__.py"] = opening.encode()
    index.add("space-api", "1", files, tag="py3-none-any")
    result = install("space-api")
    assert (result.code, "No module named 'is_gone'" in result.err) == (1, True)


@pytest.mark.parametrize(
    ("code", "lack"),
    [
        ("raise OSError('libcuda.so.1: cannot open')", "GPU"),
        ("import os; os.environ['DISPLAY']", "screen"),
        ("raise ImportError('cannot import name DISPLAY_MODES')", None),
        ("try:\n raise OSError('libcuda.so.1')\nexcept OSError:\n import is_gone", None),
        ("raise OSError('PortAudio library not found')", None),
    ],
)
def test_only_a_last_error_from_the_machines_lack_is_excused(
    index, install, monkeypatch, code, lack
):
    monkeypatch.setattr("cudaresolve.target.nvml.has_gpu", lambda: False)
    monkeypatch.delenv("DISPLAY", raising=False)
    publish(index, "eager", "1", code, "2025-01-01")
    result = install("eager", "--json")
    assert result.code == (0 if lack else 1)
    if lack:
        report = json.loads(result.out)
        assert (report["imported"], report["excused"]) == ([], {"eager": lack})
        assert f"as this machine has no {lack}: eager" in result.err


def test_a_machine_with_a_screen_has_no_such_excuse(index, install, monkeypatch):
    monkeypatch.setenv("DISPLAY", ":0")
    publish(index, "eager", "1", "raise OSError('could not connect to display')", "2025-01-01")
    assert install("eager").code == 1


def test_a_trial_does_not_see_what_it_has_removed(index, install, venv):
    publish(index, "lib", "1", "", "2023-01-01", more={"lib/old/__init__.py": b""})
    publish(index, "lib", "2", "", "2025-01-01")
    publish(index, "user", "1", "import lib.old", "2023-01-01", ["lib"])
    assert install("user", "lib==1").code == 0
    assert install("user", "lib==2").code == 1
    assert install("lib==2").code == 0
    assert not any(venv.folder.glob("lib/*/site-packages/lib/old"))


@pytest.fixture
def counted_torch(index, tmp_path):
    """A torch that notes each time that its code runs, and whose import helps others."""
    code = f"""
import builtins, torch.part
builtins.helped = open({str(tmp_path / "count")!r}, "a").write("x")
"""
    publish(index, "torch", "9", code, "2025-01-01", more={"torch/part.py": b""})
    return lambda: len((tmp_path / "count").read_text())


def test_projects_share_the_import_of_a_framework(index, install, counted_torch):
    for name in ("aaa", "bbb", "ccc"):
        publish(index, name, "1", "import torch; helped", "2025-01-01", ["torch"])
    assert install("aaa", "bbb", "ccc", "--cpu-ok", "torch").code == 0
    assert counted_torch() == 1


@pytest.mark.parametrize("code", ["helped; import torch", "import torch; torch.changed", "helped"])
def test_the_shared_framework_hides_nothing(index, install, counted_torch, code):
    publish(index, "aaa", "1", "import torch; torch.changed = 1", "2025-01-01", ["torch"])
    publish(index, "bbb", "1", code, "2025-01-01", ["torch"])
    result = install("aaa", "bbb", "--cpu-ok", "torch")
    assert (result.code, "bbb 1 does not import" in result.err) == (1, True)


def test_a_repair_imports_again_only_what_it_touches(index, install, counted_torch):
    assert install("torch", "app", "--cpu-ok", "torch").code == 0
    assert counted_torch() == 1
