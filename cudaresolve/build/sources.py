"""Source of any kind for one run: fetched once, read, and built only where the caller allows."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from cudaresolve.build.source_info import SourceInfo
from cudaresolve.errors import UnfinishedError
from cudaresolve.index.files import File
from cudaresolve.index.repository import Repository
from cudaresolve.metadata import Metadata
from cudaresolve.net.budget import Budget
from cudaresolve.net.workers import Once
from cudaresolve.progress import Progress

if TYPE_CHECKING:
    from cudaresolve.build.tools import ToolEnvironments
    from cudaresolve.build.trees import Tree


class NeedsBuildError(UnfinishedError):
    """Only running a project's own code would tell what it requires, and that is not allowed."""


class Permission(NamedTuple):
    """Leave to run one source's build, and what that takes."""

    lock_tools: Callable[[Collection[str], str], Sequence[File]]
    """Gives the files for some build requirements, on the Python of the version that it is told."""
    may_leave_isolation: bool = False
    """Whether a build that imports what it does not declare may use the user's own packages."""


class Sources:
    """Fetches and reads sdists, repositories and folders."""

    def __init__(
        self,
        repository: Repository,
        budget: Budget,
        progress: Progress,
        cache_dir: Path,
        python: Path | None = None,
    ):
        self._python = python
        self._repository = repository
        self._budget = budget
        self._progress = progress
        self._cache_dir = cache_dir
        self._once = Once()
        self._scratch = ExitStack()

    def tree(self, file: File) -> Tree:
        """The source in a folder, which lasts as long as the run."""
        from cudaresolve.build import trees

        def fetch() -> Tree:
            if file.url.startswith(("http:", "https:")):
                failure = f"could not read the source {file.filename}"
                self._budget.spend(self._repository.size(file), failure)
            with self._progress.doing(f"fetching {file.filename}"):
                return trees.fetch(file, self._repository.client, self._scratch)

        return self._once(("tree", file.url), fetch)

    def info(self, file: File) -> SourceInfo:
        """What a source's files say. Nothing is built."""

        def read() -> SourceInfo:
            from cudaresolve.build.sdists import survey

            tree = self.tree(file)
            return survey(tree.root, tree.sha256)

        return SourceInfo.from_json(self._repository.remembered("source", file, read))

    def built_metadata(
        self, file: File, python: Sequence[int], permission: Permission | None
    ) -> Metadata:
        """What a source's build says: by the target's `python`, if this machine has that."""
        from cudaresolve.build.backend import interpreter

        path, version = interpreter(".".join(map(str, python[:2])), self._python)
        kind = f"built by {version}"
        if permission:
            row = self._repository.remembered(
                kind, file, lambda: self._build(file, path, version, permission)
            )
        elif not (row := self._repository.recalled(kind, file)):
            raise NeedsBuildError(
                f"only running its build would tell what {file.filename} requires",
                hints=["--run-builds allows that"],
            )
        return Metadata.from_json(row)

    def _build(self, file: File, python: Path, version: str, permission: Permission) -> Metadata:
        """Isolated first. A setup.py that imports what it does not declare may get more tries."""
        from cudaresolve.build import backend, stand_in

        def isolated(tools: Collection[str]) -> Path:
            files = permission.lock_tools(tools, version)
            return self.tools().python_with(python, version, files, file.filename)

        def attempt(python_with: Callable[[Collection[str]], Path], **variables: str) -> Metadata:
            try:
                return backend.build_metadata(tree.root, python_with, variables)
            except backend.StepError as error:
                blank = self._repository.client.credentials.blank
                raise backend.failure(error, file.filename, version, blank) from None

        tree = self.tree(file)
        tree.complete()
        self._progress.tell(f"running the build of {file.filename}, to learn what it requires")
        with self._progress.doing(f"building the metadata of {file.filename}"):
            try:
                return attempt(isolated)
            except backend.BuildError as error:
                failure = error
            # Any other source is built in isolation in the end, where it would fail the same way.
            if permission.may_leave_isolation or self.info(file).has_cuda_source:
                with suppress(backend.BuildError), stand_in.torch_on_path() as variables:
                    return stand_in.for_any_torch(attempt(isolated, **variables))
            if not (failure.missing_module and permission.may_leave_isolation):
                raise failure
            return attempt(lambda tools: python)

    def tools(self) -> ToolEnvironments:
        """The environments of build tools."""
        from cudaresolve.build.tools import ToolEnvironments

        parts = (self._repository, self._budget, self._progress, self._scratch)
        return self._once("tools", lambda: ToolEnvironments(self._cache_dir / "tools", *parts))

    def close(self) -> None:
        """Delete the temporary folders."""
        self._scratch.close()
