"""Every command's --help, and the flag that they all share."""

import shlex
import subprocess
import sys

import pytest

from cudaresolve.cli import COMMANDS, make_parser
from cudaresolve.cli.flags import commands_of, flags_of

PAGES = ["", *COMMANDS, "db info", "db build", "db update"]


@pytest.mark.parametrize("command", PAGES)
def test_help_opens_with_a_usage_line_and_two_examples_that_parse(cli, command):
    usage, gap, *examples, end = cli(*command.split(), "--help").out.splitlines()[:5]
    assert usage.startswith(f"usage: cudaresolve {command}")
    assert gap == end == ""
    for example in examples:
        assert example.startswith(f"  cudaresolve {command}")
        words = shlex.split(example.partition(" >")[0].partition(" |")[0], comments=True)[1:]
        assert make_parser(words[0]).parse_args(words).run


@pytest.mark.parametrize("command", COMMANDS)
def test_help_lists_each_flag_once_and_fits_the_terminal(cli, command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    body = cli(command, "--help").out.splitlines()[5:]
    assert max(map(len, body)) <= 80
    for flag in flags_of(commands_of(make_parser(command))[command]):
        assert flag.help
        assert sum(f"{line}  ".startswith(f"  {flag}  ") for line in body) == 1


def test_the_everyday_flags_come_first(cli):
    text = cli("lock", "--help").out
    assert text.index("  --gpu GPU") < text.index("  --relax") < text.index("  --format")


def test_a_wrong_flag_gets_one_line_of_usage(cli):
    result = cli("lock", "--gpu")
    assert result.code == 2
    assert result.err.splitlines() == [
        "usage: cudaresolve lock [FOLDER|FILE|NAME ...] [options]",
        "cudaresolve lock: error: argument --gpu: expected one argument",
    ]


@pytest.mark.parametrize("line", ["lock -v", "why -v x", "db -v info", "db info --verbose"])
def test_every_command_takes_verbose(line):
    words = line.split()
    assert make_parser(words[0]).parse_args(words).verbose
    quiet = [word for word in words if not word.startswith("-")]
    assert not make_parser(words[0]).parse_args(quiet).verbose


def test_help_is_not_loaded_unless_it_is_shown():
    command = [sys.executable, "-v", "-m", "cudaresolve", "detect", "--gpu", "L4", "--driver=550"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "cudaresolve.cli.parser" in loaded
    assert "cudaresolve.cli.help_text" not in loaded
