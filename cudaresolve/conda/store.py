"""What conda packages hold: the shipped database, the user's cache, and measuring on demand."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import replace

from cudaresolve import data
from cudaresolve.binaries.archive import Archive
from cudaresolve.binaries.facts import Contents
from cudaresolve.catalog.catalog import Evidence, Facts, sized_alike
from cudaresolve.catalog.database import Database
from cudaresolve.catalog.records import Record
from cudaresolve.conda.artifact import Artifact, row_for, table
from cudaresolve.errors import ArchiveError
from cudaresolve.index.files import File
from cudaresolve.index.repository import naming
from cudaresolve.metadata import Metadata
from cudaresolve.net.http import Client
from cudaresolve.net.remote import archive_at
from cudaresolve.workspace import Workspace

FOLDER = data.ROOT / "measured-conda"


def artifact_of(record: Record) -> Artifact:
    """A record's file is ``SUBDIR/FILE``, and its requirements are the package's ties to CUDA."""
    subdir, _, filename = record.filename.partition("/")
    name, version, _, ties, (build,) = record.metadata
    return Artifact(
        name, version, build, subdir, filename, "", record.sha256, None, record.size, ties
    )


def alike(first: Artifact, second: Artifact) -> bool:
    """Whether one build's measurement may stand for the other."""
    return first.release == second.release and sized_alike(first.size, second.size)


class Store:
    """Answers what conda packages hold. With `strict`, no other build stands in for one."""

    def __init__(self, workspace: Workspace, strict: bool = False):
        self.workspace = workspace
        self.strict = strict
        self.database = Database(FOLDER)
        self._by_url: dict[str, Record] = {}

    def published(self, name: str) -> Iterator[tuple[Artifact, Record]]:
        """Each build of a package that the shipped database holds."""
        return ((artifact_of(record), record) for record in self.database.records(name))

    def exact(self, artifact: Artifact) -> Record | None:
        """The measurement of this very file, if there is one."""
        sha256 = artifact.sha256 or ""
        return (
            self.database.get(artifact.name, sha256)
            or self._by_url.get(artifact.url)
            or self.workspace.catalog.record("", sha256)
        )

    def lookup(self, artifact: Artifact) -> Facts | None:
        """What is known without a download. Only the database lends similar builds."""
        if artifact.has_no_code:
            return Facts(Contents(), Evidence.DECLARED)
        if not (self.strict or self.database.get(artifact.name, artifact.sha256 or "")):
            for other, similar in self.published(artifact.name):
                if alike(artifact, other):
                    return Facts(similar.contents, Evidence.SIMILAR, similar)
        record = self.exact(artifact)
        return Facts(record.contents, Evidence.MEASURED, record) if record else None

    def _archive(self, artifact: Artifact) -> Archive:
        from cudaresolve.conda.condarc import network, read_condarc

        client = self.workspace.client
        settings = network(client.settings, read_condarc(), [artifact.url])
        own = client if settings == client.settings else Client(settings, client.credentials)
        return archive_at(own, artifact.url)

    def measure(self, artifact: Artifact) -> Record:
        """Download a package within the budget, read it and cache the result."""
        if not artifact.url.startswith("file:"):
            size = artifact.size or self._archive(artifact).size()
            self.workspace.catalog.spend(artifact.filename, size)
        record = self._by_url[artifact.url] = self.read(artifact)
        self.workspace.catalog.remember(record)
        return record

    def read(self, artifact: Artifact) -> Record:
        """Download a package and measure it, with no budget and no cache."""
        from cudaresolve.binaries import conda

        archive = self._archive(artifact)
        with naming(File(artifact.filename, artifact.url)):
            with self.workspace.progress.reading(artifact.filename, archive.size()) as advance:
                result = conda.measure(archive, artifact.filename, advance)
            if artifact.sha256 and result.sha256 != artifact.sha256:
                stated = f"its source says {artifact.sha256}"
                raise ArchiveError(f"its sha256 is {result.sha256}, but {stated}")
            try:
                own = Artifact.from_json(json.loads(result.metadata))
            except (ValueError, LookupError, TypeError, AttributeError) as error:
                raise ArchiveError("its info/index.json is damaged") from error
        # A channel may have corrected the dependencies since the package was built.
        ties = tuple((artifact if artifact.depends else own).cuda_ties)
        # conda's own pins keep its extensions and its torch together, so their symbols are let go.
        binaries = tuple(
            replace(b, imports=frozenset(), calls=frozenset()) for b in result.contents.binaries
        )
        return Record(
            f"{own.subdir}/{artifact.filename}",
            result.sha256,
            result.size,
            Metadata(own.name, own.version, None, ties, (own.build,)),
            replace(result.contents, binaries=binaries),
        )


def may_hide_kernels(artifact: Artifact) -> bool:
    """Whether a build that declares no CUDA could hold some, by what is known of its project."""
    if artifact.subdir == "noarch" or artifact.has_no_code or row_for(artifact.name):
        return False
    # conda-forge's recipes get a dependency on cuda-version as soon as they use its CUDA compiler.
    declaring = table()["channels"]["declare_cuda"]
    return not any(f"/{channel}/" in artifact.url for channel in declaring)
