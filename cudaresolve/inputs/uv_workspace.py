"""The projects that make up a uv workspace."""

from __future__ import annotations

import glob
import os
from pathlib import Path

from cudaresolve.errors import InputError
from cudaresolve.inputs.pyproject import Project, part
from cudaresolve.paths import relative


def project_in(folder: Path) -> Project | None:
    """The project in a folder, if that has a pyproject.toml."""
    path = folder / "pyproject.toml"
    return Project(relative(path, Path.cwd())) if os.path.isfile(path) else None


def _folders(root: Project) -> list[Path]:
    table = part(root.tool("uv"), "workspace", dict, root.file)

    def matching(key: str) -> set[Path]:
        start = glob.escape(str(root.folder))
        patterns = (os.path.join(start, str(text)) for text in part(table, key, list, root.file))
        return {
            Path(os.path.abspath(p)) for one in patterns for p in glob.glob(one, recursive=True)
        }

    return sorted(matching("members") - matching("exclude") - {root.folder})


def root_of(project: Project) -> Project:
    """The root of the workspace that a project belongs to, or else the project itself."""
    if "workspace" in project.tool("uv"):
        return project
    try:
        above = next(filter(None, map(project_in, project.folder.parents)), None)
    except InputError:
        return project  # A file that cannot be read makes no workspace.
    return above if above and project.folder in _folders(above) else project


def members(root: Project) -> dict[str, Project]:
    """The projects of a workspace by name, with its root."""
    found = [root, *filter(None, map(project_in, _folders(root)))]
    return {project.name: project for project in found if project.name}
