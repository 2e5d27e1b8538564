"""`install` changes the environment and the lock once, after the proof, or not at all."""

import json
import os
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.installing import TAG, Venv, make_project, on_linux, publish, require, run

pytestmark = on_linux
A100 = ("--gpu", "A100", "--driver", "580")
LOCK = Path("requirements.lock")

# This runs the command line, and stops it at a step that changes a file or starts a program.
DRIVER = """
import json, os, signal, sys
manner, stop, log = sys.argv[1], int(sys.argv[2]), sys.argv[3]
del sys.argv[1:4]
STEPS = {"os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.symlink", "subprocess.Popen"}
seen = open(log, "w", buffering=1)
count = 0

def hook(event, arguments):
    global count
    if event not in STEPS or any(isinstance(a, int) and 2 < a < 99 for a in arguments):
        return  # The latter are the many steps of deleting a scratch folder.
    paths = [str(a) for a in arguments[:2] if isinstance(a, (str, os.PathLike))]
    if any("/cache/" in path or "__pycache__" in path for path in paths):
        return
    count += 1
    seen.write(json.dumps([event, paths]) + "\\n")
    if count == stop and manner == "error":
        raise OSError(28, "No space left on device")
    if count == stop:
        os.kill(os.getpid(), getattr(signal, manner))

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(hook)
from cudaresolve.cli import program
program()
"""


def state(venv):
    """Every file of the environment, and of the lock."""
    paths = [*venv.folder.rglob("*"), LOCK, *Path().glob("cudaresolve-files/*")]
    ignored = {".cudaresolve", "__pycache__", "RECORD", "direct_url.json", "uv_cache.json"}
    return {
        str(path): path.read_bytes() if path.is_file() and not path.is_symlink() else None
        for path in paths
        if not ignored & set(path.parts) and path.exists()
    }


@pytest.fixture
def venv(index):
    publish(index, "hub", "1", "old_name = 1", "2023-01-01", more={"hub/gone.py": b""})
    script = {"hub-2.dist-info/entry_points.txt": b"[console_scripts]\nhub = hub:new_name\n"}
    publish(index, "hub", "2", "def new_name(): print('hub 2')", "2025-01-01", more=script)
    publish(index, "app", "1", "from hub import old_name", "2023-02-01", ["hub"])
    publish(index, "tool", "1", "from hub import new_name", "2025-02-01", ["hub"])
    publish(index, "stray", "1", "", "2023-01-01")
    return Venv("uv")


@pytest.fixture
def install(cli, venv):
    return lambda *flags: cli("install", *A100, "--python", venv.python, *flags)


@pytest.mark.parametrize("manner", ["error", "SIGINT", "SIGTERM", "SIGKILL"])
def test_a_stop_at_any_step_leaves_all_old_or_all_new(venv, install, cli, tmp_path, manner):
    require("hub==1", "stray")
    assert install().code == 0
    old, lock = state(venv), LOCK.read_bytes()
    shutil.copytree(venv.folder, tmp_path / "pristine", symlinks=True)
    require("tool")

    def attempt(stop):
        shutil.rmtree(venv.folder)
        shutil.copytree(tmp_path / "pristine", venv.folder, symlinks=True)
        LOCK.write_bytes(lock)
        words = ["install", "--sync", "-U", *A100, "--python", venv.python]
        return run(sys.executable, "-c", DRIVER, manner, stop, tmp_path / "steps", *words)

    assert attempt(0).returncode == 0
    new = state(venv)
    assert (set(venv.installed()), new == old) == ({"hub", "tool"}, False)
    steps = [json.loads(line) for line in (tmp_path / "steps").read_text().splitlines()]
    # Each manner takes every fourth step that touches the user's files, and some of the others.
    is_users = [event != "os.mkdir" and any(map(_is_users, paths)) for event, paths in steps]
    users = [number for number, answer in enumerate(is_users, 1) if answer]
    others = [number for number, answer in enumerate(is_users, 1) if not answer]
    share = ["error", "SIGINT", "SIGTERM", "SIGKILL"].index(manner)
    outcomes = set()
    for stop in [*users[share::4], *random.Random(manner).sample(others, 4)]:
        done = attempt(stop)
        if manner == "SIGKILL":
            assert cli("install", "hub", "--dry-run", *A100, "--python", venv.python).code == 0
        assert state(venv) in (old, new), (steps[stop - 1], done.stderr)
        assert done.returncode != 0 or state(venv) == new
        outcomes.add(state(venv) == new)
    assert False in outcomes


