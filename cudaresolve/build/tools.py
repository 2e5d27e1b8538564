"""Environments of build tools, kept in the cache and shared by the builds that need the same."""

from __future__ import annotations

import hashlib
import os
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

from cudaresolve.build.backend import StepError, run_step
from cudaresolve.build.unpacking import download
from cudaresolve.index.files import File
from cudaresolve.index.repository import Repository, naming
from cudaresolve.index.sources import FindLinks
from cudaresolve.net.budget import Budget
from cudaresolve.net.handover import pip_variables
from cudaresolve.net.workers import Once, in_parallel
from cudaresolve.progress import Progress, megabytes

_PYTHON = "Scripts/python.exe" if os.name == "nt" else "bin/python"
_READY = "ready"
_WORTH_TELLING = 50_000_000


class ToolEnvironments:
    """Makes each environment once. It counts only once its last step has marked it as ready."""

    def __init__(
        self,
        folder: Path,
        repository: Repository,
        budget: Budget,
        progress: Progress,
        scratch: ExitStack,
    ):
        self._folder = folder
        self._repository = repository
        self._budget = budget
        self._progress = progress
        self._scratch = scratch
        self._once = Once()

    def python_with(self, python: Path, version: str, files: Sequence[File], label: str) -> Path:
        """An interpreter like `python` with just these files installed, to build `label`."""
        identity = [str(python), version, *sorted(file.sha256 or file.url for file in files)]
        key = hashlib.sha256(ascii(identity).encode()).hexdigest()[:16]

        def find_or_make() -> Path:
            for marker in self._folder.glob(f"{key}-*/{_READY}"):
                if (marker.parent / _PYTHON).exists():
                    return marker.parent / _PYTHON
            return self._make(self._new_folder(key, files), python, version, files, label)

        return self._once(key, find_or_make)

    def _new_folder(self, key: str, files: Sequence[File]) -> Path:
        """Scripts hold their interpreter's path, so an environment is made where it will stay."""
        if all(file.sha256 for file in files):
            try:
                self._folder.mkdir(parents=True, exist_ok=True)
                return Path(tempfile.mkdtemp(prefix=f"{key}-", dir=self._folder))
            except OSError:
                pass  # A run goes on without a cache that it cannot write.
        return Path(self._scratch.enter_context(tempfile.TemporaryDirectory(prefix="cudaresolve-")))

    def _make(
        self, home: Path, python: Path, version: str, files: Sequence[File], label: str
    ) -> Path:
        size = sum(self._repository.size(f) for f in files if not f.url.startswith("file:"))
        self._budget.spend(size, f"could not fetch the tools that build {label}")
        if size > _WORTH_TELLING:
            self._progress.tell(f"fetching the tools that build {label} ({megabytes(size)})")
        # Our own pip saves the seconds that a new one takes, but may not run on an older Python.
        is_older = tuple(map(int, version.split(".")[:2])) < sys.version_info[:2]
        borrows_pip = bool(find_spec("pip")) and not is_older
        options = ["--without-pip"] if borrows_pip else []
        run_step("making a build environment", [python, "-m", "venv", *options, home])
        pip = [home / _PYTHON, "-m", "pip"]
        if borrows_pip:
            pip = [sys.executable, "-m", "pip", "--python", home / _PYTHON]
        with tempfile.TemporaryDirectory(prefix="cudaresolve-") as downloads:
            paths = in_parallel(lambda file: self._download(file, Path(downloads)), files, 8)
            flags = ["--no-deps", "--no-compile", "--quiet", "--disable-pip-version-check"]
            if paths:
                command = [*pip, "install", *flags, *paths]
                run_step("installing its build tools", command, downloads, self._pip_variables())
        (home / _READY).touch()
        return home / _PYTHON

    def _download(self, file: File, folder: Path) -> Path:
        with naming(file):
            try:
                download(self._repository.archive(file), file.sha256, folder / file.filename)
            except OSError as error:
                raise StepError("fetching its build tools", str(error)) from error
        return folder / file.filename

    def _pip_variables(self) -> dict[str, str]:
        """The run's own sources and no others, for a tool that is itself source."""
        client = self._repository.client
        sources = self._repository.sources
        usable = [s for s in sources if s.url.startswith("file:") or not client.settings.offline]
        restore = client.credentials.restore
        indexes = [restore(s.url) for s in usable if not isinstance(s, FindLinks)]
        return {
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_NO_INPUT": "1",
            "PIP_NO_INDEX": "0" if indexes else "1",
            "PIP_INDEX_URL": "".join(indexes[:1]),
            "PIP_EXTRA_INDEX_URL": " ".join(indexes[1:]),
            "PIP_FIND_LINKS": " ".join(restore(s.url) for s in usable if isinstance(s, FindLinks)),
            **pip_variables(client),
        }
