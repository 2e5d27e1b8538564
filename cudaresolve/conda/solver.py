"""Solving with py-rattler over only those builds that the verdict has not ruled out."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import rattler
from rattler import MatchSpec, RepoDataRecord
from rattler.exceptions import SolverError

from cudaresolve.compat.reasons import Kind, Reason
from cudaresolve.compat.report import Status
from cudaresolve.conda.artifact import SUBDIRS, Artifact, row_for
from cudaresolve.conda.channels import Channels, public, run
from cudaresolve.conda.environment import Spec
from cudaresolve.conda.judging import Judge, Judged, involved, needs_cuda_build
from cudaresolve.conda.store import Store, alike, may_hide_kernels
from cudaresolve.errors import UnfinishedError
from cudaresolve.resolve.request import Policy
from cudaresolve.target import machine
from cudaresolve.target.model import Target
from cudaresolve.versions import dotted

_TIME_LIMIT = timedelta(minutes=5)


class NoSolutionError(Exception):
    """Carries py-rattler's own account of the conflict."""


def virtual_packages(target: Target, any_driver: bool = False) -> dict[str, str]:
    """The versions of the virtual packages that conda would detect on the target."""
    found = {"__win": "10"} if target.host.is_windows else {"__unix": "0", "__linux": "5.10"}
    if target.host.is_mac:
        found = {"__unix": "0", "__osx": dotted(target.host.macos)}
    found["__archspec"] = "1"
    if target.host.glibc:
        found["__glibc"] = dotted(target.host.glibc)
    if target.gpus:
        found["__cuda"] = "99" if any_driver else dotted(target.driver.cuda)
        found["__cuda_arch"] = dotted(divmod(min(gpu.arch for gpu in target.gpus), 10))
    return found


def _processor(target: Target) -> str:
    """The build string of `__archspec`. x86 is taken to have AVX2, unless this machine lacks it."""
    processor = target.host.platform.partition("-")[2]
    if processor != "x86_64":
        return processor.replace("arm64", "m1")
    flags = Path("/proc/cpuinfo")
    is_here = target.host.platform == machine.this_platform() and flags.exists()
    return processor if is_here and " avx2" not in flags.read_text() else "x86_64_v3"


