"""What a source tree needs and whether it compiles CUDA code, as far as its files say."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from packaging.requirements import Requirement

from cudaresolve.data import parse_toml
from cudaresolve.errors import ArchiveError
from cudaresolve.index.files import normalize
from cudaresolve.index.metadata import Metadata

_UNSETTLED = re.compile(
    rb"^(Metadata-Version: *(1\.\d|2\.[01])"
    rb"|Dynamic: *(Requires-Dist|Requires-Python|Provides-Extra))\s*$",
    re.IGNORECASE | re.MULTILINE,
)


class SourceInfo(NamedTuple):
    metadata: Metadata | None
    """None where only a build can tell."""
    has_cuda_source: bool
    sha256: str | None
    """None for a repository or a folder."""


def survey(root: Path, sha256: str | None) -> SourceInfo:
    """Runs none of the project's code."""
    from cudaresolve.index.compiling import compiles_cuda

    if not any((root / name).is_file() for name in ("pyproject.toml", "setup.py", "setup.cfg")):
        raise ArchiveError("it has neither a pyproject.toml nor a setup.py")
    path = root / "pyproject.toml"
    try:
        project = parse_toml(path.read_text("utf-8-sig")) if path.is_file() else {}
    except ValueError as error:
        raise ArchiveError(f"its pyproject.toml is not valid TOML: {error}") from error
    cuda = compiles_cuda(root, project.get("build-system", {}).get("build-backend"))
    # In a working folder, a PKG-INFO is left over from some earlier state.
    text = (root / "PKG-INFO").read_bytes() if sha256 and (root / "PKG-INFO").is_file() else b""
    published = Metadata.parse(text) if text else None
    if published and published.name and not _UNSETTLED.search(text):
        return SourceInfo(published, cuda, sha256)
    metadata = _from_table(project, published.version if published else None)
    if cuda and not metadata:
        # Such a build wants torch or nvcc, which an isolated environment does not have.
        metadata = _with_egg_info(published, root) if published else _from_setup(root)
    return SourceInfo(metadata, cuda, sha256)


def _from_table(pyproject: Mapping[str, Any], version: str | None) -> Metadata | None:
    table = pyproject.get("project", {})
    version = table.get("version", version)
    if not (version and "name" in table and has_static_requirements(pyproject)):
        return None
    if "requires-python" in table.get("dynamic", ()):
        return None
    extras = table.get("optional-dependencies", {})
    return _assemble(
        table["name"], version, table.get("requires-python"), table.get("dependencies", []), extras
    )


def has_static_requirements(pyproject: Mapping[str, Any]) -> bool:
    """Whether the [project] table is the whole truth about dependencies and extras."""
    table = pyproject.get("project")
    if table is None or {"dependencies", "optional-dependencies"} & set(table.get("dynamic", ())):
        return False
    # Poetry falls back on its own table, though nothing is declared as dynamic.
    return "dependencies" in table or "poetry" not in pyproject.get("tool", {})


def _assemble(name: Any, version: Any, python: Any, plain: Any, extras: Any) -> Metadata | None:
    """None where a value is not what it should be: a backend may know what to make of it."""

    def lines() -> Iterator[str]:
        for extra, texts in {"": plain, **extras}.items():
            for text in texts:
                requirement = Requirement(text)
                if requirement.url and "{" in requirement.url:
                    raise ValueError("a placeholder, for the backend to fill in")
                marker, requirement.marker = requirement.marker, None
                terms = [f"({marker})"] * bool(marker)
                terms += [f'extra == "{normalize(extra)}"'] * bool(extra)
                yield f"{requirement} ; {' and '.join(terms)}" if terms else str(requirement)

    texts_are_fine = all(isinstance(text, str) for text in (name, version, python or ""))
    if not (texts_are_fine and isinstance(plain, list)):
        return None
    try:
        return Metadata(name, version, python, tuple(lines()), tuple(map(normalize, extras)))
    except (TypeError, ValueError):
        return None


def _with_egg_info(published: Metadata, root: Path) -> Metadata:
    """Older setuptools left the requirements out of PKG-INFO, and wrote them beside it."""
    from importlib.metadata import PathDistribution

    for folder in [] if published.requires else sorted(root.rglob("*.egg-info")):
        if normalize(folder.stem) == normalize(published.name):
            return published._replace(requires=tuple(PathDistribution(folder).requires or ()))
    return published


def _from_setup(root: Path) -> Metadata | None:
    """From a setup.py that spells everything out, and has no other file to add to it."""
    from cudaresolve.index.scripts import Script

    try:
        given = Script(root / "setup.py").setup_arguments()
    except ValueError:
        return None
    if given.keys() & {None, "use_scm_version", "extras_require"} or (root / "setup.cfg").exists():
        return None
    name, version = given.get("name"), given.get("version", "0.0.0")
    requires = given.get("install_requires", [])
    return _assemble(name, version, given.get("python_requires"), requires, {})
