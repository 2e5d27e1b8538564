"""`run` makes the environment, keeps it up to date, and becomes the command."""

import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from cudaresolve.cli import make_parser, shortcut
from cudaresolve.cli.flags import commands_of, flags_of
from tests.installing import add_kernels, make_project, on_linux, publish, run, uv, write_tree

pytestmark = on_linux
SERIES = f"{sys.version_info.major}.{sys.version_info.minor}"
A100 = ("--gpu", "A100", "--driver", "580", "--python-version", SERIES)
PROGRAM = (sys.executable, "-m", "cudaresolve")


def start(*command):
    return run(*PROGRAM, "run", *A100, *command)


@pytest.fixture(autouse=True)
def project(index):
    publish(index, "hub", "1", "old_name = 'old'", "2022-01-01")
    publish(index, "hub", "2", "new_name = 'new'", "2025-01-01")
    publish(index, "einops", "1", "", "2022-01-01")
    publish(index, "broken", "1", "raise RuntimeError('no good')", "2022-01-01")
    demo = "import sys\nfrom hub import old_name\nprint(old_name, sys.argv[1:])\nsys.exit(7)\n"
    write_tree({"requirements.txt": "hub\n", "demo.py": demo})


def test_one_command_starts_the_script_and_a_second_asks_nothing(index):
    first = start("python", "demo.py", "--gpu", "0")
    assert (first.returncode, first.stdout) == (7, "old ['--gpu', '0']\n"), first.stderr
    assert run(*PROGRAM, "doctor", *A100[:4], "--prefix", ".venv").returncode == 0

    index.close()
    second = start("python", "demo.py")
    assert (second.returncode, second.stdout, second.stderr) == (7, "old []\n", "")


def test_a_change_to_the_code_or_the_environment_is_noticed():
    assert start("python", "demo.py").returncode == 7
    Path("demo.py").write_text("import einops\nfrom hub import new_name\nprint(new_name)\n")
    assert start("python", "demo.py").stdout == "new\n"

    assert uv("pip", "uninstall", "--python", ".venv", "einops").returncode == 0
    again = start("python", "demo.py")
    assert again.stdout == "new\n", again.stderr
    assert list(Path(".venv").glob("lib/*/site-packages/einops/__init__.py"))


def test_a_requirement_that_does_not_import_stops_only_a_script_that_reaches_it():
    write_tree({"requirements.txt": "hub\nbroken\n", "other.py": "import broken\nprint(1)\n"})
    unreached = start("python", "demo.py")
    assert unreached.returncode == 7
    assert "warning:" in unreached.stderr
    reached = start("python", "other.py")
    assert (reached.returncode, reached.stdout) == (1, "")
    assert "no good" in reached.stderr


def test_a_name_is_added_to_the_projects_environment_and_not_to_our_own(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    assert start("python", "demo.py").returncode == 7
    done = run(*PROGRAM, "install", "einops", "--dry-run", *A100)
    assert f"1 package in {Path('.venv').absolute()}" in done.stderr


def test_a_signal_reaches_the_command():
    code = "import time; print('up', flush=True); time.sleep(60)"
    words = [*PROGRAM, "run", *A100, "python", "-c", code]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as child:
        assert child.stdout.readline() == "up\n"
        child.terminate()
        assert child.wait() == -signal.SIGTERM


def test_a_command_that_does_not_exist_exits_as_in_a_shell():
    done = start("no-such-program")
    assert done.returncode == 127
    assert "cannot start 'no-such-program'" in done.stderr


def test_an_editable_folder_is_installed_as_in_pip():
    make_project("lib", "own", requires=["einops"])
    done = run(*PROGRAM, "install", "-e", "./lib", *A100)
    assert done.returncode == 0, done.stderr
    assert "own" in done.stderr


@pytest.mark.parametrize(("answer", "code"), [(b"y\n", 7), (b"\n", 1)])
def test_a_terminal_is_offered_the_change_that_would_run(index, answer, code):
    index.add("kerns", "1.0", {"kerns/_C.so": "sm90.so"}, tag="py3-none-manylinux_2_17_x86_64")
    add_kernels(index, "2.0")
    Path("requirements.txt").write_text("hub\nkerns==1.0\n")
    assert start("python", "demo.py").returncode == 1

    ours, theirs = pty.openpty()
    os.write(ours, answer)
    words = [*PROGRAM, "run", *A100, "python", "demo.py"]
    with subprocess.Popen(words, stdin=theirs, stderr=theirs, stdout=subprocess.DEVNULL) as child:
        os.close(theirs)
        shown = b"".join(iter(lambda: _read(ours), b"")).decode()
    os.close(ours)
    assert child.returncode == code, shown
    assert "kerns 2.0" in shown
    assert "Go on with that?" in shown
    assert Path("requirements.txt").read_text() == "hub\nkerns==1.0\n"
    # The lock remembers a yes.
    assert start("python", "demo.py").returncode == code


def _read(terminal):
    try:
        return os.read(terminal, 4096)
    except OSError:
        return b""


def test_the_shortcut_splits_the_words_as_the_parser_does():
    for flag in flags_of(commands_of(make_parser("run"))["run"]):
        for name in flag.names:
            words = ["run", name, *(["value"] if flag.value else []), "python", "demo.py"]
            if shortcut.key_for(words):
                assert shortcut.split(words)[1] == ["python", "demo.py"], name


@pytest.mark.parametrize("code", ["", "def __getattr__(name): raise OSError('bad')"])
def test_a_package_that_fails_in_a_part_which_only_the_script_imports_is_reported(index, code):
    publish(index, "deep", "1", code, "2022-01-01", more={"deep/part.py": b"raise OSError('bad')"})
    write_tree({"requirements.txt": "deep\n", "demo.py": "from deep import part\n"})
    done = run(*PROGRAM, "install", *A100)
    assert done.returncode == 1
    assert "demo.py does not import" in done.stderr


def test_a_fault_of_the_script_itself_is_left_for_its_run_to_show():
    write_tree({"demo.py": "import helper\n", "helper.py": "import hub\nopen('weights.pt')\n"})
    done = start("python", "demo.py")
    assert "Traceback" in done.stderr
    assert "demo.py stops in the project's own code: FileNotFoundError" in done.stderr
    assert Path("requirements.lock").exists()
