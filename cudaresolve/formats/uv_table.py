"""The [tool.uv] settings that make `uv lock` choose a lock's GPU files."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from cudaresolve.data import parse_toml
from cudaresolve.errors import InputError
from cudaresolve.files import FileKind, read_bytes, read_toml
from cudaresolve.formats import requirements_lock
from cudaresolve.formats.places import Place, literal_url
from cudaresolve.formats.pylock import environment
from cudaresolve.formats.steering import Steering
from cudaresolve.index.settings import default_index
from cudaresolve.resolve.result import Lock, Pin

_END = "# end of cudaresolve's uv settings"
BLOCK = re.compile(rf"^# cudaresolve uv settings, .*?^{_END}\r?$\n?", re.MULTILINE | re.DOTALL)
SETTINGS = FileKind("a file of our uv settings", lambda text: bool(BLOCK.fullmatch(text)))
CONSTRAINT = re.compile(r'"([\w.-]+)==([\w.!+]+)"')


def _steered(lock: Lock) -> list[Pin]:
    """The GPU packages and all that lead to them: another release could bring in other ones."""
    names = {p.name for p in lock.pins if p.evidence or p.to_build or p.package.rules.curated}
    while parents := {via for pin in lock.pins if pin.name in names for via in pin.via} - names:
        names |= parents
    return [pin for pin in lock.pins if pin.name in names or pin.by_url]


def dumps(lock: Lock, command: str | None, filename: str, steering: Steering) -> str:
    import tomli_w

    pins = [pin for pin in _steered(lock) if pin.name not in steering.direct]
    indexes: dict[str, str] = {}
    sources: dict[str, dict[str, str]] = {}
    for pin in pins:
        place = Place.of(pin)
        if pin.by_url or pin.source not in steering.indexes:
            path = place.path(Path(filename).parent)
            if place.sha256:
                sources[pin.name] = {"path": path} if path else {"url": literal_url(place.url)}
        elif steering.indexes != (default_index().rstrip("/") + "/",):
            name = indexes.setdefault(pin.source, f"cudaresolve-{len(indexes) + 1}")
            sources[pin.name] = {"index": name}
    settings: dict[str, Any] = {
        "environments": [environment(lock.target.host)],
        "constraint-dependencies": [f"{pin.name}=={pin.version}" for pin in pins],
        "override-dependencies": list(steering.overrides),
        "exclude-dependencies": list(steering.without),
        "no-build-isolation-package": [pin.name for pin in lock.pins if pin.to_build],
        "sources": sources,
        "index": [{"name": n, "url": literal_url(u), "explicit": True} for u, n in indexes.items()],
    }
    table = {"tool": {"uv": {key: value for key, value in settings.items() if value}}}
    return requirements_lock.joined(
        requirements_lock.header(lock, "uv settings", command, ["uv sync"]),
        [tomli_w.dumps(table).rstrip()],
        requirements_lock.builds(lock),
        [_END],
    )


def merged(path: Path, block: str) -> str:
    """The text of a pyproject.toml, with `block` in place of the earlier one or at the end."""
    read_toml(path)
    project = read_bytes(path).decode(errors="replace")
    newline = "\r\n" if "\r\n" in project else "\n"
    block = block.replace("\n", newline)
    text, count = BLOCK.subn(lambda _: block, project, count=1)
    if not count:
        text = (project.rstrip() + newline * 2).lstrip() + block
    try:
        parse_toml(text.removeprefix("\ufeff"))
    except ValueError as error:
        raise InputError(
            f"{path} has [tool.uv] settings of its own, so it is left as it is",
            details=[str(error)],
            hints=["print the settings with --format uv -o -, and merge them by hand"],
        ) from error
    return text
