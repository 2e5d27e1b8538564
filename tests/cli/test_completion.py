"""The scripts of `cudaresolve completion`, run by the shells that they are for."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from cudaresolve.cli import COMMANDS

_ASK = """\
source ./script
COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _cudaresolve; printf '%s\\n' "${COMPREPLY[@]}"
"""


def shell(name, *words):
    if os.name == "nt" or not shutil.which(name):
        pytest.skip(f"needs {name}")
    env = os.environ | {"HOME": os.getcwd()}
    done = subprocess.run([name, *words], env=env, capture_output=True, text=True, check=True)
    return [line.partition("\t")[0] for line in done.stdout.splitlines() if line]


@pytest.fixture(params=["bash", "fish"])
def complete(request, cli):
    Path("script").write_text(cli("completion", request.param).out)

    def run(line):
        if request.param == "bash":
            return shell("bash", "-c", _ASK, "bash", *line.split(" "))
        found = shell("fish", "--no-config", "-c", f"source ./script; complete -C '{line}'")
        # fish also offers the words that merely hold the same letters.
        return [word for word in found if word.startswith(line.split(" ")[-1])]

    return run


def test_commands_are_completed(complete):
    assert set(complete("cudaresolve ")) == set(COMMANDS)
    assert complete("cudaresolve loc") == ["lock"]


def test_each_command_has_its_own_flags(complete):
    assert complete("cudaresolve install --dry-r") == ["--dry-run"]
    assert complete("cudaresolve lock --outp") == ["--output"]
    assert complete("cudaresolve check --dry-r") == []


def test_a_subcommand_is_completed_with_its_flags(complete):
    assert complete("cudaresolve db bui") == ["build"]
    assert complete("cudaresolve db build --shar") == ["--shard"]


def test_help_in_colour_changes_nothing(cli, monkeypatch):
    plain = cli("completion", "bash").out
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert cli("completion", "bash").out == plain


def test_zsh_registers_the_completion(cli):
    Path("script").write_text(cli("completion", "zsh").out)
    (registered,) = shell("zsh", "-f", "-c", "source ./script; print $_comps[cudaresolve]")
    assert "_cudaresolve" in registered
