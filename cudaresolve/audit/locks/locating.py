"""From a lock's pin to the very file that an installer would take on the target."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from packaging.version import Version

from cudaresolve.binaries.archive import LocalArchive
from cudaresolve.binaries.facts import Contents
from cudaresolve.build.git import GitUrl
from cudaresolve.compat.assess import Closure, PackageSet
from cudaresolve.compat.package import Package
from cudaresolve.compat.reasons import Kind, Reason
from cudaresolve.errors import InputError, UnfinishedError
from cudaresolve.files import is_lfs_pointer
from cudaresolve.index.files import File, Location, Release, filename_of, version_in
from cudaresolve.index.sources import SimpleIndex
from cudaresolve.inputs.line_syntax import revealed
from cudaresolve.locks.locked import LockedPin, LockFile, parse_version
from cudaresolve.metadata import Metadata
from cudaresolve.names import normalize
from cudaresolve.net.remote import local_path
from cudaresolve.net.workers import in_parallel
from cudaresolve.resolve.model import Build
from cudaresolve.resolve.pool import STUB, Pool
from cudaresolve.resolve.request import Policy, Request
from cudaresolve.target.model import Target
from cudaresolve.workspace import Workspace

_NO_VERSION = Version("0")
_THREADS = 16
_RECORD = "record:"
TO_BUILD = (
    "is built from source as it is installed, so its kernels are not known yet",
    "`cudaresolve install --allow-build` checks a build, and `cudaresolve doctor` an installed one",
)


class Located(NamedTuple):
    """A pin, with the package that it would install and the file that holds that."""

    pin: LockedPin
    package: Package
    build: Build | None = None


def locate(lock: LockFile, policy: Policy, target: Target, workspace: Workspace) -> list[Located]:
    """Find the file of each pin. `lock` holds the pins for the target alone."""
    pins = [pin for pin in _one_each(lock.pins) if pin.name not in policy.without]
    # A cut-off date limits what a fix may take, and not what the lock already has.
    as_locked = replace(policy, exclude_newer=None, only_final=frozenset())
    request = Request((), policy=as_locked)
    with workspace.progress.doing("reading the pins"):
        found = _from_the_record(pins, request, target, workspace)
        others = [pin for pin in pins if pin not in found]
        locator = _Locator(Pool(request, target, workspace), workspace)
        found.update(zip(others, in_parallel(locator.locate, others, _THREADS), strict=True))
    return [found[pin] for pin in pins]


def _from_the_record(
    pins: Sequence[LockedPin], request: Request, target: Target, workspace: Workspace
) -> dict[LockedPin, Located]:
    """A hash names one file for good, so what is on record of it needs no word from an index."""
    found = {}
    with Workspace(replace(workspace.settings, offline=True), workspace.stated) as offline:
        locator = _Locator(Pool(request, target, offline), offline)
        for pin in pins:
            if pin.hashes and not pin.url:
                located = locator.locate(pin)
                if located.build and not located.package.doubt:
                    found[pin] = located
    return found


def as_set(
    lock: LockFile, located: Sequence[Located], request: Request, workspace: Workspace
) -> PackageSet:
    """What installing a lock would give."""
    closure = Closure.AS_IS
    # pip reads the metadata again, and without hashes it adds what a file leaves out.
    if lock.tool == "requirements" and not lock.no_deps:
        closure = Closure.CHECKED if any(pin.hashes for pin in lock.pins) else Closure.COMPLETED
    packages = [item.package for item in located]
    plain = workspace.catalog.database.plain
    policy, overridden = request.policy, {line.name for line in request.overrides}
    return PackageSet(
        packages, lock.roots, policy.without, closure, plain, overridden, policy.newest
    )


def _one_each(pins: Iterable[LockedPin]) -> list[LockedPin]:
    chosen: dict[str, LockedPin] = {}
    for pin in sorted(pins, key=lambda pin: (pin.name, not (pin.version or pin.url))):
        first = chosen.setdefault(pin.name, pin)
        if first.version and pin.version and first.version != pin.version:
            raise InputError(
                f"the lock pins {pin.name} to both {first.version} and {pin.version} on the target"
            )
    return list(chosen.values())


class _Locator:
    """Finds and reads the file that each pin would install."""

    def __init__(self, pool: Pool, workspace: Workspace):
        self._pool = pool
        self._workspace = workspace
        self._catalog = workspace.catalog
        self._metadata: dict[str | None, Metadata] = {}
        """That of the files which were known by their hashes alone."""

    def _unread(self, pin: LockedPin, *doubt: str, fault: Reason | None = None) -> Located:
        package = Package(
            pin.name,
            pin.version or _NO_VERSION,
            self._pool.host.platform,
            cpu_ok=pin.name in self._pool.policy.cpu_ok,
            fault=fault,
            doubt=doubt,
            has_version=bool(pin.version),
        )
        return Located(pin, package)

    def locate(self, pin: LockedPin) -> Located:
        """Find one pin's file. A pin that cannot be read becomes a package in doubt."""
        try:
            return self._find(pin)
        except (InputError, UnfinishedError) as error:
            return self._unread(
                pin, "could not be read", error.message, *error.details, *error.hints
            )

    def _find(self, pin: LockedPin) -> Located:
        if pin.to_build:
            return self._unread(pin, *TO_BUILD)
        if not (pin.version or pin.url):
            return self._without_version(pin)
        if _follows_a_branch(pin):
            return self._unread(pin, "is not pinned to a commit")
        if fault := _misfit_on_disk(pin):
            return self._unread(pin, fault=fault)
        releases = self._releases(pin)
        if not releases:
            detail = "if it comes from another index, name that with --extra-index-url"
            return self._unread(pin, "is on none of the sources", detail)
        builds = self._best_of_each(pin, releases)
        if not builds:
            return self._unread(pin, fault=self._no_file(pin, releases))
        build = self._installers_choice(builds)
        return self._wheel(pin, build) if build.file.is_wheel else self._source(pin, build)

    def _without_version(self, pin: LockedPin) -> Located:
        """The version does not matter for a project that is known to hold no GPU code."""
        unread = self._unread(pin, "is not pinned to one version")
        if pin.name not in self._catalog.database.plain or self._pool.policy.strict:
            return unread
        return unread._replace(package=replace(unread.package, contents=Contents(), doubt=()))

    def _best_of_each(self, pin: LockedPin, releases: Sequence[Release]) -> list[Build]:
        builds = []
        for release in releases:
            if build := self._best_allowed(pin, release):
                builds.append(build)
        return builds

    def _installers_choice(self, builds: Sequence[Build]) -> Build:
        """`==1.0` also takes 1.0+cu126, which pip prefers. Of equal files it may take the worst."""
        is_vendor = self._workspace.repository.is_vendor
        builds = [build for build in builds if not is_vendor(build.release.source)] or builds
        top = max((build.version, build.file.is_wheel) for build in builds)
        tied = [self._read(b) for b in builds if (b.version, b.file.is_wheel) == top]
        return max(tied, key=lambda build: len(build.verdict.problems))

    def _wheel(self, pin: LockedPin, build: Build) -> Located:
        metadata = self._metadata.get(build.file.sha256)
        if not metadata:
            metadata = self._catalog.metadata(build.name, build.file, self._pool.host.python)
        return Located(pin, replace(build.package, metadata=metadata), build)

    def _releases(self, pin: LockedPin) -> list[Release]:
        workspace = self._workspace

        def is_pinned(release: Release) -> bool:
            return pin.version in (release.version, Version(release.version.public))

        def has_its_number(release: Release) -> bool:
            return release.version.public == (pin.version and pin.version.public)

        if pin.files or pin.url:
            return [self._listed(pin)]
        if recorded := self._recorded(pin):
            return [recorded]
        if pin.index_url:
            index = SimpleIndex(pin.index_url, workspace.pages)
            return list(filter(is_pinned, index.releases(pin.name)))
        # `pip freeze` does not say where torch==2.5.1+cu121 came from.
        offered = partial(workspace.repository.with_vendors, pin.name, wanted=has_its_number)
        found = list(filter(is_pinned, offered(everywhere=False)))
        return found or list(filter(is_pinned, offered(everywhere=True)))

    def _recorded(self, pin: LockedPin) -> Release | None:
        """The release that a pin's hashes make up, where each of its files has been measured."""
        files = []
        for digest in sorted(pin.hashes):
            record = self._catalog.record(pin.name, digest)
            if not (record and record.filename.endswith(".whl")):
                return None
            if parse_version(version_in(record.filename, pin.name)) != pin.version:
                return None
            files.append(File(record.filename, f"{_RECORD}/{record.filename}", digest))
            self._metadata[digest] = record.metadata
        if not (files and pin.version):
            return None
        return Release(pin.name, pin.version, Location(_RECORD), lambda: files)

    def _listed(self, pin: LockedPin) -> Release:
        """The release whose files the lock itself gives."""
        files = [f._replace(url=self._workspace.client.adopt(f.url)) for f in _listed_files(pin)]
        own = Release(pin.name, pin.version or _NO_VERSION, Location(files[0].url), lambda: files)
        database = self._catalog.database
        may_be_known = pin.name in database.projects or pin.name in database.plain
        best = next(iter(self._pool.selection(own).files), None)
        if not (best and best.sha256 and may_be_known) or self._catalog.lookup(own, best):
            return own
        # The index's own page shows the release's other files, which `lock` had as evidence.
        with suppress(UnfinishedError):
            for release in self._workspace.repository.releases(pin.name):
                if release.version == pin.version and best.sha256 in (
                    f.sha256 for f in release.files
                ):
                    return release
        return own

    def _best_allowed(self, pin: LockedPin, release: Release) -> Build | None:
        """The best of the release's files that both the target and the hashes allow."""
        narrowed = self._within_the_hashes(pin, release) if pin.hashes else release
        for file in self._pool.selection(narrowed).files:
            if pin.hashes and not file.sha256:
                if file.is_wheel:
                    self._catalog.measure(file)  # One download gives the contents and the hash.
                file = file._replace(sha256=self._catalog.hash_of(file))
            if not pin.hashes or file.sha256 in pin.hashes:
                return self._pool.build(release, file)
        return None

    def _within_the_hashes(self, pin: LockedPin, release: Release) -> Release:
        """The release without those files that are known to have another hash than the pin's."""
        measured = {}
        if not all(file.sha256 for file in release.files):
            for digest in pin.hashes:
                if record := self._catalog.record(pin.name, digest):
                    measured[record.filename] = record.sha256
        files = []
        for file in release.files:
            sha256 = file.sha256 or measured.get(file.filename)
            if not sha256 or sha256 in pin.hashes:
                files.append(file._replace(sha256=sha256))
        return replace(release, load=lambda: files)

    def _no_file(self, pin: LockedPin, releases: Sequence[Release]) -> Reason:
        selections = [self._pool.selection(release) for release in releases]
        if pin.hashes and (fitting := [file for s in selections for file in s.files]):
            detail = f"{fitting[0].filename} fits, but the lock does not have its hash"
            return Reason(Kind.FILE, "has no file for the target among its hashes", (detail,))
        return selections[0].no_wheel(self._pool.host)

    def _read(self, build: Build) -> Build:
        if not build.pending:
            return build
        self._catalog.examine(build.name, build.file, self._pool.policy.strict)
        return self._pool.fresh_build(build.release, build.file)

    def _source(self, pin: LockedPin, build: Build) -> Located:
        """Source is read, but never built: checking a lock runs none of its code."""
        info = self._catalog.source_info(build.name, build.file)
        if info.metadata and not pin.version:
            # A line that is only a path or a URL does not say which project it is.
            name, version = normalize(info.metadata.name), parse_version(info.metadata.version)
            pin = pin._replace(name=name, version=version)
            release = replace(build.release, name=name, version=version or _NO_VERSION)
            build = self._pool.fresh_build(release, build.file)
        package = replace(build.package, metadata=info.metadata, has_version=bool(pin.version))
        if info.is_stub:
            package = replace(package, contents=None, doubt=(STUB.text, *STUB.details))
        elif self._pool.needs_nvcc(build):
            package = replace(package, contents=None, doubt=TO_BUILD)
        elif not package.contents:
            package = replace(package, contents=Contents())
        return Located(pin, package, build)


