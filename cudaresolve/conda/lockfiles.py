"""conda's two lock formats: the explicit list of addresses, and conda-lock.yml (version 1)."""

from __future__ import annotations

import hashlib
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from packaging.version import VERSION_PATTERN, Version

from cudaresolve.conda.artifact import SUBDIRS, Artifact, name_in
from cudaresolve.conda.channels import public
from cudaresolve.conda.condarc import read_yaml
from cudaresolve.conda.judging import CondaPackage
from cudaresolve.errors import InputError
from cudaresolve.files import FileKind, read_text
from cudaresolve.inputs.kinds import is_explicit, is_yaml
from cudaresolve.locks import requirements_lock
from cudaresolve.locks.destination import Output
from cudaresolve.locks.existing_lock import PINS
from cudaresolve.locks.places import literal_url
from cudaresolve.locks.requirements_lock import comment, header, install_commands
from cudaresolve.locks.support import beside, support_files
from cudaresolve.names import normalize
from cudaresolve.resolve.result import Lock, Pin

_ENTRY = re.compile(r"(\S+?)(?:#(?:(?P<md5>[0-9a-f]{32})|(?:sha256:)?(?P<sha>[0-9a-f]{64})))?")
_PIP_PIN = re.compile(rf"^([\w.-]+)==({VERSION_PATTERN})(?=\s|$)", re.MULTILINE | re.VERBOSE)


def pip_part(path: str) -> str:
    """Where the pip part of an explicit lock goes."""
    return re.sub(r"(\.lock|\.txt)?$", r".pip\1", path, count=1)


def pip_lock(lock: Lock) -> Lock:
    """The part of a lock that pip installs."""
    return replace(
        lock, pins=tuple(pin for pin in lock.pins if not pin.package.is_managed), notes=()
    )


def _conda_pins(lock: Lock) -> Iterator[tuple[Pin, Artifact]]:
    return ((p, p.package.artifact) for p in lock.pins if isinstance(p.package, CondaPackage))


def kind_of(path: str) -> FileKind:
    """The only kind of file that a conda lock may replace at this path."""
    if is_yaml(path):
        return FileKind("a conda-lock.yml", lambda text: bool(re.search(r"(?m)^package:", text)))
    return FileKind("an explicit conda lock", is_explicit)


def outputs(lock: Lock, command: str, path: str, sources: Sequence[str]) -> list[Output]:
    """The files of a conda lock. The one at `path` comes last."""
    if is_yaml(path):
        return [Output(path, _conda_lock(lock, command, path, sources), kind_of(path))]
    files, part = [], beside(pip_lock(lock), pip_part(path))
    installs = [f"conda create -n NAME --file {shlex.quote(path)}"]
    if part.pins:
        text = requirements_lock.dumps(part, command, pip_part(path))
        files = [*support_files(part, pip_part(path)), Output(pip_part(path), text, PINS)]
        installs += [f"conda run -n NAME {step}" for step in install_commands(part, pip_part(path))]
    lines = header(lock, "conda lock", command, installs)
    lines += [f"# platform: {SUBDIRS[lock.target.host.platform]}", "@EXPLICIT"]
    for pin, artifact in _conda_pins(lock):
        if pin.evidence and not artifact.has_no_code:
            lines.append(comment(f"gpu: {pin.kernels}; {pin.evidence.words}"))
        lines.append(f"{artifact.url}#{artifact.sha256}")
    return [*files, Output(path, "\n".join(lines) + "\n", kind_of(path))]


def _conda_lock(lock: Lock, command: str, path: str, sources: Sequence[str]) -> str:
    subdir = SUBDIRS[lock.target.host.platform]

    def row(name: str, version: str, manager: str, **rest: object) -> dict[str, object]:
        start = {"name": name, "version": version, "manager": manager, "platform": subdir}
        return {**start, **rest, "category": "main", "optional": False}

    rows = []
    for _, package in _conda_pins(lock):
        needs = {name_in(d): d[len(name_in(d)) :].strip() for d in package.depends}
        hashes = {k: v for k, v in (("md5", package.md5), ("sha256", package.sha256)) if v}
        rest = {"dependencies": needs, "url": package.url, "hash": hashes}
        rows.append(row(package.name, package.version, "conda", **rest))
    pins = pip_lock(lock).pins
    for pin in pins:
        rest = {"dependencies": {p.name: "*" for p in pins if pin.name in p.via}, **_file(pin)}
        rows.append(row(pin.name, str(pin.version), "pip", **rest))
    digest = hashlib.sha256(repr(rows).encode()).hexdigest()
    metadata: dict[str, object] = {
        "content_hash": {subdir: digest},
        "channels": [{"url": url.rstrip("/"), "used_env_vars": []} for url in lock.channels],
        "platforms": [subdir],
        "sources": list(sources),
    }
    top = header(lock, "conda lock", command, [f"micromamba create -n NAME -f {shlex.quote(path)}"])
    if others := _other_platforms(Path(path), subdir):
        rows += others["package"]
        metadata["content_hash"] = {**others["content_hash"], subdir: digest}
        metadata["platforms"] = sorted({str(row["platform"]) for row in rows})
        rows.sort(key=lambda row: str(row["platform"]))
    body = yaml.safe_dump({"version": 1, "metadata": metadata, "package": rows}, sort_keys=False)
    return "\n".join([*top, body])


