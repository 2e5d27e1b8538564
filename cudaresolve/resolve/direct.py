"""Requirements given by URL, path or repository, each as the only release of its project."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from copy import copy
from functools import partial
from urllib.parse import parse_qs, quote

from packaging.requirements import Requirement
from packaging.utils import InvalidName, canonicalize_name, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from cudaresolve.build.git import GitUrl, Remote
from cudaresolve.build.sources import Permission
from cudaresolve.dependencies import applicable, applies, walk
from cudaresolve.errors import CudaResolveError, IncompatibleError, InputError, UnfinishedError
from cudaresolve.index.files import File, Location, Release, filename_of, version_in
from cudaresolve.metadata import Metadata
from cudaresolve.names import normalize
from cudaresolve.net.credentials import inert
from cudaresolve.net.remote import RemoteArchive, local_path
from cudaresolve.resolve.pool import STUB
from cudaresolve.resolve.request import Line, Request
from cudaresolve.resolve.solver import lock_tools
from cudaresolve.target.host import Host
from cudaresolve.workspace import Workspace


@contextmanager
def _placed(line: Line) -> Iterator[None]:
    try:
        yield
    except CudaResolveError as error:
        error.details += (f"required by {line.origin}",)
        raise


class Direct:
    """Gathers the releases. A line whose marker leaves out the target is never fetched."""

    def __init__(self, base: Request, workspace: Workspace, host: Host, editable: Collection[str]):
        self._base = base
        self.releases: dict[str, Release] = {}
        self.editable: set[str] = set()
        self._workspace = workspace
        self._repository = workspace.repository
        self._host = host
        self._editable_urls = editable
        self._lines: dict[str, Line] = {}
        self._overridden: set[str] = set()

    def settle(self, lines: Iterable[Line], overriding: bool = False) -> list[Line]:
        """The lines with names and without logins. An overriding URL outranks any other."""
        settled = []
        for line in lines:
            marker = line.requirement.marker
            if not line.requirement.url:
                settled.append(line)
            elif applies(marker, self._host.markers):
                with _placed(line):
                    settled.append(self._add(line, overriding))
        return settled

    def requirements_of(self, project: Line) -> list[Line]:
        """What a folder requires, without the project itself."""
        metadata = self.metadata_of(project)
        return self.requirements_in(metadata, project.file, project.requirement.extras)

    def metadata_of(self, project: Line) -> Metadata:
        """What a folder says of itself."""
        with _placed(project):
            return self._metadata(self._file(project), project.name)

    def requirements_in(self, metadata: Metadata, file: str, chosen: Iterable[str]) -> list[Line]:
        """What a project requires with some extras, as lines of its `file`."""
        extras = set(map(normalize, chosen))
        if unknown := extras - set(map(normalize, metadata.extras)):
            details = [f"it has: {', '.join(metadata.extras) or 'none'}"]
            raise InputError(f"{file} has no extra {min(unknown)!r}", details=details)
        return [Line(found, file) for found in self._required(metadata, extras)]

    def follow(self, lines: Iterable[Line]) -> None:
        """Admit the URLs that such a project itself requires: the user has chosen to trust it."""
        todo = [line for line in lines if line.requirement.url]
        seen = set()
        for line in todo:
            key = (line.name, frozenset(line.requirement.extras))
            file = self.releases[line.name].files[0]
            if key in seen or (file.is_wheel and self._host.rank(file.tag) is None):
                continue
            seen.add(key)
            for found in self._required(self._metadata(file, line.name), line.requirement.extras):
                if found.url:
                    todo.append(inner := Line(copy(found), f"{line.name} ({line.origin})"))
                    inner.requirement.url = inert(found.url)
                    if inner.name not in self.releases:
                        with _placed(inner):
                            if "file:" in found.url[:9] and "file:" not in file.url[:9]:
                                raise InputError(f"{line.name} names a file on this machine")
                            self._add(inner, overriding=False)

    def _required(self, metadata: Metadata, extras: Iterable[str]) -> list[Requirement]:
        """What a project and these extras require of others. It may gather its own extras."""
        own = normalize(metadata.name)

        def required_by(name: str, extra: str) -> list[Requirement]:
            return applicable(metadata, self._host.markers, extra) if name == own else []

        try:
            reached = walk([(own, e) for e in ("", *sorted(map(normalize, extras)))], required_by)
        except ValueError as error:
            text = f"{metadata.name} has a requirement that is not valid"
            raise UnfinishedError(text, details=str(error).splitlines()[:1]) from error
        others = [copy(r) for found in reached.values() for r in found if normalize(r.name) != own]
        for requirement in others:
            requirement.marker = None
        return list(dict.fromkeys(others))

    def _metadata(self, file: File, name: str) -> Metadata:
        """`name` is empty where only the project itself can tell it."""
        catalog, policy = self._workspace.catalog, self._base.policy
        if file.is_wheel and not self._repository.corrections:
            record = catalog.record(_project_of(file), file.sha256 or "")
            if record:
                return record.metadata
        if (
            not file.is_wheel
            and catalog.source_info(name, file).is_stub
            and name not in policy.allow_build
        ):
            raise IncompatibleError(f"{file.filename} {STUB.text}", details=STUB.details)
        source = Release(name, Version("0"), Location(file.url), lambda: [file])
        tools = partial(lock_tools, self._base, self._workspace, source)
        permission = Permission(tools, name in policy.allow_build) if policy.runs_builds else None
        return catalog.metadata(name, file, self._host.python, permission)

    def _add(self, line: Line, overriding: bool) -> Line:
        file = self._file(line)
        is_editable = line.requirement.url in self._editable_urls
        if is_editable and (file.sha256 or file.is_wheel):
            raise InputError(f"-e takes a folder or a repository, and {file.filename} is neither")
        name, version = self._identify(file, line)
        given = line.requirement
        requirement = Requirement(given.name or name)
        requirement.extras, requirement.marker, requirement.url = (
            given.extras,
            given.marker,
            file.url,
        )
        line = line._replace(requirement=requirement)
        if line.name != name:
            raise InputError(f"{file.url} holds {name}, not {line.name}")
        if name not in self.releases or overriding:
            self.releases[name] = Release(name, version, Location(file.url), lambda: [file])
            self._lines[name] = line
            if overriding:
                self._overridden.add(name)
        elif self.releases[name].files[0].url != file.url and name not in self._overridden:
            raise InputError(
                f"{name} is given two different locations",
                details=[f"{x.origin}: {x.requirement.url}" for x in (self._lines[name], line)],
            )
        if is_editable:
            self.editable.add(name)
        return line

    def _identify(self, file: File, line: Line) -> tuple[str, Version]:
        if file.is_wheel:
            return parse_wheel_filename(file.filename)[:2]
        metadata = self._metadata(file, line.name)
        try:
            return canonicalize_name(metadata.name, validate=True), Version(metadata.version)
        except (InvalidName, InvalidVersion) as error:
            raise InputError(f"{file.url} has no valid name and version: {error}") from error

    def _file(self, line: Line) -> File:
        client = self._workspace.client
        address, _, fragment = client.adopt(line.requirement.url or "").partition("#")
        given = {key: values[0] for key, values in parse_qs(fragment).items()}
        inner = f"#subdirectory={quote(given['subdirectory'])}" if "subdirectory" in given else ""
        hashes = {given["sha256"].lower()} if "sha256" in given else set(line.hashes)
        filename = filename_of(client.credentials.expand(address))
        if address.startswith("file:") and not local_path(address).exists():
            hint = "as in pip, a path is taken from the working folder"
            raise InputError(f"{local_path(address)} does not exist", hints=[hint])
        is_repository = address.startswith("git+")
        if is_repository or (address.startswith("file:") and local_path(address).is_dir()):
            if hashes:
                raise InputError("a folder or a repository has no hash to check")
            return File(filename, (self._pinned(address) if is_repository else address) + inner)
        if not address.startswith(("http://", "https://", "file:")):
            raise InputError(f"{address.partition(':')[0]}: URLs cannot be locked")
        return self._with_hash(File(filename, address + inner), hashes, line)

    def _with_hash(self, file: File, stated: set[str], line: Line) -> File:
        """An archive with the hash of its bytes, which has to be one of any that are stated."""
        if file.is_wheel and not _is_wheel_name(file.filename):
            raise InputError(f"{file.filename} is not a valid name for a wheel")
        if file.is_wheel and self._host.rank(file.tag) is None:
            return file  # The search will say why, with no download.
        sha256 = self._digest(file, stated)
        if stated and sha256 not in stated & (line.hashes or stated):
            raise InputError(f"{file.filename} has the sha256 {sha256}, which is not the one given")
        return file._replace(sha256=sha256)

    def _pinned(self, address: str) -> str:
        url, workspace = GitUrl.parse(address), self._workspace
        if url.is_pinned:
            return str(url)
        if kept := workspace.commits.get(address):
            return str(url._replace(ref=kept))
        commit = workspace.cache.get("commit", address) if workspace.settings.offline else None
        commit = commit or Remote(url, workspace.client).commit()
        workspace.cache.put("commit", address, commit)
        workspace.commits[address] = commit
        return str(url._replace(ref=commit))

    def _digest(self, file: File, stated: Collection[str]) -> str | None:
        """Of the bytes at the URL. They are fetched again only where they may have changed."""
        workspace = self._workspace
        archive = self._repository.archive(file._replace(url=file.url.partition("#")[0]))
        if not isinstance(archive, RemoteArchive):
            digest = hashlib.sha256()
            for chunk in archive.chunks():
                digest.update(chunk)
            return digest.hexdigest()
        for sha256 in stated:
            record = workspace.catalog.record(_project_of(file), sha256)
            if record and record.filename == file.filename:
                return sha256
        kept = workspace.cache.get("digest", file.url)
        if kept and (workspace.settings.offline or kept["sha256"] in stated):
            return str(kept["sha256"])
        version = archive.version()
        if kept and version and version == kept["version"]:
            return str(kept["sha256"])
        if file.is_wheel:
            found: str | None = workspace.catalog.measure(file).sha256
        else:
            found = workspace.sources.info(file).sha256
        workspace.cache.put("digest", file.url, {"sha256": found, "version": version})
        return found


def _project_of(file: File) -> str:
    return normalize(file.filename.partition("-")[0])


def _is_wheel_name(filename: str) -> bool:
    try:
        return bool(version_in(filename, parse_wheel_filename(filename)[0]))
    except ValueError:
        return False
