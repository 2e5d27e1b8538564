"""A repository as one value: its files, its instructions, its code and its date."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from packaging.version import Version

from cudaresolve import process
from cudaresolve.errors import CudaResolveError
from cudaresolve.files import read_toml
from cudaresolve.inputs.project_python import ProjectPython
from cudaresolve.locks.pins import read_lock
from cudaresolve.metadata import Metadata
from cudaresolve.project.code import Code, Reach
from cudaresolve.project.conda_files import CondaFile, read_conda_file
from cudaresolve.project.instructions import Instructions, read_instructions, scripts_named_in
from cudaresolve.project.layout import find_layout, is_own_folder
from cudaresolve.resolve.request import Dated
from cudaresolve.target.model import Target

ITSELF = "the project itself"
"""What a lock says has brought in the project's own package."""
_OTHER_LOCKS = ("uv.lock", "poetry.lock")
_ENTRY_POINT = re.compile(r"""[\w"'-]\s*=\s*["']?([A-Za-z_][\w.]*):[A-Za-z_]\w*["']?,?\s*$""", re.M)


class Project:
    """The repository in `root`.

    `scripts` are those that the user has run before, and `entry` is what is about to be run.
    """

    def __init__(self, root: Path, target: Target, scripts: Sequence[str] = (), entry: str = ""):
        self.root = root
        self._scripts = list(map(Path, scripts))
        self._entry = entry
        near = next((Path(word) for word in (entry, *scripts) if os.path.isfile(word)), None)
        self.layout = find_layout(root, target, near)
        self.home = self.layout.folder
        self.metadata: Metadata | None = None
        """That of its own package, once a build has had to tell it."""
        self.needs_wheels = False
        """Whether conda has turned out to have no builds for its file that run."""
        self.is_described = False
        """Whether the user has been told what it needs. One install may lock it many times."""

    @cached_property
    def conda(self) -> CondaFile | None:
        """Its conda file, whether or not the requirements come from that."""
        if not self.layout.conda:
            return None
        try:
            return read_conda_file(self.layout.conda)
        except CudaResolveError:
            if self.layout.requirements:
                return None
            raise

    @property
    def conda_as_wheels(self) -> CondaFile | None:
        """Its conda file, where wheels serve it: an old one has no builds that run any more."""
        conda = self.conda
        if not conda or self.layout.requirements:
            return None
        return conda if conda.is_old or conda.is_export or self.needs_wheels else None

    @property
    def files(self) -> list[str]:
        """Those that are read just as if the user had named them."""
        layout = self.layout
        if self.conda and not layout.requirements and not self.conda_as_wheels:
            return [str(layout.conda)]
        files = list(layout.requirements)
        if layout.package and layout.package.suffix == ".toml" and self._states_requirements():
            files.append(layout.package)
        return list(map(str, files))

    def _states_requirements(self) -> bool:
        """Whether its pyproject.toml can be read without a build."""
        document = read_toml(self.home / "pyproject.toml")
        return "dependencies" not in document.get("project", {}).get("dynamic", ())

    @property
    def is_just_files(self) -> bool:
        """Whether there is nothing to it but files that could have been named."""
        has_more = self.code.files or self.conda_as_wheels or self.is_package
        return not (has_more or (self.instructions.lines and not self.layout.has_files))

    @cached_property
    def is_package(self) -> bool:
        """Whether it is meant to be installed itself."""
        file = self.layout.package
        if not file or not self.code.files:
            return bool(file and file.suffix != ".toml")
        if file.suffix != ".toml" or (self.home / "setup.py").exists():
            return True
        document = read_toml(file)
        tools = document.get("tool", {})
        modes = (tools.get("uv", {}).get("package"), tools.get("poetry", {}).get("package-mode"))
        if False in modes or not ("project" in document or "name" in tools.get("poetry", {})):
            return False
        # As in uv, a table of requirements beside some scripts does not make a package.
        return "build-system" in document or True in modes or (self.home / "src").is_dir()

    @cached_property
    def instructions(self) -> Instructions:
        """What its README and its Dockerfile say."""
        return read_instructions(self.root, self.home)

    @cached_property
    def code(self) -> Code:
        """Its Python files."""
        return Code(self.root, self.home)

    @cached_property
    def starts(self) -> list[Path]:
        """The files that its users import or run, the likeliest first."""
        asked = [*self.code.started_by(self._entry), *self._scripts]
        return list(dict.fromkeys([*self._usual_starts, *asked]))

    @property
    def scripts_to_record(self) -> tuple[str, ...]:
        """Those that only the user has led to. A lock names them, so that it keeps their needs."""
        unusual = [path for path in self.starts if path not in self._usual_starts]
        return tuple(sorted(path.as_posix() for path in unusual))

    @cached_property
    def _usual_starts(self) -> list[Path]:
        code = self.code
        found = [*code.packages(), *code.ending_in(self.instructions.started)]
        found += filter(None, map(code.module_file, self._programs()))
        found += code.scripts_at_the_top()
        found += code.ending_in(self._named_further_down())
        if not found:
            found = list(filter(code.is_for_users, code.files))
        return list(dict.fromkeys(found))

    def _programs(self) -> list[str]:
        """The modules behind the commands that its package installs."""
        package = self.layout.package
        return _ENTRY_POINT.findall(package.read_text("utf-8", "replace")) if package else []

    def _named_further_down(self) -> Iterator[str]:
        folders = [self.home, *filter(is_own_folder, sorted(self.home.iterdir()))]
        for folder in folders:
            for path in sorted([*folder.glob("README*"), *folder.glob("*.sh")]):
                if path.is_file() and self.code.is_for_users(path):
                    yield from scripts_named_in(path)

    @cached_property
    def reach(self) -> Reach:
        """What those files import."""
        return self.code.reach(self.starts)

    @cached_property
    def python(self) -> tuple[str, str] | None:
        """The Python that it names, and where it does so."""
        if pinned := ProjectPython(folders=(self.home, self.root)).pinned():
            return pinned, ".python-version"
        if self.conda and self.conda.python:
            return self.conda.python, str(self.conda.path)
        return self.instructions.python

    @cached_property
    def other_lock(self) -> tuple[Path, dict[str, Version]] | None:
        """Its lock for uv or Poetry, with the newest version that this has of each project."""
        for path in (self.home / name for name in _OTHER_LOCKS):
            # Such a lock only gives preferences, so one that cannot be read is no obstacle.
            with suppress(CudaResolveError):
                pins = [(pin.version, pin.name) for pin in read_lock(path).pins if pin.version]
                return path, {name: version for version, name in sorted(pins)}
        return None

    @cached_property
    def date(self) -> Dated | None:
        """The day of the last commit to its code."""
        command = ["git", "log", "-1", "--no-show-signature", "--format=%ci", "--", "*.py"]
        done = process.run(command, cwd=self.home, timeout=20)
        day = re.match(r"\d{4}-\d\d-\d\d", done.output) if done.ok else None
        return Dated(day[0], "the code's last commit") if day else None

    def watched(self) -> list[Path]:
        """The files, apart from its code, that the answer may have come from."""
        layout = self.layout
        own = ("pyproject.toml", "setup.py", "setup.cfg", ".python-version", *_OTHER_LOCKS)
        described = [*layout.requirements, *filter(None, [layout.conda])]
        return [*described, *(self.home / name for name in own), *self.instructions.files]
