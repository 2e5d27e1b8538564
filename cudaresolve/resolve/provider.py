"""The resolvelib provider: candidates from the pool, and dependencies from their metadata."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import islice
from typing import Any

from packaging.requirements import Requirement
from packaging.version import InvalidVersion, Version
from resolvelib import AbstractProvider

from cudaresolve.compat import rules
from cudaresolve.compat.reasons import Kind, Reason
from cudaresolve.index.dependencies import allows_python, applicable
from cudaresolve.index.files import normalize
from cudaresolve.index.metadata import Metadata
from cudaresolve.resolve import needs as making
from cudaresolve.resolve.model import Build, Candidate, Need
from cudaresolve.resolve.pool import Pool
from cudaresolve.resolve.request import Line

_LOOK_AHEAD = 12


class Provider(AbstractProvider[Need, Candidate, str]):
    def __init__(self, pool: Pool, oldest_first: str | None = None):
        self.pool = pool
        self._oldest_first = oldest_first
        self._markers = pool.target.host.markers
        self._constraints = self._by_name(pool.request.constraints)
        self._overrides = self._by_name(pool.request.overrides)
        self._dependencies: dict[Candidate, list[Need] | Reason] = {}
        self._applicable = cache(lambda metadata, extra: applicable(metadata, self._markers, extra))
        self._warmed: set[object] = set()

    def applies(self, line: Line) -> bool:
        marker = line.requirement.marker
        return marker is None or marker.evaluate({**self._markers, "extra": ""})

    def _by_name(self, lines: Iterable[Line]) -> dict[str, list[Line]]:
        grouped: dict[str, list[Line]] = {}
        for line in filter(self.applies, lines):
            grouped.setdefault(line.name, []).append(line)
        return grouped

    def constraints(self, name: str) -> list[Need]:
        lines = self._constraints.get(name, ())
        return [Need(name, line.requirement.specifier, line=line) for line in lines]

    def identify(self, requirement_or_candidate: Need | Candidate) -> str:
        return requirement_or_candidate.key

    def get_preference(self, *args: Any, **kwargs: Any) -> int:
        raise NotImplementedError("the search orders its own decisions")

    def is_satisfied_by(self, requirement: Need, candidate: Candidate) -> bool:
        return requirement.accepts(candidate.build)

    def find_matches(
        self, identifier: str, requirements: Mapping[str, Iterator[Need]], incompatibilities: object
    ) -> Callable[[], Iterator[Candidate]]:
        needs = list(requirements[identifier])
        return lambda: self.matches(needs)

    def matches(self, needs: Sequence[Need]) -> Iterator[Candidate]:
        name, extra = needs[0].name, needs[0].extra
        needs = [*needs, *self.constraints(name)]
        only = [need.only for need in needs if need.only]
        options: Iterable[object] = only[:1] or self.pool.options(name, needs)
        if name == self._oldest_first:
            options = list(options)[::-1]
        for option in options:
            if isinstance(option, Build) and all(need.accepts(option) for need in needs):
                yield Candidate(option, extra)

    def metadata(self, build: Build) -> Metadata:
        record = self.pool.catalog.shipped(build.name, build.file)
        if record:
            return record.metadata
        return self.pool.repository.metadata(build.file, self.pool.target.host.python)

    def get_dependencies(self, candidate: Candidate) -> list[Need]:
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
        metadata = self.metadata(build)
        if reason := self._mismatch(candidate, metadata):
            return reason
        try:
            requirements = self.requirements(metadata, extra)
        except ValueError as error:
            return Reason(
                Kind.FILE, "has a requirement that is not valid", (str(error).split("\n")[0],)
            )
        if by_url := [
            r for r in requirements if r.url and normalize(r.name) not in self.pool.request.direct
        ]:
            detail = f"add that line to your own requirements to allow it: {by_url[0]}"
            return Reason(Kind.FILE, f"requires {by_url[0].name} by URL", (detail,))
        needs = [need for requirement in requirements for need in making.written(requirement)]
        if extra:
            return [Need(build.name, only=build), *needs]
        without = self.pool.request.without
        implied = making.implied(build, self.pool.target)
        return needs + [need for need in implied if need.name not in without]

    def requirements(self, metadata: Metadata, extra: str = "") -> list[Requirement]:
        """What the package, or just this extra of it, requires once the user has had a say."""
        found = self._applicable(metadata, extra)
        if extra:
            plain = set(map(id, self._applicable(metadata, "")))
            found = [requirement for requirement in found if id(requirement) not in plain]
        else:
            platform = self.pool.target.host.platform
            curated = rules.rules_for(normalize(metadata.name), Version(metadata.version), platform)
            found = [*found, *map(Requirement, curated.requires)]
        result = []
        for requirement in found:
            name = normalize(requirement.name)
            if name in self._overrides:
                for line in self._overrides[name]:
                    result.append(Requirement(f"{name}{line.requirement.specifier}"))
                    result[-1].extras = requirement.extras | line.requirement.extras
            elif name not in self.pool.request.without:
                result.append(requirement)
        return result

    def _mismatch(self, candidate: Candidate, metadata: Metadata) -> Reason | None:
        build, extra, python = (
            candidate.build,
            candidate.extra,
            self._markers["python_full_version"],
        )
        try:
            same_version = Version(Version(metadata.version).public) == Version(
                build.version.public
            )
        except InvalidVersion:
            same_version = False
        if normalize(metadata.name) != build.name or not same_version:
            return Reason(Kind.FILE, f"calls itself {metadata.name} {metadata.version} inside")
        if not allows_python(metadata.requires_python, python, self.pool.caps_python(build)):
            text = f"needs Python {metadata.requires_python}, but the target has {python}"
            return Reason(Kind.FILE, text)
        lacks_extra = extra and extra not in map(normalize, metadata.extras)
        if lacks_extra and rules.is_curated(build.name) and rules.is_gpu_extra(extra):
            return Reason(Kind.CPU_BUILD, f"has no {extra} extra, so it would run on the CPU")
        return None

    def warm(self, needs: Iterable[Need]) -> None:
        """Fetch, in the background, what the search will ask for if these needs go well."""
        for need in needs:
            if str(need) not in self._warmed and not need.only:
                self._warmed.add(str(need))
                self.pool.repository.in_background(partial(self._explore, need))

    def _explore(self, need: Need) -> None:
        first = next(self.matches([need]), None)
        if first and first.build.file.is_wheel:  # Source may need a build: too much for a guess.
            self.warm(self.get_dependencies(first))
            if first.build.pending and first.build.file.is_pure:
                self.pool.repository.holds_libraries(first.build.file)

    def look_ahead(self, candidates: Iterable[Candidate]) -> None:
        """The search is working down a project's releases: fetch the next few at once."""
        for candidate in islice(candidates, _LOOK_AHEAD):
            if candidate not in self._warmed and candidate.build.file.is_wheel:
                self._warmed.add(candidate)
                self.pool.repository.in_background(partial(self.metadata, candidate.build))
