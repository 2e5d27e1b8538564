"""conda packages before the same verdict as wheels."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from packaging.version import Version

from cudaresolve.binaries.facts import Contents
from cudaresolve.catalog.catalog import Evidence, Facts
from cudaresolve.compat.package import Package
from cudaresolve.compat.report import Verdict
from cudaresolve.compat.rules import Rules, framework, rules_for
from cudaresolve.compat.verdict import as_dependency, judge
from cudaresolve.conda.artifact import Artifact, row_for, table
from cudaresolve.metadata import Metadata
from cudaresolve.names import normalize
from cudaresolve.target.model import Target

_SITE_PACKAGES = re.compile(r"^(lib/python[^/]+/|Lib/)?site-packages/")
_OWN_KEYS = {"names", "source", "like", "kernels_in"}


def counterpart(name: str) -> str:
    """The PyPI project whose curated rules a package takes."""
    return str(row_for(name).get("like", normalize(name)))


def release_number(version: str) -> Version:
    """conda allows versions that Python does not, and the rules look only at leading numbers."""
    found = re.match(r"\d+(\.\d+)*", version.rpartition("!")[2])
    return Version(found[0] if found else "0")


def _curated(name: str, version: Version | None, platform: str) -> Rules:
    rules = rules_for(counterpart(name), version, platform)
    for key, value in row_for(name).items():
        if key not in _OWN_KEYS:
            merged: Any = (*getattr(rules, key), *value) if isinstance(value, list) else value
            rules = replace(rules, **{key: merged})
    return rules


def needs_cuda_build(name: str, platform: str) -> bool:
    """Whether this is a GPU package, for which a CPU build will not do."""
    return bool(_curated(name, None, platform).must_hold)


def involved(artifact: Artifact, platform: str) -> bool:
    """Whether a build bears on the GPU: it is for CUDA, or it ought to be."""
    return artifact.is_cuda_build or needs_cuda_build(artifact.name, platform)


@dataclass(frozen=True, eq=False)
class CondaPackage(Package):
    """A conda package, under the rules of the PyPI project that it corresponds to."""

    artifact: Artifact = field(kw_only=True)

    def __str__(self) -> str:
        return str(self.artifact)

    @cached_property
    def rules(self) -> Rules:
        """conda's dependencies bring the libraries, so the rules on finding them do not apply."""
        artifact = self.artifact
        rules, cuda = _curated(artifact.name, self.version, self.platform), artifact.cuda
        must_hold = None if artifact.holder and artifact.is_cuda_build else rules.must_hold
        major = cuda[0] if cuda else None
        return replace(rules, cuda=major, must_hold=must_hold, loads=(), note=None, compiles=False)

    @property
    def is_managed(self) -> bool:
        """conda's dependencies and RPATHs lead it to its libraries."""
        return True

    @property
    def project(self) -> str:
        """The PyPI project that it installs, or is a part of."""
        name = self.artifact.name
        is_torch = counterpart(name) == framework()
        return framework() if is_torch else projects_of(name)[0]

    @property
    def spelling(self) -> tuple[str, str]:
        """Its conda version and its build string."""
        return self.artifact.version, self.artifact.build

    @property
    def labelled_for_cpu(self) -> bool:
        """Whether nothing ties it to CUDA, and it is not known to hold kernels all the same."""
        return not (self.artifact.is_cuda_build or (self.contents and self.contents.has_kernels))

    @property
    def in_words(self) -> str | None:
        """What it holds, where that is not for its own binaries to say."""
        if self.labelled_for_cpu:
            return "a CPU build" if self.rules.must_hold else None
        if holder := self.artifact.holder:
            return f"its kernels are in {holder}"
        return None if self.contents else "not read"


def projects_of(name: str) -> list[str]:
    """The PyPI projects that a conda package installs, if it is one for Python."""
    return list(table()["installs"].get(name, [normalize(name)]))


def package_of(
    artifact: Artifact, platform: str, contents: Contents | None, cpu_ok: bool = False
) -> CondaPackage:
    """Paths in site-packages become those of a wheel, as the rules spell them."""
    if contents:
        moved = (replace(b, path=_SITE_PACKAGES.sub("", b.path)) for b in contents.binaries)
        contents = replace(contents, binaries=tuple(moved))
    version = release_number(artifact.version)
    project = projects_of(artifact.name)[0]
    metadata = Metadata(project, str(version), None, (), ()) if artifact.needs("python") else None
    return CondaPackage(
        artifact.name, version, platform, contents, cpu_ok, metadata, artifact=artifact
    )


class Judged(NamedTuple):
    """One build by itself, as the solver needs it in order to admit the build or not."""

    package: CondaPackage
    verdict: Verdict
    evidence: Evidence | None

    @property
    def artifact(self) -> Artifact:
        """The file that was judged."""
        return self.package.artifact

    @property
    def headline(self) -> str:
        """Its first problem, as a sentence."""
        return f"{self.package} {self.verdict.problems[0].text}"


@dataclass(frozen=True)
class Judge:
    """Turns conda's files into packages for one target."""

    target: Target
    requested: Collection[str] = ()
    """The packages that the user named. These must work, even where others could do without."""
    cpu_ok: Collection[str] = ()

    def __call__(self, artifact: Artifact, facts: Facts | None) -> Judged:
        name = artifact.name
        family = row_for(name)["names"] if "kernels_in" in row_for(name) else [name]
        waived = bool({*map(normalize, family), counterpart(name)} & set(self.cpu_ok))
        if not (facts or artifact.is_cuda_build):
            facts = Facts(Contents(), Evidence.DECLARED)
        contents = facts.contents if facts else None
        package = package_of(artifact, self.target.host.platform, contents, waived)
        verdict = judge(package, self.target)
        if name not in self.requested:
            verdict = as_dependency(package, verdict)
        return Judged(package, verdict, facts.evidence if facts else None)
