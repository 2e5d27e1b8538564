"""Which tool a pyproject.toml belongs to, and so how it is read."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from cudaresolve.errors import InputError
from cudaresolve.inputs.poetry import Poetry
from cudaresolve.inputs.project_python import ProjectPython
from cudaresolve.inputs.pyproject import Project, part
from cudaresolve.inputs.stated import Inputs, Wanted
from cudaresolve.inputs.uv_sources import Uv
from cudaresolve.inputs.uv_workspace import project_in, root_of


def read_project(inputs: Inputs, name: str, wanted: Wanted, as_uv: bool) -> bool:
    """Add what a pyproject.toml states. Return False where only its build can tell the rest."""
    project = Project(name)
    root = root_of(project)
    if wanted.itself and not inputs.python.file:
        inputs.python = python_of(project)
    is_uv = as_uv or root is not project or _shows_uv(project)
    if _is_poetrys(project, is_uv) and (poetry := Poetry(project, inputs)).states_requirements:
        poetry.read(wanted)
        return True
    is_whole = _states_it_all(project, wanted)
    if is_uv:
        Uv(project, root, inputs).read(wanted)
        return is_whole
    if project.is_static and wanted.itself:
        inputs.requirements += project.requirements(wanted.extras)
    for group in wanted.groups:
        inputs.requirements += project.group(group)
    return is_whole


def _states_it_all(project: Project, wanted: Wanted) -> bool:
    """Whether the file itself tells all that is wanted, so that no build is needed."""
    is_workspace = "workspace" in project.tool("uv") and not project.table
    if project.is_static or is_workspace or not wanted.itself:
        return True
    if project.is_package or (project.folder / "setup.py").exists():
        return False
    if wanted.extras or not wanted.groups:
        hint = "choose a dependency group with --group NAME, or name a requirements file"
        raise InputError(f"{project.file} has no [project] table", hints=[hint])
    return True


def read_sources(inputs: Inputs, folder: Path, extras: Iterable[str]) -> None:
    """Add the sources that a folder's project gives its requirements. Its wheel would not say."""
    project = project_in(folder)
    if not project:
        return
    root = root_of(project)
    is_uv = root is not project or _shows_uv(project)
    if _is_poetrys(project, is_uv):
        Poetry(project, inputs).read_sources(extras)
    elif is_uv:
        Uv(project, root, inputs).read_sources(extras)


def _is_poetrys(project: Project, is_uv: bool) -> bool:
    # A project that has moved to another tool may have left Poetry's tables behind.
    system = part(project.document, "build-system", dict, project.file)
    backend = str(system.get("build-backend", "poetry"))
    has_moved = project.is_static and (is_uv or "poetry" not in backend)
    return bool(project.tool("poetry")) and not has_moved


def python_of(project: Project) -> ProjectPython:
    """What a project says of its Python."""
    stated = part(project.table, "requires-python", str, project.file)
    ranges = (stated,) if stated else Poetry(project, Inputs()).pythons()
    return ProjectPython(ranges, project.file, (project.folder, root_of(project).folder))


def _shows_uv(project: Project) -> bool:
    has_file = any((project.folder / name).is_file() for name in ("uv.lock", "uv.toml"))
    return has_file or "uv" in project.document.get("tool", {})
