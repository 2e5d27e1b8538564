"""Judging the conda packages of a lock that exists."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Sequence

from rattler import MatchSpec, VersionSpec
from rattler import Version as CondaVersion

from cudaresolve.compat.reasons import Kind, Reason
from cudaresolve.compat.verdict import Status, Verdict
from cudaresolve.conda.artifact import Artifact, name_in
from cudaresolve.conda.channels import Channels
from cudaresolve.conda.judging import Judge, Judged, involved
from cudaresolve.conda.solver import Policy, virtual_packages
from cudaresolve.conda.store import Store, artifact_of
from cudaresolve.errors import UnfinishedError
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


def check(
    locked: Sequence[Artifact], target: Target, policy: Policy, workspace: Workspace
) -> tuple[list[Artifact], list[Judged]]:
    """Every package in full, and the verdicts on those that bear on the GPU or cannot install."""
    store, judge = Store(workspace, policy.strict), Judge(target, cpu_ok=policy.cpu_ok)
    locked = [entry._replace(url=os.path.expandvars(entry.url)) for entry in locked]
    published = _published(locked, workspace)
    packages, verdicts = [], []
    for entry in locked:
        artifact = published.get((entry.url.rsplit("/", 2)[0], entry.filename))
        unlisted = not artifact
        artifact = artifact or entry._replace(url=workspace.client.adopt(entry.url))
        reasons = [*_other_file(entry, artifact), *_unmet(artifact, target)]
        facts = store.lookup(artifact) if unlisted or artifact.is_cuda_build else None
        judged = judge(artifact, facts)
        if not (reasons or facts) and (unlisted or judged.verdict.status is Status.UNCHECKED):
            try:
                store.measure(artifact)
            except UnfinishedError as error:
                workspace.progress.warn(error.message)
                unread = Judged(judged.package, Verdict(Status.UNCHECKED), None)
                packages.append(artifact)
                verdicts.append(judged if judged.verdict.problems else unread)
                continue
            facts = store.lookup(artifact)
        if unlisted and facts and facts.record:
            artifact = artifact._replace(depends=artifact_of(facts.record).depends)
        judged = judge(artifact, facts)
        for reason in reasons:
            judged = judged.failing(reason, last=reason.kind is not Kind.FILE)
        packages.append(artifact)
        verdicts += [judged] * bool(reasons or involved(artifact, target.host.platform))
    return packages, verdicts


def _other_file(entry: Artifact, published: Artifact) -> list[Reason]:
    pairs = ((entry.sha256, published.sha256), (entry.md5, published.md5))
    differs = any(mine and theirs and mine != theirs for mine, theirs in pairs)
    return [Reason(Kind.FILE, "has another hash in its channel than in the lock")] * differs


def _unmet(artifact: Artifact, target: Target) -> list[Reason]:
    """An explicit install does not look at virtual packages, so this does."""
    virtual, reasons = virtual_packages(target), []
    for text in artifact.depends:
        has = virtual.get(name_in(text))
        wanted = MatchSpec(text).version if has else None
        if has and wanted and not VersionSpec(wanted).matches(CondaVersion(has)):
            reasons.append(Reason(Kind.REQUIREMENT, f"needs {text}", (f"the target has {has}",)))
    return reasons