def _follows_a_branch(pin: LockedPin) -> bool:
    if not (pin.url and pin.url.startswith("git+")):
        return False
    return not GitUrl.parse(pin.url).is_pinned


def _misfit_on_disk(pin: LockedPin) -> Reason | None:
    """What is on record of a hash says nothing of the bytes at a path, so those are hashed."""
    if not (pin.files or pin.url):
        return None
    for file in _listed_files(pin):
        if not (file.sha256 and file.url.startswith("file:")):
            continue
        path = local_path(file.url.partition("#")[0])
        if not path.is_file():
            return Reason(Kind.FILE, f"is not at {path}, where the lock names it")
        digest, head = hashlib.sha256(), b""
        for chunk in LocalArchive(path).chunks():
            head = head or chunk[:100]
            digest.update(chunk)
        if digest.hexdigest() != file.sha256:
            detail = f"{path} has another hash"
            if is_lfs_pointer(head.decode("latin-1")):
                detail = f"{path} is a Git LFS pointer; `git lfs pull` fetches the file"
            return Reason(Kind.FILE, "is not the file that the lock names", (detail,))
    return None


def _listed_files(pin: LockedPin) -> list[File]:
    if pin.files:
        # A lock does not say whether its index serves metadata apart. Asking costs one request.
        return [file._replace(has_metadata=not pin.url) for file in pin.files]
    assert pin.url
    name = filename_of(revealed(pin.url))
    only = next(iter(pin.hashes)) if len(pin.hashes) == 1 else None
    return [File(name, pin.url.partition("#")[0] if name.endswith(".whl") else pin.url, only)]
