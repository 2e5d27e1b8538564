"""Which conda packages the database should hold, and measuring them."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from cudaresolve.catalog.database import Database
from cudaresolve.conda.artifact import Artifact, table
from cudaresolve.conda.channels import Channels
from cudaresolve.conda.environment import Spec
from cudaresolve.conda.store import Store, alike, artifact_of
from cudaresolve.errors import ArchiveError
from cudaresolve.workspace import Workspace


def lacking(database: Database, workspace: Workspace, only: Collection[str] = ()) -> list[Artifact]:
    """The newest build of each covered release and CUDA version that has no record yet.

    A name in `only` that the table does not list is taken whole.
    """
    coverage, channels = table()["coverage"], Channels(workspace)
    specs = _specs(coverage["specs"], only)
    urls = channels.addresses(table()["channels"]["default"])
    known = [artifact_of(r) for name in database.projects for r in database.records(name)]
    wanted: list[Artifact] = []
    for subdir in coverage["subdirs"]:
        records = channels.query(urls, subdir, {spec.name for spec in specs})
        records.sort(key=lambda r: (r.version, r.build_number, r.file_name), reverse=True)
        for spec in specs:
            for artifact in map(channels.artifact, filter(spec.match.matches, records)):
                if artifact.is_cuda_build and not any(alike(artifact, o) for o in known + wanted):
                    wanted.append(artifact)
    return wanted


def _specs(covered: list[str], only: Collection[str]) -> list[Spec]:
    specs = [Spec.parse(text) for text in covered]
    if not only:
        return specs
    unlisted = sorted(set(only) - {spec.name for spec in specs})
    return [spec for spec in specs if spec.name in only] + [Spec.parse(name) for name in unlisted]


def build(database: Database, artifacts: Iterable[Artifact], workspace: Workspace) -> list[str]:
    """Measure one at a time. Returns the damaged ones' messages; an outage stops the run."""
    failures = []
    for artifact in artifacts:
        try:
            database.add(artifact.name, [Store(workspace).read(artifact)])
        except ArchiveError as error:
            failures.append(error.message)
    return failures
