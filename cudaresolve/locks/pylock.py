"""A lock as pylock.toml (PEP 751)."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from cudaresolve.files import FileKind, toml_keys
from cudaresolve.locks import requirements_lock
from cudaresolve.locks.places import Place, literal_url
from cudaresolve.locks.requirements_lock import is_ours
from cudaresolve.resolve.result import Lock, Pin
from cudaresolve.target import profile
from cudaresolve.target.host import Host
from cudaresolve.versions import dotted

Table = dict[str, Any]
KIND = FileKind(
    "a pylock.toml", lambda text: is_ours(text, "lock") or "lock-version" in toml_keys(text)
)


def environment(host: Host) -> str:
    """The marker of the systems that a lock was made for."""
    keys = ("sys_platform", "platform_machine", "python_version")
    return " and ".join(f"{key} == '{host.markers[key]}'" for key in keys)


def dumps(lock: Lock, command: str | None = None, filename: str = "pylock.toml") -> str:
    """Return the text of a pylock.toml, with local paths relative to the folder of `filename`."""
    import tomli_w

    host, folder = lock.target.host, Path(filename).parent
    own = {"format": requirements_lock.FORMAT, "remake": command}
    table = {
        "lock-version": "1.0",
        "created-by": "cudaresolve",
        "requires-python": f"=={dotted(host.python[:2])}.*",
        "environments": [environment(host)],
        "packages": [_package(pin, folder) for pin in lock.pins if not pin.to_build],
        "tool": {"cudaresolve": _given(own | {"target": profile.describe(lock.target)})},
    }
    installs = requirements_lock.install_commands(lock, filename)
    return requirements_lock.joined(
        requirements_lock.header(lock, "lock", command, installs),
        [tomli_w.dumps(table).rstrip()],
        requirements_lock.builds(lock),
    )


def _given(table: Table) -> Table:
    return {key: value for key, value in table.items() if value}


def _package(pin: Pin, folder: Path) -> Table:
    place = Place.of(pin)
    own = {"via": pin.via, "kernels": pin.kernels, "evidence": pin.evidence and pin.evidence.value}
    return _given(
        {
            "name": pin.name,
            # The standard forbids a version for a source tree, where it could change.
            "version": place.sha256 and not _has_two_versions(pin) and str(pin.version),
            **_source(pin, place, folder),
            "tool": {"cudaresolve": _given(own)},
        }
    )


def _has_two_versions(pin: Pin) -> bool:
    """Whether a wheel's name has a label that its metadata lacks. pip takes such a one by URL."""
    return bool(pin.metadata and pin.version.local and "+" not in pin.metadata.version)


def _source(pin: Pin, place: Place, folder: Path) -> Table:
    inner = {"subdirectory": place.subdirectory}
    if place.vcs:
        return {
            "vcs": _given(
                {
                    "type": place.vcs,
                    "url": literal_url(place.url),
                    "commit-id": place.commit,
                    **inner,
                }
            )
        }
    if not place.sha256:
        return {"directory": _given({"path": place.path(folder), "editable": pin.editable})}
    file = pin.files[0]
    if file.is_wheel and not _has_two_versions(pin):
        places = (Place.of(pin, number) for number in range(len(pin.files)))
        named = zip(pin.files, places, strict=True)
        return {"wheels": [{"name": f.filename, **_file(p, folder)} for f, p in named]}
    if file.is_wheel or pin.by_url or not _is_standard_sdist(pin):
        return {"archive": _given(_file(place, folder) | inner)}
    return {"sdist": {"name": file.filename, **_file(place, folder)}}


def _file(place: Place, folder: Path) -> Table:
    path = place.path(folder)
    where = {"path": path} if path else {"url": literal_url(place.url)}
    return {**where, "hashes": {"sha256": place.sha256}}


def _is_standard_sdist(pin: Pin) -> bool:
    from packaging.utils import InvalidSdistFilename, parse_sdist_filename

    try:
        return parse_sdist_filename(pin.files[0].filename) == (pin.name, pin.version)
    except InvalidSdistFilename:
        return False