def _other_platforms(path: Path, subdir: str) -> dict[str, Any] | None:
    """One conda-lock.yml can serve several platforms, and locking one must not lose the rest."""
    try:
        document = yaml.safe_load(path.read_bytes())
        rows = [row for row in document["package"] if row["platform"] != subdir]
        return {"package": rows, "content_hash": dict(document["metadata"]["content_hash"])}
    except OSError, yaml.YAMLError, LookupError, TypeError, ValueError:
        return None


def _file(pin: Pin) -> dict[str, Any]:
    file = pin.files[0]
    if pin.to_build or pin.wheel or not file.sha256:
        raise InputError(
            f"conda-lock.yml cannot hold {pin.name}, which is not a published file with a hash",
            hints=["write an explicit lock, whose pip part can"],
        )
    url = literal_url(public(file.url))
    own = {"source": {"type": "url", "url": url}} if pin.source == file.url else {}
    return {"url": url, "hash": {"sha256": file.sha256}, **own}


class Locked(NamedTuple):
    """What an existing lock installs. Of a conda package it knows only the address and hashes."""

    packages: list[Artifact]
    pip: list[str]
    """Requirement lines."""

    @property
    def pip_versions(self) -> dict[str, Version]:
        """The version of each project that the pip part pins."""
        pins = _PIP_PIN.findall("\n".join(self.pip))
        return {normalize(name): Version(version) for name, version, *_ in pins}


def read_conda_lock(path: Path, subdir: str, may_be_empty: bool = False) -> Locked:
    """Read either kind of lock, for one platform."""
    locked = _read_yaml_lock(path, subdir) if is_yaml(path.name) else _read_explicit(path)
    others = {package.subdir for package in locked.packages} - {subdir, "noarch"}
    if others or not (locked.packages or may_be_empty):
        holds = f"is for {min(others)}, not" if others else "holds no package for"
        raise InputError(f"{path} {holds} {subdir}", hints=["choose another --platform"])
    return locked


def _artifact(url: str, sha256: str | None, md5: str | None, where: str) -> Artifact:
    if not (artifact := Artifact.at(url)):
        raise InputError(f"{where}: {public(url)!r} is not the address of a conda package")
    return artifact._replace(sha256=sha256, md5=md5)


def _read_explicit(path: Path) -> Locked:
    def entries(text: str) -> Iterator[Artifact]:
        for number, line in enumerate(map(str.strip, text.splitlines()), 1):
            if line and not line.startswith(("#", "@EXPLICIT")):
                found = _ENTRY.fullmatch(line)
                url, sha256, md5 = found.group(1, "sha", "md5") if found else (line, None, None)
                yield _artifact(url, sha256, md5, f"{path}:{number}")

    text, part = read_text(path), Path(pip_part(str(path)))
    packages = list(entries(text))
    # A pip part that the header does not name is left over from an earlier lock.
    if re.search(r"^# install: .* pip install ", text, re.MULTILINE):
        return Locked(
            packages, read_text(part).splitlines() if part.exists() else [f"-r {part.name}"]
        )
    return Locked(packages, [])


def _read_yaml_lock(path: Path, subdir: str) -> Locked:
    document, locked = read_yaml(path), Locked([], [])
    if not isinstance(document, dict) or document.get("version") != "1":
        hints = [f"if it is an environment file, lock it: cudaresolve lock {path}"]
        raise InputError(f"{path} is not a conda-lock.yml of version 1", hints=hints)
    try:
        for row in (row for row in document["package"] if row["platform"] == subdir):
            hashes = row.get("hash") or {}
            if row["manager"] == "conda":
                where = str(path)
                locked.packages.append(
                    _artifact(row["url"], hashes.get("sha256"), hashes.get("md5"), where)
                )
            else:
                digest = f" --hash=sha256:{hashes['sha256']}" if "sha256" in hashes else ""
                source = row.get("source")
                which = f" @ {source['url']}" if source else f"=={row['version']}"
                locked.pip.append(f"{row['name']}{which}{digest}")
    except (LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is damaged: a package lacks {error}") from error
    return locked