class CondaSolver:
    """Solves some specs for one target, over the builds that are not known to fail there."""

    def __init__(
        self,
        specs: Sequence[Spec],
        urls: Sequence[str],
        target: Target,
        policy: Policy,
        channels: Channels,
        store: Store,
        constraints: Sequence[MatchSpec] = (),
        preferred: Collection[str] = (),
        add_pip: bool = True,
    ):
        """`preferred` are the names of files that stay in the solution where they still fit.

        With `add_pip`, a spec for Python brings pip, as it does in conda.
        """
        self._preferred = preferred
        self.specs, self.target, self.policy = list(specs), target, policy
        self.channels, self.store, self.constraints = channels, store, list(constraints)
        self.subdir = SUBDIRS[target.host.platform]
        self.judge = Judge(target, {spec.name for spec in specs}, policy.cpu_ok)
        self._homes = {s.name: channels.addresses(s.channel) for s in specs if s.channel}
        self.urls = list(dict.fromkeys([*urls, *(u for us in self._homes.values() for u in us)]))
        self.records: dict[str, list[RepoDataRecord]] = defaultdict(list)
        self._spellings: dict[str, str] = {}
        self._artifacts: dict[str, Artifact] = {}
        self._verdicts: dict[str, Judged] = {}
        self._load(add_pip)
        platform = target.host.platform
        self._watched = {n for n in self.records if row_for(n) or needs_cuda_build(n, platform)}
        self._failed: list[Judged] = []

    def _load(self, add_pip: bool) -> None:
        names = {spec.name for spec in self.specs}
        with_pip = add_pip and "python" in names and "pip" not in names
        cutoff = self.policy.exclude_newer
        for record in self.channels.query(
            self.urls, self.subdir, names | {"pip"} if with_pip else names, True
        ):
            name = record.name.normalized
            built = record.timestamp if cutoff else None
            if cutoff and built and built.strftime("%Y-%m-%dT%H:%M:%S") >= cutoff:
                continue
            if not self._homes.get(name) or self._channel(record) in self._homes[name]:
                self.records[name].append(record)
        if with_pip and "pip" in self.records:
            self.specs.append(Spec.parse("pip", "python"))

    def _channel(self, record: RepoDataRecord) -> str:
        if (stated := record.channel or "") not in self._spellings:
            same = (u for u in self.urls if public(u).rstrip("/") == public(stated).rstrip("/"))
            self._spellings[stated] = next(same, self.urls[-1])
        return self._spellings[stated]

    def artifact(self, record: RepoDataRecord) -> Artifact:
        """The file that a record describes."""
        if record.url not in self._artifacts:
            self._artifacts[record.url] = self.channels.artifact(record)
        return self._artifacts[record.url]

    def verdict(self, record: RepoDataRecord) -> Judged:
        """The verdict on a build, by what is known so far."""
        if record.url not in self._verdicts:
            artifact = self.artifact(record)
            facts = self.store.lookup(artifact) if self._is_to_read(artifact) else None
            judged = self.judge(artifact, facts)
            if judged.verdict.status is Status.UNCHECKED:
                # Another build of a release that has just failed is not worth a download.
                for other in (f for f in self._failed if alike(artifact, f.artifact)):
                    judged = judged._replace(verdict=other.verdict)
            if judged.package.rules.ancient and not self._asked_for_old():
                text = "is so old that it is taken only where a pin asks for it"
                problems = (*judged.verdict.problems, Reason(Kind.REQUIREMENT, text))
                judged = judged._replace(verdict=replace(judged.verdict, problems=problems))
            self._verdicts[record.url] = judged
        return self._verdicts[record.url]

    def _is_to_read(self, artifact: Artifact) -> bool:
        """A package need not declare CUDA to hold it, so one that the user names is read too."""
        return artifact.is_cuda_build or (
            artifact.name in self.judge.requested and may_hide_kernels(artifact)
        )

    def _asked_for_old(self) -> bool:
        """Whether the user's pin on some package leaves only its ancient releases."""
        for spec in (spec for spec in self.specs if spec.match.version):
            allowed = filter(spec.match.matches, self.records.get(spec.name, ()))
            newest = max(allowed, key=lambda other: other.version, default=None)
            if newest and self.judge(self.artifact(newest), None).package.rules.ancient:
                return True
        return False

    def runs(self, record: RepoDataRecord) -> bool:
        """Whether a build is not known to fail on the target."""
        return self.verdict(record).verdict.status is not Status.FAILS

    def search(
        self,
        specs: Iterable[MatchSpec],
        admit: Callable[[RepoDataRecord], bool],
        any_driver: bool = False,
        constrained: bool = True,
    ) -> list[RepoDataRecord]:
        """One solve. `admit` is asked about the builds of each package that bears on the GPU.

        Each package comes from the first channel that has it, or failing that from any.
        """
        virtual = [
            rattler.GenericVirtualPackage(
                rattler.PackageName(name),
                rattler.Version(version),
                rattler.BuildString(_processor(self.target) if name == "__archspec" else "0"),
            )
            for name, version in virtual_packages(self.target, any_driver).items()
        ]
        wanted = list(specs)

        def attempt(first_channel_only: bool) -> list[RepoDataRecord]:
            offered: list[RepoDataRecord] = []
            for name, records in self.records.items():
                if first_channel_only and records:
                    first = min(map(self._channel, records), key=self.urls.index)
                    records = [record for record in records if self._channel(record) == first]
                offered += filter(admit, records) if name in self._watched else records
            kept = [r for r in offered if r.file_name in self._preferred] if self._preferred else []
            solving = rattler.solve(
                [],
                wanted,
                platforms=[rattler.Subdir(self.subdir)],
                locked_packages=list({r.name.normalized: r for r in kept}.values()),
                additional_packages=offered,
                virtual_packages=virtual,
                constraints=self.constraints if constrained else [],
                timeout=_TIME_LIMIT,
            )
            started = time.monotonic()
            try:
                return run(solving)
            except SolverError as error:
                if time.monotonic() - started >= _TIME_LIMIT.total_seconds():
                    raise UnfinishedError("the conda solve ran past its time limit") from error
                raise NoSolutionError(public(str(error))) from error

        if len(self.urls) == 1:
            return attempt(False)
        try:
            return attempt(True)
        except NoSolutionError:
            if self.channels.strict:
                raise
            return attempt(False)

    def on_gpu(self, records: Iterable[RepoDataRecord]) -> list[RepoDataRecord]:
        """The records that bear on the GPU. From now on every build of theirs is judged."""
        platform = self.target.host.platform
        found = [
            r for r in records if involved(self.artifact(r), platform) or self._holds_kernels(r)
        ]
        self._watched.update(record.name.normalized for record in found)
        return found

    def _holds_kernels(self, record: RepoDataRecord) -> bool:
        return self._is_to_read(self.artifact(record)) and self.verdict(record).package.uses_gpu

    def _read_undeclared(self, chosen: list[RepoDataRecord]) -> None:
        if not self.target.gpus:
            return
        for record in chosen:
            artifact = self.artifact(record)
            if self._is_to_read(artifact) and not (
                artifact.is_cuda_build or self.store.lookup(artifact)
            ):
                self.store.measure(artifact)
                self._verdicts.pop(record.url, None)

    def solve(self, specs: Sequence[Spec], measure: bool = True) -> list[RepoDataRecord]:
        """Solve, read what is still unknown, and start again whenever a build fails."""
        while True:
            chosen = self.search([spec.match for spec in specs], self.runs)
            chosen = self._with_newest_cuda(specs, chosen)
            if measure:
                self._read_undeclared(chosen)
            judged = self.on_gpu(chosen)
            # Frameworks first: they fail most often, and they decide the libraries.
            judged.sort(key=lambda record: self.verdict(record).package.rules.promised)
            if all(map(self.runs, judged)) and (not measure or all(map(self._settle, judged))):
                return chosen

    def _with_newest_cuda(
        self, specs: Sequence[Spec], chosen: list[RepoDataRecord]
    ) -> list[RepoDataRecord]:
        """Where the same versions also come for a newer CUDA major that runs, take those."""

        def major(record: RepoDataRecord) -> int:
            return (self.artifact(record).cuda or (0, 0))[0]

        on_gpu = self.on_gpu(chosen)
        current = max(map(major, on_gpu), default=0)
        if not current or any(record.file_name in self._preferred for record in on_gpu):
            return chosen
        offered = {major(r) for old in on_gpu for r in self.records[old.name.normalized]}
        asked = {spec.name for spec in specs}
        same = [
            MatchSpec(f"{record.name.normalized} =={record.version}")
            for record in chosen
            if record.name.normalized in asked
        ]
        for newer in sorted((m for m in offered if m > current), reverse=True):

            def admit(record: RepoDataRecord, newer: int = newer) -> bool:
                return major(record) in (0, newer) and self.runs(record)

            with suppress(NoSolutionError):
                found = self.search([*(spec.match for spec in specs), *same], admit)
                if newer in map(major, self.on_gpu(found)):
                    return found
        return chosen

    def _settle(self, record: RepoDataRecord) -> bool:
        if self.verdict(record).verdict.status is Status.UNCHECKED:
            self.store.measure(self.artifact(record))
            del self._verdicts[record.url]
            if not self.runs(record) and not self.policy.strict:
                self._failed.append(self.verdict(record))
                self._verdicts.clear()
        return self.runs(record)

    def requiring(self, spec: Spec) -> list[Spec]:
        """The user's specs, with any on the same package replaced by `spec`."""
        others = [other for other in self.specs if other.name != spec.name]
        return [*others, spec]
