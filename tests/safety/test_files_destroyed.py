"""A lock replaces only a file of its own kind."""

from pathlib import Path

import pytest

from tests.conda.channel import builds
from tests.safety.helping import A100, ENVIRONMENT, PROJECT, T4, add_broken_pin

OTHERS = {
    "pyproject.toml": PROJECT,
    "environment.yml": ENVIRONMENT,
    "train.py": "import torch\n\nprint(torch.ones(1))\n",
    "notes.txt": "Ask about the cluster on Monday.\n",
    "Dockerfile": "FROM python:3.11\n",
    "data.json": '{"a": 1}\n',
}


@pytest.fixture(params=OTHERS)
def other(request):
    """The name of one of the user's files, which must still be the same afterwards."""
    Path(request.param).write_text(OTHERS[request.param])
    yield request.param
    assert Path(request.param).read_text() == OTHERS[request.param]


def test_a_fix_replaces_no_other_file(index, cli, other):
    add_broken_pin(index)
    assert cli("check", "a.txt", "--write-fix", other, *T4).code == 2


@pytest.mark.parametrize("flags", [(), ("-U",), ("-U", "--format", "requirements")])
def test_a_lock_replaces_no_other_file(index, cli, other, flags):
    index.add("tool", "1.0")
    Path("requirements.txt").write_text("tool\n")
    if other == "pyproject.toml":
        flags += ("--format", "pylock")
    assert cli("lock", *flags, "-o", other, *A100).code == 2


def test_a_conda_lock_replaces_no_other_file(channel, cli, other):
    Path("environment.yml").write_text(ENVIRONMENT)
    assert cli("lock", "environment.yml", "-U", "-o", other, *A100).code == 2


def test_a_profile_replaces_no_other_file(cli, other):
    assert cli("detect", "-o", other, *A100).code == 2


def test_a_link_to_another_file_is_not_followed_blindly(index, cli, other):
    index.add("tool", "1.0")
    Path("requirements.txt").write_text("tool\n")
    Path("requirements.lock").symlink_to(other)
    assert cli("lock", "-U", *A100).code == 2


def named_targets(*more):
    tables = [
        f'[tool.cudaresolve.targets.{name}]\ngpu = "{gpu}"\ndriver = "580"\n'
        'platform = "linux-x86_64"\nglibc = "2.35"\n' + "".join(more)
        for name, gpu in (("big", "A100"), ("small", "T4"))
    ]
    Path("pyproject.toml").write_text("\n".join(tables))
    Path("environment.yml").write_text(ENVIRONMENT)


def test_two_named_conda_targets_write_two_files(channel, cli):
    named_targets()
    result = cli("lock", "environment.yml")
    assert result.code == 0, result.err
    for name, gpu in (("big", "A100"), ("small", "T4")):
        assert gpu in Path(f"conda-linux-64.{name}.lock").read_text()
        assert "python" in builds(f"conda-linux-64.{name}.lock")


def test_two_targets_that_name_one_file_are_refused(channel, cli):
    named_targets('output = "same.lock"\n')
    assert cli("lock", "environment.yml").code == 2
    assert not Path("same.lock").exists()


@pytest.mark.parametrize("holder", ["a.txt", "fixed.txt"])
def test_a_fix_keeps_the_lines_for_other_platforms(index, cli, holder):
    add_broken_pin(index)
    Path(holder).write_text('kerns==2.0\ncolorama==0.4.6 ; sys_platform == "win32"\n')
    result = cli("check", "a.txt", "--write-fix", "fixed.txt", *T4)
    assert result.code == 1, result.err
    assert 'colorama==0.4.6 ; (sys_platform == "win32")' in Path("fixed.txt").read_text()
    again = cli("check", "fixed.txt", *T4)
    assert again.code == 0, again.out + again.err
