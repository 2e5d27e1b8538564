"""conda packages before the same verdict as wheels."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from packaging.version import Version

from cudaresolve.binaries.facts import Contents, Exports
from cudaresolve.catalog.catalog import Evidence, Facts
from cudaresolve.compat.package import Package
from cudaresolve.compat.reasons import Kind, Reason
from cudaresolve.compat.rules import Rules, framework, rules_for
from cudaresolve.compat.summary import describe_kernels
from cudaresolve.compat.together import as_dependency
from cudaresolve.compat.verdict import Status, Verdict, judge
from cudaresolve.conda.artifact import Artifact, row_for
from cudaresolve.index.files import normalize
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


def torch_contents(packages: Iterable[Package]) -> Contents | None:
    """conda splits torch in several packages, and an extension sees their sum."""
    parts = [p.contents for p in packages if counterpart(p.name) == framework() and p.contents]
    exports = [part.exports for part in parts if part.exports]
    joined = Exports(lambda: (number for part in exports for number in part.checksums))
    binaries = tuple(binary for part in parts for binary in part.binaries)
    return Contents(binaries, joined if exports else None) if parts else None


def needs_cuda_build(name: str, platform: str) -> bool:
    """Whether this is a GPU package, for which a CPU build will not do."""
    return bool(_curated(name, None, platform).must_hold)


def involved(artifact: Artifact, platform: str) -> bool:
    return artifact.is_cuda_build or needs_cuda_build(artifact.name, platform)


@dataclass(frozen=True, eq=False)
class CondaPackage(Package):
    artifact: Artifact = field(kw_only=True)

    def __str__(self) -> str:
        return str(self.artifact)

    @cached_property
    def rules(self) -> Rules:
        """conda's dependencies bring the libraries, so the rules on finding them do not apply."""
        rules, cuda = _curated(self.name, self.version, self.platform), self.artifact.cuda
        must_hold = None if self.artifact.holder else rules.must_hold
        major = cuda[0] if cuda else None
        return replace(rules, cuda=major, must_hold=must_hold, loads=(), note=None)


def package_of(
    artifact: Artifact, platform: str, contents: Contents | None, cpu_ok: bool = False
) -> CondaPackage:
    """Paths in site-packages become those of a wheel, as the rules spell them."""
    if contents:
        moved = (replace(b, path=_SITE_PACKAGES.sub("", b.path)) for b in contents.binaries)
        contents = replace(contents, binaries=tuple(moved))
    version = release_number(artifact.version)
    return CondaPackage(artifact.name, version, platform, contents, cpu_ok, artifact=artifact)


class Judged(NamedTuple):
    package: CondaPackage
    verdict: Verdict
    evidence: Evidence | None

    @property
    def artifact(self) -> Artifact:
        return self.package.artifact

    @property
    def headline(self) -> str:
        """Its first problem, as a sentence."""
        return f"{self.package} {self.verdict.problems[0].text}"

    @property
    def kernels(self) -> str:
        """What it holds, in words."""
        if not self.artifact.is_cuda_build:
            return "a CPU build"
        if holder := self.artifact.holder:
            return f"its kernels are in {holder}"
        return describe_kernels(self.package) if self.package.contents else "not read"

    def failing(self, reason: Reason, last: bool = False) -> Judged:
        problems = (*self.verdict.problems, reason) if last else (reason, *self.verdict.problems)
        return self._replace(verdict=replace(self.verdict, status=Status.FAILS, problems=problems))


@dataclass(frozen=True)
class Judge:
    target: Target
    requested: Collection[str] = ()
    """The packages that the user named. These must work, even where others could do without."""
    cpu_ok: Collection[str] = ()

    def __call__(self, artifact: Artifact, facts: Facts | None) -> Judged:
        name, platform = artifact.name, self.target.host.platform
        family = row_for(name)["names"] if "kernels_in" in row_for(name) else [name]
        waived = bool({*map(normalize, family), counterpart(name)} & set(self.cpu_ok))
        if not artifact.is_cuda_build:
            package = package_of(artifact, platform, Contents(), waived)
            cpu = self.target.gpus and _curated(name, package.version, platform).must_hold
            reasons = (Reason(Kind.CPU_BUILD, "is a CPU build"),) if cpu else ()
            if reasons and not waived:
                return Judged(package, Verdict(Status.FAILS, reasons), Evidence.DECLARED)
            return Judged(package, Verdict(Status.RUNS, waived=reasons), Evidence.DECLARED)
        package = package_of(artifact, platform, facts.contents if facts else None, waived)
        verdict = judge(package, self.target)
        problems = tuple(p for p in verdict.problems if p.kind is not Kind.LIBRARY)
        status = Status.FAILS if problems else Status.RUNS if facts else Status.UNCHECKED
        verdict = replace(verdict, status=status, problems=problems)
        if name not in self.requested:
            verdict = as_dependency(package, verdict)
        return Judged(package, verdict, facts.evidence if facts else None)
