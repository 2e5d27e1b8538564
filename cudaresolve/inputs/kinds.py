"""Telling what an argument is: conda's or pip's, and a file or a package's name."""

from __future__ import annotations

import os
import re

_FILE_ENDINGS = (".txt", ".in", ".pip", ".lock", ".toml", ".yml", ".yaml", ".cfg", "setup.py")
_ARCHIVE_ENDINGS = (".whl", ".tar.gz", ".zip")


def is_yaml(path: str) -> bool:
    """Whether a name is that of an environment.yml or a conda-lock.yml."""
    return path.lower().endswith((".yml", ".yaml"))


def is_explicit(text: str) -> bool:
    """Whether a text is conda's explicit list of packages."""
    return bool(re.search(r"^@EXPLICIT[ \t]*$", text, re.MULTILINE))


def is_conda_package(what: str) -> bool:
    """Whether this is a conda package's file, or a spec with its channel."""
    return bool(re.search(r"\.(conda|tar\.bz2)(#.*)?$|^[^\[]*::", what))


def is_input_file(word: str) -> bool:
    """Whether a word names a file of requirements. Otherwise it is a requirement, as for pip."""
    if word.partition("#")[0].lower().endswith(_ARCHIVE_ENDINGS) or word.startswith("git+"):
        return False
    if os.path.exists(word):
        return not os.path.isdir(word)
    is_place = bool(re.match(r"[^@\s]*[/\\]|https?:", word)) and not word.endswith("]")
    return word == "-" or is_place or word.lower().endswith(_FILE_ENDINGS)
