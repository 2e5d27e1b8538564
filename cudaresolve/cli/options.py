"""Flags that can also be set by a CUDARESOLVE_* variable, or in [tool.cudaresolve]."""

from __future__ import annotations

import argparse
import os
import re
from collections.abc import Iterable
from enum import Enum
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from cudaresolve.errors import InputError
from cudaresolve.files import as_text, read_toml
from cudaresolve.paths import path_from
from cudaresolve.text import is_true


class Shape(Enum):
    """How many values a flag takes."""

    ONE = "store"
    MANY = "append"
    SWITCH = "store_true"


class Option(NamedTuple):
    """A flag, which is also a variable and a key of [tool.cudaresolve]."""

    name: str
    metavar: str | None
    help: str
    shape: Shape = Shape.ONE
    short: str | None = None
    is_path: bool = False
    """In pyproject.toml, such a value is relative to that file."""

    @property
    def dest(self) -> str:
        """The attribute under which argparse stores this option."""
        return self.name.replace("-", "_")


MANY, SWITCH = Shape.MANY, Shape.SWITCH
GPU = [
    Option(
        "gpu", "GPU", 'such as "RTX 4090", sm_89, g5.xlarge, A100@535 or none; repeatable', MANY
    ),
    Option("driver", "VERSION", "the NVIDIA driver, such as 550 or 550.54.14"),
    Option("driver-cuda", "VERSION", "the driver's CUDA version, on Jetson or under cuda-compat"),
    Option(
        "system-cuda", "MAJOR", "the system supplies this CUDA's libraries, as a base image does"
    ),
    Option(
        "target",
        "FILE",
        "a profile from `detect -o`, or a named target; repeatable",
        MANY,
        is_path=True,
    ),
]
HOST = [
    Option("python-version", "VERSION", "such as 3.12 (default: the active Python's)"),
    Option(
        "platform",
        "NAME",
        "linux-x86_64, linux-aarch64, windows-x86_64, macos-arm64 or macos-x86_64",
    ),
    Option("glibc", "VERSION", "the oldest glibc to serve, such as 2.28"),
]
TARGET = GPU + HOST
SOURCES = [
    Option("index-url", "URL", "the package index (default: pip's)", short="-i"),
    Option("extra-index-url", "URL", "another index to search", MANY),
    Option("find-links", "URL", "a page or folder of files", MANY, "-f", is_path=True),
    Option("no-index", None, "use --find-links alone", SWITCH),
    Option("pre", None, "consider pre-releases", SWITCH),
    Option("offline", None, "use the cache alone", SWITCH),
    Option("cache-dir", "DIR", "where pages and measurements are kept", is_path=True),
    Option(
        "max-download", "SIZE", "how much may be downloaded to measure and to build (default: 5GB)"
    ),
    Option("mirror", "NAME=URL", "another address for a vendor's index", MANY),
    Option("no-vendor-indexes", None, "use only the indexes that pip would", SWITCH),
    Option("third-party", "NAME", "also use this index of others' rebuilds, such as astral", MANY),
]
POLICY = [
    Option("extra", "NAME", "also lock this extra of a pyproject.toml", MANY),
    Option("group", "NAME", "also lock this dependency group; or PATH:NAME", MANY),
    Option("no-default-groups", None, "leave out the groups that uv or Poetry would add", SWITCH),
    Option("constraint", "FILE", "a constraints file", MANY, "-c", is_path=True),
    Option("override", "FILE", "requirements that replace packages' own", MANY, is_path=True),
    Option("no-binary", "NAMES", "take these projects, or :all:, as source", MANY),
    Option("only-binary", "NAMES", "take these projects, or :all:, as wheels alone", MANY),
    Option("exclude-newer", "DATE", "ignore files published after this day or time"),
    Option("as-of", "DATE", "prefer the releases of this day; by default your pins tell it"),
    Option("strict", None, "measure every file, taking no other evidence", SWITCH),
    Option("cpu-ok", "NAME", "accept this package without kernels for the target", MANY),
    Option("without", "NAME", "leave this package out, even where another requires it", MANY),
    Option("allow-build", "NAME", "admit this GPU package's source, to be built", MANY),
    Option("resolution", "KIND", "compatible (the default), or newest for plain newest versions"),
    Option("relax", None, "change as few of your pins as it takes, and show the changes", SWITCH),
]
TABLES = ["targets", "sources"]
"""The keys of [tool.cudaresolve] that are tables, and so have no flag."""


