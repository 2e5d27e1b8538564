"""conda's two lock formats: the explicit list of addresses, and conda-lock.yml (version 1)."""

from __future__ import annotations

import hashlib
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from packaging.version import VERSION_PATTERN, Version

from cudaresolve.conda.artifact import Artifact, name_in
from cudaresolve.conda.channels import public
from cudaresolve.conda.environment import read_yaml
from cudaresolve.conda.locking import CondaLock
from cudaresolve.errors import InputError
from cudaresolve.formats.requirements_lock import FORMAT, comment, install_commands
from cudaresolve.index.files import normalize
from cudaresolve.resolve.result import Pin

_ENTRY = re.compile(r"(\S+?)(?:#(?:(?P<md5>[0-9a-f]{32})|(?:sha256:)?(?P<sha>[0-9a-f]{64})))?")
_PIP_PIN = re.compile(rf"^([\w.-]+)==({VERSION_PATTERN})(?=\s|$)", re.MULTILINE | re.VERBOSE)


def is_yaml(path: str) -> bool:
    return path.endswith((".yml", ".yaml"))


def pip_part(path: str) -> str:
    """Where the pip part of an explicit lock goes."""
    return re.sub(r"(\.lock|\.txt)?$", r".pip\1", path, count=1)


def _header(lock: CondaLock, command: str, installs: Sequence[str]) -> list[str]:
    lines = [f"cudaresolve conda lock, format {FORMAT}", f"target: {lock.target}"]
    lines += [f"remake: {command}", *(f"install: {install}" for install in installs)]
    return [comment(line) for line in [*lines, *(f"note: {note}" for note in lock.notes)]]


def explicit(lock: CondaLock, command: str, path: str) -> str:
    installs = [f"conda create -n NAME --file {shlex.quote(path)}"]
    if lock.pip and lock.pip.pins:
        steps = install_commands(lock.pip, pip_part(path))
        installs += [f"conda run -n NAME {step}" for step in steps]
    lines = [*_header(lock, command, installs), f"# platform: {lock.subdir}", "@EXPLICIT"]
    judged = {j.package.name: j for j in lock.judged if not j.artifact.has_no_code}
    for package in lock.packages:
        if (found := judged.get(package.name)) and found.evidence:
            lines.append(comment(f"gpu: {found.kernels}; {found.evidence.value}"))
        lines.append(f"{package.url}#{package.sha256}")
    return "\n".join(lines) + "\n"


def conda_lock(lock: CondaLock, command: str, path: str, sources: Sequence[str]) -> str:
    def row(name: str, version: str, manager: str, **rest: object) -> dict[str, object]:
        start = {"name": name, "version": version, "manager": manager, "platform": lock.subdir}
        return {**start, **rest, "category": "main", "optional": False}

    rows = []
    for package in lock.packages:
        needs = {name_in(d): d[len(name_in(d)) :].strip() for d in package.depends}
        hashes = {k: v for k, v in (("md5", package.md5), ("sha256", package.sha256)) if v}
        rest = {"dependencies": needs, "url": package.url, "hash": hashes}
        rows.append(row(package.name, package.version, "conda", **rest))
    pins = lock.pip.pins if lock.pip else ()
    for pin in pins:
        rest = {"dependencies": {p.name: "*" for p in pins if pin.name in p.via}, **_file(pin)}
        rows.append(row(pin.name, str(pin.version), "pip", **rest))
    digest = hashlib.sha256(repr(rows).encode()).hexdigest()
    metadata: dict[str, object] = {
        "content_hash": {lock.subdir: digest},
        "channels": [{"url": url.rstrip("/"), "used_env_vars": []} for url in lock.channels],
        "platforms": [lock.subdir],
        "sources": list(sources),
    }
    header = _header(lock, command, [f"micromamba create -n NAME -f {shlex.quote(path)}"])
    if others := _other_platforms(Path(path), lock.subdir):
        rows += others["package"]
        metadata["content_hash"] = {**others["content_hash"], lock.subdir: digest}
        metadata["platforms"] = sorted({str(row["platform"]) for row in rows})
        rows.sort(key=lambda row: str(row["platform"]))
    body = yaml.safe_dump({"version": 1, "metadata": metadata, "package": rows}, sort_keys=False)
    return "\n".join([*header, body])


def _other_platforms(path: Path, subdir: str) -> dict[str, Any] | None:
    """One conda-lock.yml can serve several platforms, and locking one must not lose the rest."""
    try:
        document = yaml.safe_load(path.read_bytes())
        rows = [row for row in document["package"] if row["platform"] != subdir]
        return {"package": rows, "content_hash": dict(document["metadata"]["content_hash"])}
    except (OSError, yaml.YAMLError, LookupError, TypeError, ValueError):
        return None


def _file(pin: Pin) -> dict[str, Any]:
    file = pin.files[0]
    if pin.to_build or not file.sha256:
        raise InputError(
            f"conda-lock.yml cannot hold {pin.name}, which is not a finished file with a hash",
            hints=["write an explicit lock, whose pip part can"],
        )
    url = public(file.url)
    own = {"source": {"type": "url", "url": url}} if pin.source == file.url else {}
    return {"url": url, "hash": {"sha256": file.sha256}, **own}


class Locked(NamedTuple):
    """What an existing lock installs. Of a conda package it knows only the address and hashes."""

    packages: list[Artifact]
    pip: list[str]
    """Requirement lines."""
    pip_text: str = ""
    """The pip part of an explicit lock."""

    @property
    def pip_versions(self) -> dict[str, Version]:
        pins = _PIP_PIN.findall("\n".join([*self.pip, self.pip_text]))
        return {normalize(name): Version(version) for name, version, *_ in pins}


def _text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text") from error


def remake_line(path: Path) -> str | None:
    """The command in the header of a lock of our own."""
    found = re.search(r"^# remake: (.*)", _text(path), re.MULTILINE)
    return found[1] if found else None


def read_lock(path: Path, subdir: str, may_be_empty: bool = False) -> Locked:
    locked = _read_conda_lock(path, subdir) if is_yaml(path.name) else _read_explicit(path)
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

    text, beside = _text(path), Path(pip_part(str(path)))
    packages = list(entries(text))
    # A pip part that the header does not name is left over from an earlier lock.
    if re.search(r"^# install: .* pip install ", text, re.MULTILINE):
        return Locked(packages, [f"-r {beside.name}"], _text(beside) if beside.exists() else "")
    return Locked(packages, [])


def _read_conda_lock(path: Path, subdir: str) -> Locked:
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
