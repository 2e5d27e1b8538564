"""The job `db build --survey`."""

from __future__ import annotations

from collections.abc import Collection
from functools import partial

from cudaresolve.build.backend import BuildError, interpreter
from cudaresolve.build.sources import Permission
from cudaresolve.catalog.database import Database
from cudaresolve.catalog.survey import ProjectSurvey, listed
from cudaresolve.dependencies import allows_python
from cudaresolve.errors import ArchiveError
from cudaresolve.index.files import File, Release
from cudaresolve.metadata import Metadata
from cudaresolve.resolve.request import Request
from cudaresolve.resolve.solver import lock_tools
from cudaresolve.versions import major_minor
from cudaresolve.workspace import Workspace


def survey(database: Database, only: Collection[str], workspace: Workspace) -> list[str]:
    """Survey the listed projects that a database lacks. Returns what could not be read."""
    failures = []
    build_metadata = partial(_built, workspace)
    parts = (workspace.repository, workspace.sources, workspace.progress)
    work = ProjectSurvey(database, *parts, build_metadata)
    for name, versions in listed(only).items():
        try:
            work.project(name, versions)
        except ArchiveError as error:
            failures.append(error.message)
        database.save()
    return failures


def _built(workspace: Workspace, release: Release, file: File, series: str) -> Metadata | None:
    """Only that very series of Python may speak for itself."""
    is_here = interpreter(series)[1].startswith(f"{series}.")
    if not (is_here and allows_python(file.requires_python, interpreter(series)[1])):
        return None
    permission = Permission(partial(lock_tools, Request(()), workspace, release))
    try:
        return workspace.sources.built_metadata(file, major_minor(series), permission)
    except BuildError as error:
        workspace.progress.warn(error.message)
        return None
