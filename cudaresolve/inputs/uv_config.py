"""Where uv's settings are: in variables, in the project, and in the user's own files."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from cudaresolve.files import read_toml
from cudaresolve.inputs.pyproject import Project, Table
from cudaresolve.paths import path_from
from cudaresolve.text import is_true

_TEXTS = ("index-strategy", "prerelease", "resolution", "exclude-newer")
_SWITCHES = ("no-binary", "no-build", "no-sources")
_LISTS = ("no-binary-package", "no-build-package", "no-sources-package")
_NAMED = re.compile(r"([\w.-]+)=(.+)")


class Layer(NamedTuple):
    """The settings in one file, or in one variable."""

    table: Table
    file: str
    folder: Path = Path()
    """What its paths count from."""
    is_personal: bool = False
    """Whether it is the user's own, and not a part of the project."""


def project_layer(project: Project) -> Layer:
    """A project's [tool.uv]."""
    return Layer(project.tool("uv"), project.file, project.folder)


def layers(root: Project) -> list[Layer]:
    """All that holds for a workspace, strongest first."""
    found = _variables()
    if named := os.environ.get("UV_CONFIG_FILE"):
        return [*found, _file(Path(named), is_personal=True)]
    if is_true(os.environ.get("UV_NO_CONFIG", "")):
        return found
    # As in uv, a uv.toml takes the place of the settings in the pyproject.toml beside it.
    own = root.folder / "uv.toml"
    found.append(_file(Path(path_from(own))) if os.path.isfile(own) else project_layer(root))
    for candidates in (_user_folders(), _system_folders()):
        files = [folder / "uv" / "uv.toml" for folder in candidates]
        found += [_file(path, is_personal=True) for path in files if os.path.isfile(path)][:1]
    return found


def _file(path: Path, *, is_personal: bool = False) -> Layer:
    return Layer(read_toml(path), str(path), path.parent, is_personal)


def _user_folders() -> list[Path]:
    folder = os.environ.get("APPDATA" if os.name == "nt" else "XDG_CONFIG_HOME")
    return [Path(folder or Path.home() / ".config")]


def _system_folders() -> list[Path]:
    if os.name == "nt":
        return [Path(os.environ.get("PROGRAMDATA", "C:/ProgramData"))]
    folders = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)
    return [*map(Path, folders), Path("/etc")]


def _variables() -> list[Layer]:
    """A layer for each variable, with the table that a uv.toml would have for it."""
    found = []
    names = ("UV_INDEX", "UV_DEFAULT_INDEX", "UV_EXTRA_INDEX_URL", "UV_INDEX_URL", "UV_FIND_LINKS")
    others = [f"UV_{key.upper().replace('-', '_')}" for key in (*_TEXTS, *_SWITCHES, *_LISTS)]
    for name in (*names, "UV_INSECURE_HOST", *others):
        if value := os.environ.get(name, "").strip():
            found.append(Layer(_table(name, value), f"the variable {name}", is_personal=True))
    return found


def _table(variable: str, value: str) -> dict[str, Any]:
    key = variable.removeprefix("UV_").lower().replace("_", "-")
    if key in _SWITCHES:
        return {key: is_true(value)}
    if key in _TEXTS:
        return {key: False if value == "false" else value}
    if key in _LISTS:
        return {key: value.split()}
    if key == "insecure-host":
        return {"allow-insecure-host": value.split()}
    if key == "find-links":
        return {key: value.split(",")}
    # Where a variable holds one URL, a lock can name the variable, and keep any token out.
    is_one_url = re.fullmatch(r"(https?|file)://\S+", value)
    words = [f"${{{variable}}}"] if is_one_url else value.split()
    if key == "index-url":
        return {key: words[0]}
    if key == "extra-index-url":
        return {key: words}
    return {"index": [_index(word) | {"default": key == "default-index"} for word in words]}


def _index(word: str) -> dict[str, Any]:
    named = _NAMED.fullmatch(word)
    return {"name": named[1], "url": named[2]} if named else {"url": word}
