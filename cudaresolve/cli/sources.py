"""The source flags as `Settings`."""

from __future__ import annotations

import argparse
import os
import re
from pathlib import Path

from cudaresolve.cli import options
from cudaresolve.errors import InputError
from cudaresolve.index.settings import IndexOptions, Traits
from cudaresolve.index.vendors.rows import user_rows
from cudaresolve.net.budget import DEFAULT_BUDGET
from cudaresolve.settings import Settings

# A part with digits and both cases of letters, or a long one in hexadecimal.
_MIXED = r"(?=[\w-]*\d)(?=[\w-]*[a-z])(?=[\w-]*[A-Z])[\w-]{8}"
_TOKEN_IN_PATH = re.compile(rf"\w/(?:{_MIXED}|[\da-f-]{{20}})")


def add_flags(parser: argparse.ArgumentParser) -> None:
    """Add the flags that say where packages come from."""
    options.add(parser, "sources", options.SOURCES)


def _size(text: str) -> int:
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?([KMGT]?)(I?)B?", text.upper())
    if not found:
        raise InputError(f"{text!r} is not a size, such as 500MB or 10GB")
    return int(float(found[1]) * (1024 if found[3] else 1000) ** " KMGT".index(found[2] or " "))


def _mirror(text: str) -> tuple[str, str]:
    name, _, url = text.partition("=")
    if not re.fullmatch(r"[\w.-]+", name) or not url:
        raise InputError("--mirror takes NAME=URL, such as pytorch=https://mirror.example/whl")
    if text in os.environ.get("CUDARESOLVE_MIRROR", "") and _TOKEN_IN_PATH.search(url):
        raise InputError(
            f"the mirror for {name} seems to have a token in its path, and locks name its files",
            hints=["in CUDARESOLVE_MIRROR, write ${NAME} for the token, and set that variable"],
        )
    return name, url


def _origins(args: argparse.Namespace, project: Path) -> tuple[Traits, ...]:
    """Where each address is set, for the message about one that fails."""
    found = []
    addresses = [option for option in options.SOURCES if option.metavar == "URL"]
    flags, variables, table = options.layers(args, addresses)
    for option in addresses:
        for layer, origin in (
            (flags, f"the flag --{option.name}"),
            (variables, f"the variable CUDARESOLVE_{option.dest.upper()}"),
            (table, f"{option.name} in {project}"),
        ):
            value = layer[option.dest] or []
            urls = [value] if isinstance(value, str) else value
            found += [Traits(url, origin=origin) for url in urls]
    return tuple(found)


def settings(args: argparse.Namespace) -> Settings:
    """The settings that the flags, the variables and the project make."""
    given = options.values(args, options.SOURCES)
    path, project = options.project_table(Path.cwd())
    return Settings(
        IndexOptions(
            given.index_url,
            tuple(given.extra_index_url),
            tuple(given.find_links),
            no_index=given.no_index,
            pre=given.pre,
            traits=_origins(args, path),
        ),
        given.offline,
        Path(given.cache_dir).expanduser() if given.cache_dir else None,
        _size(given.max_download) if given.max_download else DEFAULT_BUDGET,
        not given.no_vendor_indexes,
        tuple(map(_mirror, given.mirror)),
        user_rows(project.get("sources", []), str(path)),
        tuple(given.third_party),
    )
