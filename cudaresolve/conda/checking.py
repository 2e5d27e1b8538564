"""Judging the conda packages of a lock that exists."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from rattler import MatchSpec, VersionSpec
from rattler import Version as CondaVersion

from cudaresolve.compat.reasons import Kind, Reason
from cudaresolve.conda.artifact import Artifact, name_in
from cudaresolve.conda.channels import Channels
from cudaresolve.conda.judging import Judge, Judged
from cudaresolve.conda.solver import virtual_packages
from cudaresolve.conda.store import Store, artifact_of, may_hide_kernels
from cudaresolve.errors import UnfinishedError
from cudaresolve.resolve.request import Policy
from cudaresolve.target.model import Target
from cudaresolve.workspace import Workspace


def _published(
    packages: Sequence[Artifact], workspace: Workspace
) -> dict[tuple[str, str], Artifact]:
    """The channels' own rows for these packages, which say what each depends on."""
    channels, found = Channels(workspace), {}
    groups: dict[tuple[str, str], set[str]] = defaultdict(set)
    for package in packages:
        groups[package.url.rsplit("/", 2)[0], package.subdir].add(package.name)
    for (url, subdir), names in groups.items():
        wanted = {package.filename for package in packages}
        for record in channels.query([url], subdir, names):
            if record.file_name in wanted:
                found[url, record.file_name] = channels.artifact(record)
    return found


def packages_of(
    locked: Sequence[Artifact], target: Target, policy: Policy, workspace: Workspace
) -> list[Judged]:
    """Each package of a lock in full, read where that is needed to judge it."""
    store, judge = Store(workspace, policy.strict), Judge(target, cpu_ok=policy.cpu_ok)
    locked = [entry._replace(url=os.path.expandvars(entry.url)) for entry in locked]
    published = _published(locked, workspace)
    needed = {name_in(text) for artifact in published.values() for text in artifact.depends}

    def judged(entry: Artifact) -> Judged:
        listed = published.get((entry.url.rsplit("/", 2)[0], entry.filename))
        artifact = listed or entry._replace(url=workspace.client.adopt(entry.url))
        is_undeclared = (
            may_hide_kernels(artifact) and artifact.name not in needed and bool(target.gpus)
        )
        is_to_read = not listed or artifact.is_cuda_build or is_undeclared
        facts = store.lookup(artifact) if is_to_read else None
        doubt: tuple[str, ...] = ()
        fault = next(iter(_other_file(entry, artifact)), None)
        fails_unread = listed and artifact.is_cuda_build and judge(artifact, None).verdict.problems
        unmet = _unmet(artifact, target)
        if is_to_read and not (facts or fault or unmet or fails_unread):
            try:
                store.measure(artifact)
                facts = store.lookup(artifact)
            except UnfinishedError as error:
                doubt = ("could not be read", error.message)
        if not listed and facts and facts.record:
            artifact = artifact._replace(depends=artifact_of(facts.record).depends)
        found = judge(artifact, facts)
        # That the driver is too old says more in the words of the verdict than in conda's.
        fault = fault or (unmet[0] if unmet and not found.verdict.problems else None)
        return found._replace(package=replace(found.package, fault=fault, doubt=doubt))

    return list(map(judged, locked))


def _other_file(entry: Artifact, published: Artifact) -> list[Reason]:
    pairs = ((entry.sha256, published.sha256), (entry.md5, published.md5))
    differs = any(mine and theirs and mine != theirs for mine, theirs in pairs)
    return (
        [Reason(Kind.FILE, "has another hash in its channel than in the lock")] if differs else []
    )


def _unmet(artifact: Artifact, target: Target) -> list[Reason]:
    """An explicit install does not look at virtual packages, so this does."""
    virtual, reasons = virtual_packages(target), []
    for text in artifact.depends:
        has = virtual.get(name_in(text))
        wanted = MatchSpec(text).version if has else None
        if has and wanted and not VersionSpec(wanted).matches(CondaVersion(has)):
            reasons.append(Reason(Kind.REQUIREMENT, f"needs {text}", (f"the target has {has}",)))
    return reasons
