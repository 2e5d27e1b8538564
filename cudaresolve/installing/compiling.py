"""One source to one wheel, by its own backend and in the environment that it is for."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from cudaresolve import data, process
from cudaresolve.build import trees
from cudaresolve.build.backend import StepError
from cudaresolve.build.compiling import text_at
from cudaresolve.index.repository import naming
from cudaresolve.installing.build_log import BuildLog
from cudaresolve.resolve.result import Pin
from cudaresolve.workspace import Workspace


class Compilation:
    """The source of one pin. It is unpacked once, so a second attempt keeps the first's work."""

    def __init__(self, pin: Pin, python: Path, workspace: Workspace, stack: ExitStack):
        self._python = python
        with naming(pin.files[0]):
            tree = trees.fetch(pin.files[0], workspace.client, stack)
        tree.complete()
        self._root = tree.root

    def attempt(
        self,
        variables: Mapping[str, str],
        add_tools: Callable[[Collection[str]], None],
        log: BuildLog,
        folder: Path,
    ) -> Path:
        """Build a wheel into `folder`. `add_tools` installs what the backend asks for."""
        from build import BuildBackendException, BuildException, ProjectBuilder
        from pyproject_hooks import BuildBackendWarning

        def run(
            cmd: Sequence[str],
            cwd: str | None = None,
            extra_environ: Mapping[str, str] | None = None,
        ) -> None:
            env = {**os.environ, **variables, **self._forcing(), **(extra_environ or {})}
            with log.recording() as file:
                done = process.run(cmd, cwd=cwd, env=env, into=file)
            if not done.ok:
                raise StepError(f"its backend ended with exit code {done.code}")

        with warnings.catch_warnings():
            warnings.simplefilter("ignore", BuildBackendWarning)  # They are for its authors.
            try:
                builder = ProjectBuilder(self._root, str(self._python), run)
                add_tools(builder.build_system_requires)
                add_tools(builder.get_requires_for_build("wheel"))
                return Path(builder.build("wheel", folder))
            except (BuildBackendException, BuildException) as error:
                raise log.failure(str(error).splitlines()[0]) from error

    def _forcing(self) -> dict[str, str]:
        """The variables that keep a setup.py from downloading a wheel in place of building one."""
        rule = data.table("source-builds")["forcing"]
        names = re.findall(rule["variable"], text_at(self._root / "setup.py"))
        return dict.fromkeys(names, rule["value"])
