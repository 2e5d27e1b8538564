"""The GitHub Action: its own step is run by bash, as a runner would run it."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support import HOST, ROOT

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
SCRIPT = runpy.run_path(str(ROOT / "tools" / "github_action.py"))


@pytest.fixture
def action(index):
    if os.name == "nt":
        pytest.skip("needs bash")
    index.add("helper", "1.0")
    index.add("kerns", "1.0", {"kerns/_C.so": "sm80_ptx.so"})
    index.add("kerns", "2.0", {"kerns/_C.so": "sm80.so"})
    step = ACTION["runs"]["steps"][-1]

    def run(**given):
        values = {f"inputs.{k}": row.get("default", "") for k, row in ACTION["inputs"].items()}
        given = {"driver": "580", "args": " ".join(HOST), **given}
        values |= {f"inputs.{key.replace('_', '-')}": value for key, value in given.items()}
        values["steps.install.outputs.python"] = sys.executable

        def filled(text):
            return re.sub(r"\$\{\{ (\S+) \}\}", lambda found: values[found[1]], text)

        env = os.environ | {name: filled(value) for name, value in step["env"].items()}
        env |= {"GITHUB_ACTION_PATH": str(ROOT), "GITHUB_WORKSPACE": os.getcwd()}
        done = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", step["run"]],
            cwd=filled(step["working-directory"]),
            env=env | {"PYTHONPATH": str(ROOT)},
            capture_output=True,
            text=True,
            check=False,
        )
        return done.returncode, re.findall(r"^::.*", done.stdout, re.MULTILINE)

    return run


def test_the_action_and_the_hook_ask_for_the_projects_python():
    version = (ROOT / ".python-version").read_text().strip()
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    assert ACTION["runs"]["steps"][0]["with"]["python-version"] == version
    assert hook["language_version"] == f"python{version}"


def test_a_lock_that_runs_gets_no_annotation(action):
    Path("requirements.lock").write_text("helper==1.0\nkerns==2.0\n")
    assert action(gpu="A100") == (0, [])


def test_the_failing_line_is_annotated_with_the_fix(action):
    Path("app").mkdir()
    Path("app/good.lock").write_text("helper==1.0\n")
    Path("app/my pins.lock").write_text("# kerns==2.0\nhelper==1.0\nKerns==2.0\n")
    code, (error, fix) = action(
        gpu="H100", locks="good.lock\nmy pins.lock\n", working_directory="app"
    )
    assert code == 1
    assert error.startswith("::error file=app/my pins.lock,line=3,title=Does not run::kerns 2.0 ")
    assert "H100" in error
    assert fix == "::notice file=app/my pins.lock,title=Smallest fix::kerns: 2.0 -> 1.0"


def test_what_could_not_be_checked_fails_the_step_too(action):
    Path("requirements.lock").write_text("helper==1.0\nkerns==9.9\n")
    code, (warning,) = action(gpu="A100")
    assert code == 3
    assert warning.startswith("::warning file=requirements.lock,line=2,title=Could not check::")


def test_bad_input_is_an_error_and_reaches_no_shell(action):
    Path("requirements.lock").write_text("helper==1.0\n")
    code, (error,) = action(gpu="$(touch made)")
    assert (code, error.startswith("::error title=cudaresolve check::")) == (2, True)
    assert not Path("made").exists()


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("a-b-c==2.0\nA_B==1.0 ; os_name == 'nt'\na.b[x]==2.0 \\\n", 3),
        ("other==1\na-b @ https://example.invalid/a.zip\n", 2),
        (
            '[[p]]\nname = "a-b"\nversion = "1.0"\n[[package]]\nname = "a-b"\nversion = "2.0"\n',
            5,
        ),
        ('[[packages]]\r\nname = "a-b"\r\ndirectory = { path = "." }\r\n', 2),
        (
            "@EXPLICIT\nfile:///c/linux-64/liba-b-2.0-0.conda\nfile:///c/linux-64/a-b-2.0-0.conda\n",
            3,
        ),
        ("package:\n- name: a-b\n  version: '1.0'\n- name: a-b\n  version: '2.0'\n", 4),
        ("a-b-c==2.0\n", None),
    ],
)
def test_the_line_is_found_in_each_format(text, line):
    assert SCRIPT["line_of"]({"name": "a-b", "version": "2.0"}, text) == line


def test_a_wheel_of_a_conda_lock_is_found_in_its_pip_part(monkeypatch):
    monkeypatch.delenv("GITHUB_WORKSPACE", raising=False)
    Path("env.lock").write_text("@EXPLICIT\n")
    Path("env.pip.lock").write_text("\nkerns==2.0\n")
    place = SCRIPT["place_of"]({"name": "kerns", "version": "2.0"}, "env.lock")
    assert place == {"file": "env.pip.lock", "line": "2"}


def test_text_cannot_start_another_command():
    text = SCRIPT["annotation"]("error", ["100%", "::stop"], file="a,b:c")
    assert text == "::error file=a%2Cb%3Ac::100%25%0A::stop"