def _is_users(path):
    if "/.cudaresolve/" in path:
        return path.endswith("/journal")
    return "site-packages" in path or path.endswith((".lock", "/bin/hub"))


def test_doctor_knows_of_a_change_that_was_killed(venv, install, cli):
    (venv.folder / ".cudaresolve").mkdir()
    (venv.folder / ".cudaresolve/journal").write_text('{"moved": [["a", "b"')
    doctor = ("doctor", *A100, "--python", venv.python)
    assert "an install was killed" in cli(*doctor).out
    assert install("--repair").code == 0
    assert cli(*doctor).code == 0


def test_a_failed_proof_leaves_the_environment_and_the_lock(venv, install):
    require("tool")
    assert install().code == 0
    before = state(venv)
    require("tool", "app")
    result = install()
    assert (result.code, "was changed" in result.err) == (1, True)
    assert state(venv) == before


def test_a_trial_does_not_cost_another_tool_its_version(venv, install):
    venv.install("tool")
    before = state(venv)
    assert install("app").code == 1
    assert state(venv) == before


def test_an_empty_environment_keeps_the_download_but_gets_no_lock(venv, install):
    require("app", "hub==2")
    assert install().code == 1
    assert (set(venv.installed()), LOCK.exists()) == ({"app", "hub"}, False)


def test_sync_removes_nothing_until_all_is_downloaded(index, venv, install):
    venv.install("stray")
    del index.files["/files/tool-1-py3-none-any.whl"]
    require("tool")
    assert install("--sync").code == 3
    assert list(venv.installed()) == ["stray"]


def test_sync_keeps_the_projects_own_editable_install(venv, install):
    make_project(".", "mine")
    make_project("../elsewhere", "theirs")
    venv.install("-e", ".", "-e", "../elsewhere")
    require("hub")
    assert install("requirements.txt", "--sync").code == 0
    assert set(venv.installed()) == {"hub", "mine"}


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_scripts_start_in_the_real_environment_and_can_be_uninstalled(venv, install, installer):
    before = state(venv)
    assert install("hub", "--installer", installer).code == 0
    assert run(venv.folder / "bin/hub").stdout == "hub 2\n"
    assert ".cudaresolve" not in (venv.folder / "bin/hub").read_text()
    assert run(sys.executable, "-m", "pip", "--python", venv.python, "uninstall", "-y", "hub")
    assert state(venv) == before


def test_two_installs_from_one_folder_each_get_their_own_kernels(index, cli):
    index.add("kerns", "1.0", {"kerns/_C.so": "sm90.so"}, tag=TAG)
    index.add("kerns", "2.0", {"kerns/_C.so": "sm80.so"}, tag=TAG)
    require("kerns")
    index.hooks.append(lambda request: request.path.endswith(".whl") and time.sleep(0.3))
    cases = [
        (("--gpu", gpu, "--driver", "580", "--python", Venv("uv").python))
        for gpu in ("A100", "H100")
    ]
    command = [sys.executable, "-m", "cudaresolve", "install"]
    started = [subprocess.Popen([*command, *flags], stderr=subprocess.DEVNULL) for flags in cases]
    assert [one.wait() for one in started] == [0, 0]
    assert [cli("doctor", *flags).code for flags in cases] == [0, 0]


