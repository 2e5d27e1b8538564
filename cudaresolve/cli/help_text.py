"""The text of --help: a usage line, two examples, the everyday flags, and then the rest."""

from __future__ import annotations

import argparse
import shutil
import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cudaresolve.cli.flags import Flag, commands_of, flags_of

_COLUMN = 30
"""Where the explanation of a flag starts."""
_WIDEST, _NARROWEST = 100, 60


class Opening(NamedTuple):
    """What a command's help starts with. Each text leaves out the command's own name."""

    usage: str
    examples: dict[str, str]
    """Two command lines, each with what it does."""
    everyday: str = ""
    """The flags that come first, in this order."""


_ELSEWHERE = "--gpu L4 --driver 550"
OPENINGS = {
    "cudaresolve": Opening(
        "COMMAND [options]",
        {
            "run python demo.py": "start a project's script on this machine's GPU",
            f"lock {_ELSEWHERE}": "write a lock for another machine",
        },
    ),
    "cudaresolve run": Opening(
        "[options] COMMAND ...",
        {
            "python demo.py": "install what the project needs, and start it",
            "--relax torchrun train.py": "even if some pins have to move",
        },
        "--relax --allow-build --upgrade --dry-run --python-version --gpu --driver",
    ),
    "cudaresolve lock": Opening(
        "[FOLDER|FILE|NAME ...] [options]",
        {
            "requirements.txt": "for this machine's GPU and driver",
            f"vllm {_ELSEWHERE}": "one package, for another machine",
        },
        "--gpu --driver --python-version --output --upgrade --upgrade-package --relax --check",
    ),
    "cudaresolve install": Opening(
        "[FOLDER|FILE|NAME ...] [options]",
        {
            "torch xformers": "into the active environment, or ./.venv",
            "requirements.txt --relax": "even if some pins have to move",
        },
        "--relax --allow-build --upgrade --dry-run --sync --repair --python --gpu --driver",
    ),
    "cudaresolve check": Opening(
        "[LOCK ...] [options]",
        {
            "requirements.lock": "would it run on this machine?",
            f"uv.lock {_ELSEWHERE}": "and on another?",
        },
        "--gpu --driver --python-version --target --write-fix",
    ),
    "cudaresolve doctor": Opening(
        "[--python PATH | --log FILE] [options]",
        {
            "--imports --run": "judge the active environment, and try it",
            "--log error.txt": "explain a traceback or a build log",
        },
        "--python --log --imports --run --gpu --driver",
    ),
    "cudaresolve why": Opening(
        "NAME [FILE ...] [options]",
        {
            "torch": "why is it not the newest release?",
            "numpy train.txt --lock train.lock": "in another lock",
        },
        "--lock --gpu --driver",
    ),
    "cudaresolve inspect": Opening(
        "LOCK|WHEEL|NAME==VERSION [options]",
        {
            "torch==2.8.0": "which GPUs and drivers run this release?",
            "requirements.lock": "and all of this lock?",
        },
        "--python-version --platform --json",
    ),
    "cudaresolve detect": Opening(
        "[-o PATH] [options]",
        {
            "": "show the GPU, the driver and the Python",
            "-o target.toml": "save them, for --target elsewhere",
        },
        "--output --json",
    ),
    "cudaresolve toolchain": Opening(
        "[PACKAGE] [options]",
        {
            "": "can this machine compile CUDA for its GPU?",
            "--fetch --format sh": "get a toolkit, and print its variables",
        },
        "--fetch --format --gpu --driver",
    ),
    "cudaresolve db": Opening(
        "ACTION [options]",
        {"info": "how much is measured, and how lately?", "update --from db.zip": "get newer data"},
    ),
    "cudaresolve db info": Opening(
        "[options]", {"": "as a table", "--json": "for a script"}, "--json"
    ),
    "cudaresolve db build": Opening(
        "[PROJECT ...] [options]",
        {"--dry-run": "list what is not measured yet", "xformers": "measure one project's wheels"},
        "--dry-run --into",
    ),
    "cudaresolve db update": Opening(
        "--from URL|PATH [options]",
        {"--from db.zip": "from an archive", "--from index_data/measured": "from a checkout"},
        "--from",
    ),
    "cudaresolve completion": Opening(
        "bash|zsh|fish",
        {"bash >> ~/.bashrc": "for every new bash", "fish | source": "for this fish"},
    ),
}


def usage(parser: argparse.ArgumentParser) -> str:
    """How a command is called, in one line."""
    return f"{parser.prog} {OPENINGS[parser.prog].usage}"


def examples(parser: argparse.ArgumentParser) -> list[str]:
    """Whole command lines, each with a comment that says what it does."""
    given = OPENINGS[parser.prog].examples
    commands = {f"{parser.prog} {words}".strip(): purpose for words, purpose in given.items()}
    width = max(map(len, commands))
    return [f"{command:{width}}  # {purpose}" for command, purpose in commands.items()]


def grouped_flags(parser: argparse.ArgumentParser) -> dict[str, list[Flag]]:
    """The flags under their titles. The arguments and the everyday flags come first."""
    flags = flags_of(parser)
    by_name = {name: flag for flag in flags for name in flag.names}
    first = [flag for flag in flags if not flag.names]
    first += [by_name[name] for name in OPENINGS[parser.prog].everyday.split()]
    groups: dict[str, list[Flag]] = {"everyday": first} if first else {}
    for flag in flags:
        if flag not in first:
            groups.setdefault(flag.group or "options", []).append(flag)
    return groups


def page(parser: argparse.ArgumentParser) -> str:
    """All that --help prints."""
    width = min(max(shutil.get_terminal_size().columns - 2, _NARROWEST), _WIDEST)
    lines = [f"usage: {usage(parser)}", ""]
    lines += [f"  {example}" for example in examples(parser)]
    lines += ["", *textwrap.wrap(sentence(parser.description), width)]
    commands = commands_of(parser)
    if commands:
        rows = [(name, own.description or "") for name, own in commands.items()]
        lines += ["", "commands:", *_explained(rows, max(map(len, commands)) + 4, width)]
    for title, flags in grouped_flags(parser).items():
        rows = [(str(flag), flag.help) for flag in flags]
        lines += ["", f"{title}:", *_explained(rows, _COLUMN, width)]
    if parser.epilog:
        lines += ["", *textwrap.wrap(parser.epilog, width)]
    return "\n".join(lines) + "\n"


def sentence(description: str | None) -> str:
    """A command's description, which is a phrase in the list of commands, as a sentence."""
    text = description or ""
    return f"{text[:1].upper()}{text[1:]}."


def _explained(rows: Sequence[tuple[str, str]], column: int, width: int) -> Iterator[str]:
    """Terms, with their explanations wrapped beside them."""
    for term, explanation in rows:
        start = f"  {term}"
        wrapped = textwrap.wrap(explanation, width - column, break_on_hyphens=False)
        if len(start) + 2 > column or not wrapped:
            yield start
            start = ""
        for line in wrapped:
            yield f"{start:{column}}{line}"
            start = ""
