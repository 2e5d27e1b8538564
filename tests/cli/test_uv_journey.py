"""A uv team's journey with the real uv: adoption, a new package, --relax, and CI."""

import re
import shlex
import sys
from pathlib import Path

import pytest
import yaml

from cudaresolve.files import read_toml
from tests.cli.test_uv_project import MAC, PROJECT, PYTHON, TARGETS, add_torch, locked
from tests.installing import TAG, on_linux, uv
from tests.support import ROOT

pytestmark = on_linux
OTHER_PYTHON = "3.10" if PYTHON != "3.10" else "3.11"


@pytest.fixture
def team(index, monkeypatch):
    """torch 2.16.0 needs a newer driver than train has, and 2.8.0 runs on both machines."""
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    index.add("app", "1.0", requires=["torch"])
    add_torch(index, "2.8.0", 12)
    add_torch(index, "2.16.0", 13)
    for version, code in (("0.0.35", "torch_cu12.so"), ("0.0.36", "torch_cu13.so")):
        index.add("kernels", version, {"kernels/_C.so": code}, tag=TAG)
        index.add("kernels", version, {"kernels/__init__.py": b""}, tag=MAC)
    Path("pyproject.toml").write_text(PROJECT)
    return index


def works(*words):
    done = uv(*words)
    assert done.returncode == 0, done.stderr
    return done.stderr


def installed_by_its_own_line(target):
    text = Path("pyproject.toml").read_text()
    works(*shlex.split(re.search(rf"# target {target}: .*\n#   install: uv (.*)", text)[1]))
    folders = Path(".venv").glob("lib/*/site-packages/*.dist-info")
    return dict(folder.stem.split("-") for folder in folders)


def as_the_manual_runs_it_in_ci():
    workflow = re.search("```yaml\n(.*?)```", (ROOT / "docs/guides.md").read_text(), re.DOTALL)[1]
    given = yaml.safe_load(workflow)["jobs"]["kernels"]["steps"][-1]["with"]
    flags = shlex.split(given["args"].replace("3.12", PYTHON))
    return ["check", given["locks"], "--gpu", given["gpu"], "--driver", given["driver"], *flags]


def test_from_adoption_through_a_new_package_to_ci(team, cli):
    works("lock")
    Path("pyproject.toml").write_text(PROJECT + TARGETS)
    assert cli("check", "uv.lock", "--no-fix").code == 1

    locked(cli)
    works("lock")
    assert cli("check", "uv.lock").code == 0
    assert installed_by_its_own_line("train")["torch"] == "2.8.0"

    # The pins are for one Python, so uv installs on no other.
    supported = read_toml("uv.lock")["supported-markers"]
    assert all(f"python_full_version == '{PYTHON}.*'" in marker for marker in supported)
    flags = ["--gpu", "A100", "--driver", "535", "--python-version", OTHER_PYTHON]
    assert "does not cover" in cli("check", "uv.lock", *flags).err

    works("add", "--no-sync", "kernels>=0.0.36")
    assert cli("check", "uv.lock", "--no-fix").code == 1
    assert cli("lock", "-o", "pyproject.toml", "--check").code == 1
    assert cli("lock", "-o", "pyproject.toml").code == 1

    assert "+kernels>=0.0.35" in cli("lock", "-o", "pyproject.toml", "--relax").err
    assert '"kernels>=0.0.35"' in Path("pyproject.toml").read_text()
    works("lock")
    assert installed_by_its_own_line("train")["kernels"] == "0.0.35"

    works("lock", "--check")
    assert cli("lock", "-o", "pyproject.toml", "--check").code == 0
    assert cli("check", "uv.lock").code == 0
    in_ci = cli(*as_the_manual_runs_it_in_ci())
    assert in_ci.code == 0, in_ci.err

    works("remove", "--no-sync", "kernels")
    assert "kernels" not in locked(cli)
    works("lock")
    assert cli("check", "uv.lock").code == 0


@pytest.mark.parametrize("own", ["kernels==0.0.36", "kernels>0.0.35,<1; os_name == 'posix'"])
def test_relax_changes_a_line_wherever_uv_would_meet_it(team, cli, own):
    def project(line):
        lists = f'optional-dependencies.all = ["{line}"]\n[dependency-groups]\ndev = ["{line}"]\n'
        return PROJECT.replace('"app"', f'"app", "{line}"') + lists + TARGETS

    Path("pyproject.toml").write_text(project(own))
    locked(cli, "--relax")
    works("lock")
    assert cli("check", "uv.lock").code == 0
    assert "# Few." in Path("pyproject.toml").read_text()
    assert f'"{own}"' not in Path("pyproject.toml").read_text()


def test_a_line_in_another_members_file_is_left_for_its_owner(team, cli):
    Path("lib").mkdir()
    member = '[project]\nname = "lib"\nversion = "1"\ndependencies = ["kernels>=0.0.36"]\n'
    Path("lib/pyproject.toml").write_text(member + "[tool.uv]\npackage = false\n")
    workspace = '[tool.uv]\nworkspace.members = ["lib"]\nsources.lib.workspace = true\n'
    before = PROJECT.replace('"app"', '"lib"') + workspace + TARGETS
    Path("pyproject.toml").write_text(before)
    result = cli("lock", "-o", "pyproject.toml", "--relax")
    assert (result.code, "lib/pyproject.toml:4" in result.err) == (2, True), result.err
    assert Path("pyproject.toml").read_text() == before
