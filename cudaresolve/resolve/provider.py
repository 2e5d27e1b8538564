"""What the search asks about: candidates from the pool, and dependencies from their metadata."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import islice

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from cudaresolve.build.backend import BuildError
from cudaresolve.build.sources import NeedsBuildError, Permission
from cudaresolve.compat import rules
from cudaresolve.compat.reasons import Kind, Reason
from cudaresolve.dependencies import allows_python, applicable
from cudaresolve.index.files import File, Release
from cudaresolve.metadata import Metadata
from cudaresolve.names import normalize
from cudaresolve.resolve import needs as making
from cudaresolve.resolve.causes import Demand
from cudaresolve.resolve.effort import ONE_SEARCH, Effort
from cudaresolve.resolve.model import Build, Candidate, Need
from cudaresolve.resolve.pool import Pool
from cudaresolve.resolve.ranking import day_for, is_far_behind
from cudaresolve.resolve.request import Line
from cudaresolve.target.host import Host

_LOOK_AHEAD = 12
_SMALL_SOURCE = 20_000_000
_STEPS_TO_READ = 3

ToolLocker = Callable[[Release, Collection[str], str], Sequence[File]]
"""Gives the files for a source's build requirements, on the Python of a version."""


@lru_cache(maxsize=8192)
def _applicable(metadata: Metadata, host: Host, extra: str) -> list[Requirement]:
    return applicable(metadata, host.markers, extra)


def wish_key(need: Need, parent: Candidate | None) -> str:
    """The name under which a wish is dropped. It covers every release of the wishing project."""
    return f"{parent.build.name if parent else ''} {need.name}"


