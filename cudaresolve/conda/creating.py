"""Making a conda environment from a lock, through py-rattler and with no conda."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import rattler

from cudaresolve.conda.artifact import Artifact, name_in
from cudaresolve.conda.channels import Channels, public, run
from cudaresolve.conda.environment import EnvironmentFile
from cudaresolve.conda.installed import installed
from cudaresolve.conda.judging import CondaPackage
from cudaresolve.errors import IncompatibleError, InputError, UnfinishedError
from cudaresolve.resolve.result import Lock
from cudaresolve.workspace import Workspace

_UNFINISHED = ".cudaresolve/conda"
"""This marks a folder in which a first install has begun to link packages."""


def check_prefix(prefix: Path) -> None:
    """Refuse a folder that holds anything but a conda environment, or the start of one of ours."""
    is_free = not os.path.lexists(prefix) or (prefix.is_dir() and not any(prefix.iterdir()))
    if not (is_free or (prefix / "conda-meta").is_dir() or (prefix / _UNFINISHED).exists()):
        raise InputError(
            f"{prefix} is not a conda environment, so it is left as it is",
            hints=["name a new folder, or a conda environment, with --prefix"],
        )


def with_others(
    lock: Lock, there: Iterable[Artifact], once_locked: Collection[str]
) -> list[Artifact]:
    """A lock's conda packages, with those that are there already and that it does not replace.

    One that no longer fits is dropped only if it came with an earlier lock, in `once_locked`.
    """
    packages = (pin.package for pin in lock.pins)
    locked = {p.artifact.name: p.artifact for p in packages if isinstance(p, CondaPackage)}
    wanted = {artifact.name: artifact for artifact in there} | locked
    while misfit := _first_misfit(wanted, locked):
        artifact, reason = misfit
        if artifact.name not in once_locked:
            raise IncompatibleError(
                f"{artifact} is installed, and does not fit the lock",
                details=[reason],
                hints=[f"add {artifact.name} to the environment's file, or remove it with --sync"],
            )
        del wanted[artifact.name]
    return list(wanted.values())


def _first_misfit(
    wanted: Mapping[str, Artifact], locked: Collection[str]
) -> tuple[Artifact, str] | None:
    """A package outside the lock that does not fit the rest, and why."""
    for artifact in wanted.values():
        for spec in (*artifact.depends, *artifact.constrains):
            other = wanted.get(name_in(spec))
            if artifact.name in locked and (not other or other.name in locked):
                continue
            if other and not _matches(spec, other):
                outsider = other if artifact.name in locked else artifact
                return outsider, f"{artifact.name} needs {spec}, and would have {other}"
            # A name with two underscores stands for a feature of the machine.
            if not other and spec in artifact.depends and not spec.startswith("__"):
                return artifact, f"{artifact.name} needs {spec}, which would be gone"
    return None


def _matches(spec: str, artifact: Artifact) -> bool:
    build = rattler.BuildString(artifact.build)
    record = rattler.PackageRecord(artifact.name, artifact.version, build, 0, artifact.subdir)
    return rattler.MatchSpec(spec).matches(record)


def changes(before: Sequence[Artifact], wanted: Sequence[Artifact]) -> Iterator[str]:
    """The way from one set of packages to another, a line for each package."""
    old = {artifact.name: artifact for artifact in before}
    for artifact in wanted:
        if artifact.name not in old:
            yield f"{artifact} is added"
        elif old[artifact.name].filename != artifact.filename:
            yield f"{old[artifact.name]} -> {artifact.version} ({artifact.build})"
    for name in sorted(old.keys() - {artifact.name for artifact in wanted}):
        yield f"{old[name]} is removed"


def contents(prefix: Path) -> dict[str, set[str]]:
    """The paths of each package in a prefix, with that of its own record."""
    found = {}
    for artifact, files in installed(prefix):
        record = f"conda-meta/{artifact.name}-{artifact.version}-{artifact.build}.json"
        found[artifact.filename] = {record, *files}
    return found


class Linker:
    """Makes a prefix hold just some packages. Those that `home` has may come from any channel.

    `environment` has any logins of the others' channels.
    """

    def __init__(
        self,
        artifacts: Sequence[Artifact],
        home: Path,
        environment: EnvironmentFile,
        workspace: Workspace,
    ):
        self._workspace = workspace
        self._channels = Channels(workspace)
        paths = (home / "conda-meta").glob("*.json")
        there = {record.file_name: record for record in map(rattler.PrefixRecord.from_path, paths)}
        new = [artifact for artifact in artifacts if artifact.filename not in there]
        self._urls = self._addresses(artifacts, environment)
        listed = self._listed(new, self._addresses(new, environment))
        self._records = [there.get(one.filename) or listed[one.url] for one in artifacts]

    def _addresses(self, artifacts: Sequence[Artifact], environment: EnvironmentFile) -> list[str]:
        """Those of some packages' channels, each with its login."""
        named = self._channels.listed(environment.channels)
        for spec in environment.specs:
            if spec.channel:
                named = [*named, *self._channels.addresses(spec.channel)]
        with_login = {public(url).rstrip("/"): url for url in named}
        channels = {artifact.url.rsplit("/", 2)[0] for artifact in artifacts if artifact.url}
        return [with_login.get(url, url) for url in channels]

    def _listed(
        self, artifacts: Sequence[Artifact], urls: list[str]
    ) -> dict[str, rattler.RepoDataRecord]:
        names = defaultdict(set)
        for artifact in artifacts:
            names[artifact.subdir].add(artifact.name)
        listed = {}
        for subdir in names:
            for record in self._channels.query(urls, subdir, names[subdir]):
                listed[public(record.url)] = record
        for artifact in artifacts:
            if artifact.url not in listed:
                raise UnfinishedError(f"its channel no longer lists {artifact}")
        return listed

    def link(self, prefix: Path) -> None:
        """Download what the cache lacks, and link it all into `prefix`."""
        installing = rattler.install(
            list(self._records),
            target_prefix=prefix.absolute(),
            cache_dir=self._workspace.cache.folder / "conda-packages",
            execute_link_scripts=True,
            show_progress=False,
            client=self._channels.client(self._urls),
        )
        try:
            with self._workspace.progress.doing(f"installing {len(self._records)} conda packages"):
                run(installing)
        except rattler.exceptions.InstallerError as error:
            details = public(str(error)).splitlines()[:6]
            raise UnfinishedError("cannot install the conda packages", details=details) from error
