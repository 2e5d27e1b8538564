"""Named targets, and the target with no GPU."""

import json
import re
import shlex
from pathlib import Path

import pytest

from tests.installing import require
from tests.support import HOST

PROJECT = """\
[tool.cudaresolve]
python-version = "3.11"
platform = "linux-x86_64"
glibc = "2.35"

[tool.cudaresolve.targets.new]
gpu = "H100"
driver = 580

[tool.cudaresolve.targets.old]
target = "old.toml"

[tool.cudaresolve.targets.ci]
gpu = "none"
without = ["extra"]
output = "ci.lock"
"""


def torch_in(path):
    return re.search(r"^torch==(\S+)", Path(path).read_text(), re.MULTILINE)[1]


@pytest.fixture
def project(index):
    index.add_torch("2.7.0", 12)
    index.add_torch("2.16.0", 13)
    index.add("extra", "1")
    require("torch", "extra")
    Path("old.toml").write_text('gpus = ["V100"]\ndriver = "550"\n')
    Path("pyproject.toml").write_text(PROJECT)


def written():
    return {p.name for p in Path().iterdir()} - {"requirements.txt", "old.toml", "pyproject.toml"}


def test_one_run_locks_every_named_target(project, cli):
    assert cli("lock").code == 0
    assert {name: torch_in(name) for name in written()} == {
        "requirements.new.lock": "2.16.0",
        "requirements.old.lock": "2.7.0",
        "ci.lock": "2.16.0",
    }
    assert "extra==" in Path("requirements.old.lock").read_text()
    assert "extra==" not in Path("ci.lock").read_text()
    assert cli("lock", "--check").code == 0
    Path("ci.lock").unlink()
    result = cli("lock", "--check", "--json")
    states = {lock["name"]: lock["up_to_date"] for lock in json.loads(result.out)["locks"]}
    assert (result.code, states) == (1, {"new": True, "old": True, "ci": False})


def test_each_lock_is_made_again_by_its_own_command(project, cli):
    cli("lock")
    for path in map(Path, written()):
        text = path.read_text()
        path.unlink()
        assert cli(*shlex.split(re.search("remake: cudaresolve (.*)", text)[1])).code == 0
        assert path.read_text() == text


@pytest.mark.parametrize(
    ("flags", "names"),
    [
        ("--target old", "requirements.old.lock"),
        ("--target old -o mine.lock", "mine.lock"),
        ("--target old --target new -o mine.lock", "mine.old.lock mine.new.lock"),
        ("--all-targets --format pylock", "pylock.new.toml pylock.old.toml pylock.ci.toml"),
        ("--target old.toml", "requirements.lock"),
        ("--gpu T4 --driver 550", "requirements.lock"),
    ],
)
def test_the_names_of_the_locks(project, cli, flags, names):
    assert cli("lock", *flags.split()).code == 0
    assert written() == set(names.split())


def test_one_failure_writes_no_lock(project, cli):
    require("torch>=2.16")
    result = cli("lock")
    assert (result.code, written()) == (1, set())
    assert "for the target old" in result.err


@pytest.mark.parametrize(
    ("more", "flags", "message"),
    [
        ("", "-o -", "only one target"),
        ("", "--target neu", "named targets: new, old, ci"),
        ("", "--all-targets --gpu T4", "cannot be combined"),
        ("", "--gpu none --gpu T4", "cannot be combined"),
        ("gpus = 1", "", "unknown key 'gpus' in [tool.cudaresolve.targets.ci]"),
        ("glibc = 2.30", "", "targets.ci.glibc must be a string"),
        ('[tool.cudaresolve.targets."../x"]', "", "letters, digits"),
        (
            '[tool.cudaresolve.targets.x]\ngpu = "none"\noutput = "ci.lock"',
            "",
            "ci and x both write ci.lock",
        ),
    ],
)
def test_mistakes_are_named(project, cli, more, flags, message):
    Path("pyproject.toml").write_text(PROJECT + more)
    result = cli("lock", *flags.split())
    assert (result.code, written()) == (2, set()) and message in result.err


def test_other_commands_take_a_name_from_any_folder(project, cli, monkeypatch):
    Path("pyproject.toml").write_text(PROJECT.replace("glibc", 'target = "old"\nglibc'))
    Path("inner").mkdir()
    monkeypatch.chdir("inner")
    assert json.loads(cli("detect", "--json").out)["gpus"] == ["V100 (sm_70)"]
    both = json.loads(cli("detect", "--json", "--target", "ci", "--target", "new").out)
    assert (both["gpus"], both["driver"]) == (["H100 (sm_90)"], "580")


def test_a_cpu_target_needs_no_driver_and_takes_a_cpu_build(index, cli):
    index.add_torch("2.7.0", 12)
    index.add("torch", "2.8.0", {"torch/lib/libtorch_cpu.so": "torch_cpu_new.so"})
    require("torch")
    assert cli("detect", "--gpu", "none", *HOST, "-o", "cpu.toml").code == 0
    assert "driver" not in Path("cpu.toml").read_text()
    result = cli("lock", "--target", "cpu.toml", "-o", "-")
    assert result.pins == {"torch": "2.8.0"}
    assert "# target: no GPU; Python 3.11" in result.out and "--gpu none" in result.out