def add(parser: argparse.ArgumentParser, title: str, options: Iterable[Option]) -> None:
    """Add some options to a parser, under a title."""
    group = parser.add_argument_group(title)
    for option in options:
        flags = filter(None, (option.short, f"--{option.name}"))
        shown: dict[str, Any] = {"metavar": option.metavar} if option.metavar else {}
        group.add_argument(
            *flags, action=option.shape.value, default=None, help=option.help, **shown
        )


@cache
def project_table(folder: Path) -> tuple[Path, dict[str, Any]]:
    """[tool.cudaresolve] from the nearest pyproject.toml at or above `folder`."""
    for path in (parent / "pyproject.toml" for parent in (folder, *folder.parents)):
        if os.path.isfile(path):
            tools = read_toml(path).get("tool", {})
            table = tools.get("cudaresolve", {}) if isinstance(tools, dict) else None
            if not isinstance(table, dict):
                raise InputError(f"{path}: tool.cudaresolve must be a table")
            return path, table
    return folder, {}


def _may_hold_a_token(urls: str) -> bool:
    from cudaresolve.net.credentials import may_be_secret

    paths = re.findall(r"https?://[^/]*/([^,]*)", urls)
    return any(may_be_secret(part) for path in paths for part in re.split("[/?&=]", path))


def _from_environment(option: Option) -> Any:
    variable = f"CUDARESOLVE_{option.dest.upper()}"
    text = os.environ.get(variable)
    if text and option.metavar == "URL" and _may_hold_a_token(text):
        if "," in text:
            raise InputError(f"{variable} may hold a token, so it can name only one URL")
        text = f"${{{variable}}}"  # A lock then names the variable, and not its value.
    if not text or option.shape is Shape.ONE:
        return text or None
    if option.shape is SWITCH:
        return is_true(text)
    return [part.strip() for part in text.split(",") if part.strip()]


def _from_project(option: Option) -> Any:
    path, values = project_table(Path.cwd())
    known = [option.name for option in TARGET + SOURCES + POLICY]
    for key in values:
        if key not in known + TABLES:
            details = [f"known: {', '.join(known + TABLES)}"]
            raise InputError(f"{path}: unknown key {key!r} in [tool.cudaresolve]", details=details)
    return from_table(option, values, path)


def from_table(option: Option, table: dict[str, Any], path: Path, prefix: str = "") -> Any:
    """The option's value in a table of the file at `path`. Errors put `prefix` before its key."""
    value, where = table.get(option.name), f"{path}: {prefix}{option.name}"
    if value is None or (option.shape is SWITCH and isinstance(value, bool)):
        return value
    if option.shape is SWITCH:
        raise InputError(f"{where} must be true or false")
    many = option.shape is MANY and isinstance(value, list)
    texts = [as_text(item, where) for item in (value if many else [value])]
    if option.is_path:
        texts = [t if "://" in t else path_from(path.parent / os.path.expanduser(t)) for t in texts]
    return texts if option.shape is MANY else texts[0]


def layers(args: argparse.Namespace, options: list[Option]) -> list[dict[str, Any]]:
    """The values from flags, from variables and from the project, in that order of strength."""
    readers = (lambda option: getattr(args, option.dest, None), _from_environment, _from_project)
    return [{option.dest: read(option) for option in options} for read in readers]


def values(args: argparse.Namespace, options: list[Option]) -> argparse.Namespace:
    """Each option from the strongest place that sets it. An unset list is empty."""
    found = layers(args, options)
    merged = argparse.Namespace()
    for option in options:
        unset = {MANY: [], SWITCH: False}.get(option.shape)
        given = (layer[option.dest] for layer in found if layer[option.dest] is not None)
        setattr(merged, option.dest, next(given, unset))
    return merged


def only(*names: str) -> list[Option]:
    """The options of `POLICY` that have these names."""
    return [option for option in POLICY if option.name in names]