class Provider:
    """Answers one search's questions about candidates and what they require."""

    def __init__(self, pool: Pool, lock_tools: ToolLocker):
        self.pool = pool
        self.effort = pool.request.tactics.effort or Effort(ONE_SEARCH)
        self._lock_tools = lock_tools
        self._request = pool.request
        self._lines = self._by_name(pool.request.requirements)
        self._constraints = self._by_name(pool.request.constraints)
        self._wishes = self._by_name(pool.request.wishes)
        self._overrides = self._by_name(pool.request.overrides)
        self._dependencies: dict[Candidate, list[Need] | Reason] = {}
        self._asked_about: set[Candidate] = set()
        self._warmed: set[object] = set()

    def _by_name(self, lines: Iterable[Line]) -> dict[str, list[Line]]:
        grouped: dict[str, list[Line]] = {}
        for line in filter(self.pool.applies, lines):
            grouped.setdefault(line.name, []).append(line)
        return grouped

    def constraints(self, name: str) -> list[Need]:
        """The user's constraints on a project, with the wishes that still stand."""
        lines = self._constraints.get(name, ())
        needs = [Need(name, x.requirement.specifier, line=x, why=x.why) for x in lines]
        for line in self._wishes.get(name, ()):
            wish = Need(name, line.requirement.specifier, line=line, why=line.why, is_wish=True)
            if wish_key(wish, None) not in self._request.tactics.dropped:
                needs.append(wish)
        return needs

    def matches(self, needs: Sequence[Need]) -> Iterator[Candidate]:
        """The candidates that meet all these needs on one project, best first."""
        name, extra = needs[0].name, needs[0].extra
        implied = [Need(name, need.within) for need in needs if need.within]
        needs = [*needs, *self.constraints(name), *implied]
        only = [need.only for need in needs if need.only]
        for option in only[:1] or self.pool.options(name, needs):
            if isinstance(option, Build) and all(need.accepts(option) for need in needs):
                yield Candidate(option, extra)

    def can_meet(self, demands: Sequence[Demand]) -> bool:
        """Whether any candidate meets all these demands on one project."""
        return any(self.matches([demand.need for demand in demands]))

    def is_far(self, candidate: Candidate, best: Candidate) -> bool:
        """Whether a candidate is a much worse choice than the best."""
        return is_far_behind(candidate.build.release, best.build.release)

    def metadata(self, build: Build) -> Metadata:
        """What a build says of itself."""
        blank = Metadata(build.name, str(build.version), None, (), ())
        if build.is_present:
            return build.package.metadata or blank
        # A vendor has hundreds of builds of an extension, and their labels rule out nearly all.
        # One that is chosen gets read, and the search then runs again with its real metadata.
        if build.pending and build.file.is_wheel and build.package.label.torch:
            return blank
        policy, permission = self.pool.policy, None
        if policy.runs_builds and not self._request.tactics.is_trial:
            lock_tools = partial(self._lock_tools, build.release)
            permission = Permission(lock_tools, build.name in policy.allow_build)
        python = self.pool.host.python
        try:
            return self.pool.catalog.metadata(build.name, build.file, python, permission)
        except NeedsBuildError:
            if not self._request.tactics.is_trial:
                raise
            return blank

    def dependencies(self, candidate: Candidate) -> list[Need]:
        """What a candidate needs. One with a defect needs nothing."""
        if candidate not in self._asked_about:
            self._asked_about.add(candidate)
            self.effort.spend(_STEPS_TO_READ)
        found = self._look_up(candidate)
        return [] if isinstance(found, Reason) else found

    def defect(self, candidate: Candidate) -> Reason | None:
        """Why a candidate turns out to be unusable once its metadata is read."""
        found = self._look_up(candidate)
        return found if isinstance(found, Reason) else None

    def _look_up(self, candidate: Candidate) -> list[Need] | Reason:
        if candidate not in self._dependencies:
            self._dependencies.setdefault(candidate, self._read(candidate))
        return self._dependencies[candidate]

    def _read(self, candidate: Candidate) -> list[Need] | Reason:
        build, extra = candidate.build, candidate.extra
        if extra in build.package.rules.quirks.lacks_extras:
            return _without_gpu_extra(extra)
        metadata = self.metadata(build) if build.file.is_wheel else self._source_metadata(build)
        if isinstance(metadata, Reason):
            return metadata
        mismatch = self._mismatch(candidate, metadata)
        if mismatch:
            return mismatch
        try:
            requirements = self.requirements(metadata, extra)
        except ValueError as error:
            detail = str(error).partition("\n")[0]
            return Reason(Kind.FILE, "has a requirement that is not valid", (detail,))
        needs = []
        for requirement in requirements:
            if requirement.url and normalize(requirement.name) not in self._request.direct:
                detail = f"add that line to your own requirements to allow it: {requirement}"
                return Reason(Kind.FILE, f"requires {requirement.name} by URL", (detail,))
            needs += making.written(requirement)
        if extra:
            return [Need(build.name, only=build), *needs]
        return [*needs, *self._implied(candidate, metadata)]

    def _implied(self, candidate: Candidate, metadata: Metadata) -> Iterator[Need]:
        """The needs that facts imply, once the user has had a say."""
        stand_ins = self._request.tactics.stand_ins
        for need in making.implied(candidate.build, metadata, self.pool):
            if need.name in stand_ins and need.adds:
                need = replace(need, name=stand_ins[need.name], specifier=SpecifierSet())
            if not self._stands(need, candidate):
                continue
            if need.test or need.name not in self._overrides:
                yield need
                continue
            for line in self._overrides[need.name]:
                yield replace(need, specifier=line.requirement.specifier)

    def _source_metadata(self, source: Build) -> Metadata | Reason:
        """A source is read before its build is run, since that may rule it out."""
        self.pool.catalog.examine(source.name, source.file)
        reasons = self.pool.escapes(self.pool.fresh_build(source.release, source.file))
        if reasons:
            return reasons[0]
        try:
            return self.metadata(source)
        except BuildError as error:
            if self._is_what_pip_takes(source):
                raise
            return Reason(Kind.FILE, "is source whose build fails", error.details[:1])

    def _is_what_pip_takes(self, source: Build) -> bool:
        """One that the search only fell back on, or chose by its date, is no reason to stop."""
        eligible = self.pool.eligible(source.name, self._own_needs(source.name))
        newest = max(eligible, key=lambda release: release.version, default=None)
        if newest and day_for(source.name, self._request):
            return newest is source.release
        return not (newest and self.pool.selection(newest).files[0].is_wheel)

    def _own_needs(self, name: str) -> list[Need]:
        own = [making.written(line.requirement, line)[-1] for line in self._lines.get(name, ())]
        return [*own, *self.constraints(name)]

    def _stands(self, need: Need, parent: Candidate) -> bool:
        """Whether an implied need survives what the user has said of the same project."""
        if need.name in self.pool.policy.without:
            return False
        if not need.is_wish:
            return True
        own = self._own_needs(need.name)
        if own and not any(self.pool.in_range(need.name, [need, *own])):
            return False
        return wish_key(need, parent) not in self._request.tactics.dropped

    def requirements(self, metadata: Metadata, extra: str = "") -> list[Requirement]:
        """What the package, or just this extra of it, requires once the user has had a say."""
        result, stand_ins = [], self._request.tactics.stand_ins
        for requirement in _applicable(metadata, self.pool.host, extra):
            name = normalize(requirement.name)
            if name in stand_ins:
                result.append(Requirement(stand_ins[name]))
            elif name in self._overrides:
                for line in self._overrides[name]:
                    result.append(Requirement(f"{name}{line.requirement.specifier}"))
                    result[-1].extras = requirement.extras | line.requirement.extras
            elif name not in self.pool.policy.without:
                result.append(requirement)
        return result

    def _mismatch(self, candidate: Candidate, metadata: Metadata) -> Reason | None:
        build, extra = candidate.build, candidate.extra
        python = self.pool.host.markers["python_full_version"]
        if normalize(metadata.name) != build.name or not _is_version(metadata.version, build):
            return Reason(Kind.FILE, f"calls itself {metadata.name} {metadata.version} inside")
        if not allows_python(metadata.requires_python, python, self.pool.caps_python(build)):
            text = f"needs Python {metadata.requires_python}, but the target has {python}"
            return Reason(Kind.FILE, text)
        if not extra or extra in map(normalize, metadata.extras) or build.is_present:
            return None
        if rules.is_curated(build.name) and rules.is_gpu_extra(extra):
            return _without_gpu_extra(extra)
        return None

    def warm(self, needs: Iterable[Need]) -> None:
        """Fetch, in the background, what the search will ask for if these needs go well."""
        for need in needs:
            # All of the user's lines for one project are explored together.
            key = need.key if need.line else str(need)
            if need.adds and not need.only and key not in self._warmed:
                self._warmed.add(key)
                self.pool.repository.in_background(partial(self._explore, need))

    def _explore(self, need: Need) -> None:
        first = next(self.matches([need, *self._own_needs(need.name)]), None)
        if not first:
            return
        build, catalog = first.build, self.pool.catalog
        if not build.file.is_wheel and not (need.line and need.exact):
            # Only the user's own pin is reason enough to run a build ahead of the search.
            if (build.file.size or _SMALL_SOURCE) >= _SMALL_SOURCE:
                return
            if not catalog.source_info(build.name, build.file).metadata:
                return
        found = self._look_up(first)
        if not isinstance(found, Reason):
            self.warm(found)
        if build.pending and build.file.is_pure:
            catalog.download_size(build.file, self.pool.policy.strict)

    def older(self, candidate: Candidate) -> Iterator[Candidate]:
        """The candidates that come below one."""
        below = SpecifierSet(f"<{candidate.build.version.public}")
        return self.matches([Need(candidate.build.name, below, candidate.extra)])

    def look_ahead(self, candidates: Iterable[Candidate]) -> None:
        """The search is working through a project's releases: fetch the next few at once."""
        for candidate in islice(candidates, _LOOK_AHEAD):
            if candidate not in self._warmed and candidate.build.file.is_wheel:
                self._warmed.add(candidate)
                self.pool.repository.in_background(partial(self.metadata, candidate.build))


def _without_gpu_extra(extra: str) -> Reason:
    return Reason(Kind.CPU_BUILD, f"has no {extra} extra, so it would run on the CPU")


def _is_version(stated: str, build: Build) -> bool:
    """Whether metadata has its file's version. Either of the two may leave out the label."""
    try:
        inside = Version(stated)
    except InvalidVersion:
        return False
    if inside.local and build.version.local and build.file.is_wheel:
        return inside == build.version
    return Version(inside.public) == Version(build.version.public)
