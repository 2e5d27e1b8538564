"""The requirements and candidates that the search works with."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from cudaresolve.catalog.catalog import Facts
from cudaresolve.compat.package import Package
from cudaresolve.compat.reasons import Reason
from cudaresolve.compat.report import Verdict
from cudaresolve.index.files import File, Release
from cudaresolve.resolve.request import Line

ANY = SpecifierSet()
PRESENT = "installed:"
"""The start of the made-up URL of a package that is installed already."""


@dataclass(frozen=True, eq=False)
class Build:
    """One file of one release, with all that is known of it so far."""

    release: Release
    file: File
    package: Package
    verdict: Verdict
    """On the package by itself."""
    facts: Facts | None
    """None while the file still has to be read. The search takes it to be fine until then."""
    equals: tuple[File, ...] = ()
    """The release's other files that would do as well."""
    sha256: str | None = None
    """As its source lists it, or else as measured. None while it is not known."""

    def __str__(self) -> str:
        return str(self.package)

    @property
    def pending(self) -> bool:
        """Whether the file still has to be read."""
        return self.facts is None

    @property
    def is_present(self) -> bool:
        """Whether it stands for a package that is installed already."""
        return self.file.url.startswith(PRESENT)

    @property
    def name(self) -> str:
        """The name of its project."""
        return self.release.name

    @property
    def version(self) -> Version:
        """The version of its release."""
        return self.release.version


@dataclass(frozen=True)
class Candidate:
    """A build, or one extra of it."""

    build: Build
    extra: str = ""

    def __str__(self) -> str:
        return f"{self.key} {self.build.version}"

    @cached_property
    def key(self) -> str:
        """The name by which the search knows it: `project` or `project[extra]`."""
        return f"{self.build.name}[{self.extra}]" if self.extra else self.build.name


@dataclass(frozen=True, eq=False)
class Need:
    """A demand on one project, or on one extra of it."""

    name: str
    specifier: SpecifierSet = ANY
    extra: str = ""
    line: Line | None = None
    """Set where the user wrote it."""
    must_run: bool = False
    """Whether an otherwise optional package has to work."""
    test: Callable[[Build], Reason | None] | None = field(default=None, repr=False)
    """A condition that versions cannot express. Its reason is about the package that set it."""
    only: Build | None = None
    why: str = ""
    """For a demand that no metadata states: what it comes from."""
    within: SpecifierSet | None = None
    """The range that its test implies. It spares the search, and stays out of explanations."""
    adds: bool = True
    """False for a demand that binds the project only if something else brings it in."""
    is_wish: bool = False
    """True for one that is dropped where no lock meets it."""

    @cached_property
    def key(self) -> str:
        """The name by which the search knows what is needed: `project` or `project[extra]`."""
        return f"{self.name}[{self.extra}]" if self.extra else self.name

    @cached_property
    def exact(self) -> bool:
        """Whether it is tied to one choice, by `only` or by an equality without a wildcard."""
        pins = (s.operator in ("==", "===") and "*" not in s.version for s in self.specifier)
        return self.only is not None or any(pins)

    @property
    def is_known_bound(self) -> bool:
        """Whether it is a range that comes from a rule or a fact, and not from metadata."""
        return bool(self.why and self.specifier and not self.test)

    def __str__(self) -> str:
        return f"{self.key}{self.specifier}"

    def allows(self, version: Version) -> bool:
        """Whether a version is in its range."""
        return not self.specifier or self.specifier.contains(version, prereleases=True)

    def allows_hash(self, sha256: str | None) -> bool:
        """A hash that is not known yet passes for now."""
        return not (sha256 and self.line and self.line.hashes) or sha256 in self.line.hashes

    def accepts(self, build: Build) -> bool:
        """Whether a build meets this demand in every way."""
        if self.only:
            return build is self.only
        return (
            self.allows(build.version)
            and not (self.must_run and build.verdict.problems)
            and not (self.test and self.test(build))
            and self.allows_hash(build.sha256)
        )