def test_two_installs_into_one_environment_take_turns(venv):
    command = [sys.executable, "-m", "cudaresolve", "install", *A100, "--python", venv.python]
    started = [
        subprocess.Popen([*command, n], stderr=subprocess.DEVNULL) for n in ("tool", "stray")
    ]
    assert [one.wait() for one in started] == [0, 0]
    assert set(venv.installed()) == {"hub", "stray", "tool"}


def test_a_lock_from_other_inputs_stays(venv, install):
    require("hub")
    require("stray", name="extra.txt")
    assert install().code == 0
    before = LOCK.read_text()
    result = install("extra.txt")
    assert (result.code, "was made from requirements.txt" in result.err) == (0, True)
    assert ("stray" in venv.installed(), LOCK.read_text()) == (True, before)


@pytest.fixture
def no_environment(venv, monkeypatch):
    """The first Python on PATH is a base one."""
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    monkeypatch.delenv("CONDA_PREFIX", raising=False)
    Path("../bin").mkdir()
    Path("../bin/python").symlink_to(Path(sys.executable).resolve())
    monkeypatch.setenv("PATH", f"{Path('../bin').absolute()}:/usr/bin:/bin")


def test_with_no_environment_active_the_folders_own_is_made_and_used(no_environment, cli):
    require("hub")
    assert cli("install", "--dry-run", *A100).code == 0
    assert cli("install", "absent", *A100).code != 0
    assert not Path(".venv").exists()
    assert cli("install", "requirements.txt", "--sync", *A100).code == 0
    assert run(".venv/bin/hub").stdout == "hub 2\n"
    assert ".venv" in cli("doctor", *A100).out


def test_a_folder_of_that_name_with_other_files_is_left_alone(no_environment, cli):
    Path(".venv").mkdir()
    Path(".venv/notes.txt").touch()
    assert (cli("install", "hub", *A100).code, os.listdir(".venv")) == (2, ["notes.txt"])


def test_only_system_names_the_base_python(no_environment, cli):
    result = cli("install", "hub", "--system", "--dry-run", *A100)
    is_managed = "package manager owns" in result.err
    assert is_managed or f"in {Path(sys.base_prefix).resolve()}\n" in result.err


@pytest.mark.parametrize("signal", ["TERM", "KILL"])
def test_no_copy_of_a_login_outlives_a_stopped_install(index, venv, tmp_path, monkeypatch, signal):
    (tmp_path / "netrc").write_text("machine other.example login me password 0ther-s3cret\n")
    (tmp_path / "temp").mkdir()
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temp"))
    url = index.url.replace("//", "//user:s3cret@")
    command = [sys.executable, "-m", "cudaresolve", "install", "hub", "-i", url, *A100]
    child = subprocess.Popen([*command, "--python", venv.python], stderr=subprocess.DEVNULL)

    def stop(request):
        if request.headers["User-Agent"].startswith("uv"):
            run("kill", f"-{signal}", child.pid)
            child.wait()

    index.hooks.append(stop)
    assert child.wait() == {"TERM": 143, "KILL": -9}[signal]
    left = (path for path in tmp_path.rglob("*") if path.is_file() and not path.is_symlink())
    assert [path.name for path in left if b"s3cret" in path.read_bytes()] == ["netrc"]


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_a_token_in_the_index_url_stays_out_of_the_installers_output(
    index, install, monkeypatch, installer
):
    token = "t0kenA1b2C3d4E5f6G7h8J9k0"

    def behind_a_token(request):
        request.path = request.path.removeprefix(f"/{token}")
        is_installer = request.headers["User-Agent"].startswith(("uv", "pip"))
        return is_installer and request.path.endswith(".whl") and not request.reply(404)

    index.hooks.append(behind_a_token)
    monkeypatch.setenv("PIP_INDEX_URL", f"{index.origin}/{token}/simple/")
    result = install("hub", "-v", "--installer", installer)
    assert (result.code, "404" in result.err, token in result.err) == (3, True, False)
