"""From a lock's pin to the very file that an installer would take on the target."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from packaging.version import Version

from cudaresolve.binaries.facts import Contents
from cudaresolve.compat import rules
from cudaresolve.compat.package import Package
from cudaresolve.compat.reasons import Kind, Reason
from cudaresolve.errors import InputError, UnfinishedError
from cudaresolve.formats.locked import LockedPin, parse_version
from cudaresolve.index.files import File, Release, normalize
from cudaresolve.index.git import GitUrl
from cudaresolve.index.metadata import Metadata
from cudaresolve.index.sources import SimpleIndex
from cudaresolve.resolve.model import Build
from cudaresolve.resolve.pool import Pool
from cudaresolve.resolve.provider import Provider
from cudaresolve.resolve.request import Request
from cudaresolve.target.model import Target
from cudaresolve.workspace import Workspace

_NO_VERSION = Version("0")
TO_BUILD = (
    "is built from source as it is installed, so its kernels are not known yet",
    "`cudaresolve install --allow-build` checks a build, and `cudaresolve doctor` an installed one",
)


class Located(NamedTuple):
    pin: LockedPin
    package: Package
    build: Build | None = None
    metadata: Metadata | None = None
    fault: Reason | None = None
    """Set where nothing that the pin allows can be installed on the target."""
    doubt: tuple[str, ...] = ()
    """Why it cannot be judged: the rest of a sentence about it, and then any details."""


@dataclass(eq=False)
class _Listed:
    """The source of a release whose files the lock itself lists."""

    url: str

    def releases(self, project: str) -> list[Release]:
        return []


class Locator:
    def __init__(self, policy: Request, target: Target, workspace: Workspace):
        self._policy = policy
        self._host = target.host
        self._has_gpus = bool(target.gpus)
        self._workspace = workspace
        self._pool = Pool(policy, target, workspace.repository, workspace.catalog)
        self._provider = Provider(self._pool)

    def locate(self, pin: LockedPin) -> Located:
        waived = pin.name in self._policy.cpu_ok
        package = Package(pin.name, pin.version or _NO_VERSION, self._host.platform, None, waived)
        unread = Located(pin, package)
        try:
            found = self._find(unread)
        except (InputError, UnfinishedError) as error:
            doubt = ("could not be read", error.message, *error.details, *error.hints)
            found = unread._replace(doubt=doubt)
        exempt = rules.need_not_be_read(pin.name) and not self._policy.strict
        if found.doubt and exempt and found.doubt is not TO_BUILD:
            return unread._replace(package=replace(package, contents=Contents()))
        return found

    def _find(self, unread: Located) -> Located:
        pin = unread.pin
        if pin.to_build:
            return unread._replace(doubt=TO_BUILD)
        if not (pin.version or pin.url):
            return unread._replace(doubt=("is not pinned to one version",))
        if pin.url and pin.url.startswith("git+") and not GitUrl.parse(pin.url).is_pinned:
            return unread._replace(doubt=("is not pinned to a commit",))
        releases = self._releases(pin)
        if not releases:
            detail = "if it comes from another index, name that with --extra-index-url"
            return unread._replace(doubt=("is on none of the sources", detail))
        builds = [b for release in releases if (b := next(self._allowed(pin, release), None))]
        if not builds:
            return unread._replace(fault=self._no_file(pin, releases))
        # `==1.0` also takes 1.0+cu126, which pip prefers. Between two sources it may take either.
        is_vendor = self._workspace.repository.is_vendor
        builds = [b for b in builds if not is_vendor(b.release.source)] or builds
        top = max((build.version, build.file.is_wheel) for build in builds)
        tied = [self._read(b) for b in builds if (b.version, b.file.is_wheel) == top]
        build = max(tied, key=lambda build: len(build.verdict.problems))
        if not build.file.is_wheel:
            return self._source(unread, build)
        return Located(pin, build.package, build, self._provider.metadata(build))

    def _releases(self, pin: LockedPin) -> list[Release]:
        workspace = self._workspace
        if pin.files or pin.url:
            files = [f._replace(url=workspace.client.adopt(f.url)) for f in _listed_files(pin)]
            source = _Listed(files[0].url)
            return [Release(pin.name, pin.version or _NO_VERSION, source, lambda: files)]

        def is_pinned(release: Release) -> bool:
            return pin.version in (release.version, Version(release.version.public))

        def has_its_number(release: Release) -> bool:
            return release.version.public == (pin.version and pin.version.public)

        if pin.index_url:
            return list(
                filter(is_pinned, SimpleIndex(pin.index_url, workspace.pages).releases(pin.name))
            )
        # `pip freeze` does not say where torch==2.5.1+cu121 came from.
        offered = partial(workspace.repository.with_vendors, pin.name, wanted=has_its_number)
        found = list(filter(is_pinned, offered(everywhere=False)))
        return found or list(filter(is_pinned, offered(everywhere=True)))

    def _allowed(self, pin: LockedPin, release: Release) -> Iterator[Build]:
        """The release's files that both the target and the hashes allow, best first."""
        if pin.hashes:
            known = (self._workspace.catalog.record(pin.name, digest) for digest in pin.hashes)
            measured = {record.filename: record.sha256 for record in known if record}
            named = (f._replace(sha256=f.sha256 or measured.get(f.filename)) for f in release.files)
            files = [file for file in named if not file.sha256 or file.sha256 in pin.hashes]
            release = replace(release, load=lambda: files)
        for file in self._pool.selection(release).files:
            if pin.hashes and not file.sha256:
                if file.is_wheel:
                    self._workspace.catalog.measure(file)
                file = file._replace(sha256=self._workspace.catalog.hash_of(file))
            if not pin.hashes or file.sha256 in pin.hashes:
                yield self._pool.build(release, file)

    def _no_file(self, pin: LockedPin, releases: Sequence[Release]) -> Reason:
        selections = [self._pool.selection(release) for release in releases]
        if pin.hashes and (fitting := [file for s in selections for file in s.files]):
            detail = f"{fitting[0].filename} fits, but the lock does not have its hash"
            return Reason(Kind.FILE, "has no file for the target among its hashes", (detail,))
        return selections[0].no_wheel(self._host)

    def _read(self, build: Build) -> Build:
        return self._pool.examine(build) if build.pending and build.file.is_wheel else build

    def _source(self, unread: Located, build: Build) -> Located:
        """Source is read, but never built: checking a lock runs none of its code."""
        info = self._workspace.repository.source_info(build.file)
        package = build.package
        if info.metadata and not unread.pin.version:
            # A line that is only a path or a URL does not say which project it is.
            name, version = normalize(info.metadata.name), parse_version(info.metadata.version)
            waived = name in self._policy.cpu_ok
            package = Package(name, version or _NO_VERSION, package.platform, None, waived)
            build = replace(build, release=replace(build.release, name=name))
            unread = unread._replace(pin=unread.pin._replace(name=name, version=version))
        for_gpu = info.has_cuda_source or package.rules.must_hold
        if for_gpu and self._has_gpus and not package.cpu_ok:
            return Located(unread.pin, package, build, info.metadata, doubt=TO_BUILD)
        return Located(unread.pin, replace(package, contents=Contents()), build, info.metadata)


def _listed_files(pin: LockedPin) -> list[File]:
    if pin.files:
        # A lock does not say whether its index serves metadata apart. Asking costs one request.
        return [file._replace(has_metadata=not pin.url) for file in pin.files]
    assert pin.url
    name = unquote(urlsplit(pin.url).path.rstrip("/").rpartition("/")[2])
    only = next(iter(pin.hashes)) if len(pin.hashes) == 1 else None
    return [File(name, pin.url.partition("#")[0] if name.endswith(".whl") else pin.url, only)]
