"""Whether a command's input is a conda one. Every run of these commands asks, so it is cheap."""

from __future__ import annotations

import argparse
import os
import re

_HEAD = 1 << 16
_DEFAULTS = ("environment.yml", "environment.yaml")


def default_environment() -> list[str]:
    if os.path.exists("requirements.txt"):
        return []
    return [name for name in _DEFAULTS if os.path.isfile(name)][:1]


def is_conda_lock(path: str) -> bool:
    if path.endswith((".yml", ".yaml")):
        return True
    if not os.path.isfile(path):  # A pipe can be read only once.
        return False
    try:
        with open(path, "rb") as file:
            return bool(
                re.search(rb"^(\xef\xbb\xbf)?@EXPLICIT\s*$", file.read(_HEAD), re.MULTILINE)
            )
    except OSError:
        return False


def is_conda(args: argparse.Namespace) -> bool:
    """`args` are those of the command's usual parser."""
    if args.command == "inspect":
        return bool(re.search(r"\.(conda|tar\.bz2)(#.*)?$|^[^\[]*::", args.what))
    if args.command == "check":
        return any(map(is_conda_lock, args.locks))
    if args.command in ("lock", "why"):
        return any(name.endswith((".yml", ".yaml")) for name in args.files or default_environment())
    return False
