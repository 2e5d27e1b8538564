"""What a source tree needs and whether it compiles CUDA code, as far as its files say."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

from cudaresolve.binaries.contents import files_below, is_carried
from cudaresolve.build.compiling import compiles_cuda, text_at
from cudaresolve.build.scripts import Script
from cudaresolve.build.source_info import SourceInfo
from cudaresolve.data import parse_toml
from cudaresolve.errors import ArchiveError
from cudaresolve.index.vendors import stubs
from cudaresolve.metadata import Metadata
from cudaresolve.names import normalize

_UNSETTLED = re.compile(
    rb"^(Metadata-Version: *(1\.\d|2\.[01])"
    rb"|Dynamic: *(Requires-Dist|Requires-Python|Provides-Extra))\s*$",
    re.IGNORECASE | re.MULTILINE,
)
_PREBUILT = re.compile(r"^(?!build/).*\.(so(\.[\d.]+)?|dll|pyd|cubin|fatbin|ptx|ltoir|a|o)$")
_IMPORTS_TORCH = re.compile(r"^[ \t]*(import torch\b|from torch\b)", re.MULTILINE)
_IMPORT = re.compile(r"^[ \t]*(?:import|from) (\w+)", re.MULTILINE)
_FILES_OF_A_STUB = 8


def survey(root: Path, sha256: str | None) -> SourceInfo:
    """Read a source tree. None of the project's code is run."""
    if not any((root / name).is_file() for name in ("pyproject.toml", "setup.py", "setup.cfg")):
        raise ArchiveError("it has neither a pyproject.toml nor a setup.py")
    scripts = {name: text_at(root / name) for name in (*stubs.SCRIPTS, "build.py")}
    try:
        project = parse_toml(scripts["pyproject.toml"])
        build_requires = list(map(str, project.get("build-system", {}).get("requires", ())))
        paths = list(files_below(root))
        cuda = compiles_cuda(root, paths)
        metadata = _stated(root, project, is_archive=bool(sha256), cuda=cuda)
    except (ValueError, AttributeError, TypeError) as error:
        raise ArchiveError(f"its pyproject.toml is not valid: {error}") from error
    has_package = sum(path.endswith(".py") for path in paths) > _FILES_OF_A_STUB
    # A real project's setup.py may mention its vendor's index, but its pyproject.toml is plain.
    telling = [scripts["pyproject.toml"]] if has_package else scripts.values()
    is_stub = any(map(stubs.downloads_its_wheel, telling))
    prebuilt = [path for path in paths if _PREBUILT.search(path) and not is_carried(path)]
    uses_torch = any(map(_IMPORTS_TORCH.search, scripts.values()))
    imports = sorted(set(_IMPORT.findall(scripts["setup.py"])))
    return SourceInfo(
        metadata, cuda, sha256, is_stub, prebuilt, build_requires, uses_torch, imports
    )


def _stated(
    root: Path, project: Mapping[str, Any], *, is_archive: bool, cuda: bool
) -> Metadata | None:
    """Its metadata, wherever that can be known without a build."""
    # In a working folder, a PKG-INFO is left over from some earlier state.
    text = (root / "PKG-INFO").read_bytes() if is_archive and (root / "PKG-INFO").is_file() else b""
    published = Metadata.parse(text) if text else None
    if published and published.name and not _UNSETTLED.search(text):
        return published
    if metadata := _from_table(project, published.version if published else None):
        return metadata
    if not published:
        return _from_setup(root) if cuda else None
    # A CUDA build wants torch or nvcc, which an isolated environment does not have.
    if cuda or _holds_everywhere(root, project, published):
        return _with_egg_info(published, root)
    return None


def _holds_everywhere(root: Path, project: Mapping[str, Any], published: Metadata) -> bool:
    """Whether setuptools would give the requirements here that it gave on the author's machine."""
    backend = project.get("build-system", {}).get("build-backend", "setuptools.")
    # setuptools keeps a marker as a section of requires.txt, but its old releases evaluated it.
    is_old = (root / "PKG-INFO").read_bytes().startswith(b"Metadata-Version: 1.")
    if not backend.startswith("setuptools.") or not _egg_info(published, root):
        return False
    if not (root / "setup.py").is_file():
        return True
    if is_old and re.search(r"python_version|sys_platform", text_at(root / "setup.py")):
        return False
    try:
        return Script(root / "setup.py").states_the_same_requirements_everywhere()
    except ValueError, RecursionError:
        return False


def _egg_info(published: Metadata, root: Path) -> Path | None:
    folders = [*root.glob("*.egg-info"), *root.glob("*/*.egg-info")]
    return next((f for f in folders if normalize(f.stem) == normalize(published.name)), None)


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
    if not isinstance(table, dict) or not isinstance(dynamic := table.get("dynamic", []), list):
        return False
    if "dependencies" in dynamic or "optional-dependencies" in dynamic:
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
                terms = [f"({marker})"] if marker else []
                if extra:
                    terms.append(f'extra == "{normalize(extra)}"')
                yield f"{requirement} ; {' and '.join(terms)}" if terms else str(requirement)

    texts_are_fine = all(isinstance(text, str) for text in (name, version, python or ""))
    if not (texts_are_fine and isinstance(plain, list)):
        return None
    try:
        return Metadata(name, version, python, tuple(lines()), tuple(map(normalize, extras)))
    except TypeError, ValueError:
        return None


def _with_egg_info(published: Metadata, root: Path) -> Metadata:
    """Older setuptools left the requirements out of PKG-INFO, and wrote them beside it."""
    from importlib.metadata import PathDistribution

    if published.requires or not (folder := _egg_info(published, root)):
        return published
    requires = tuple(PathDistribution(folder).requires or ())
    extras = (extra for line in requires for extra in re.findall(r'extra == "([^"]+)"', line))
    return published._replace(
        requires=requires, extras=tuple(dict.fromkeys([*published.extras, *extras]))
    )


def _from_setup(root: Path) -> Metadata | None:
    """From a setup.py that spells everything out, and has no other file to add to it."""
    try:
        given = Script(root / "setup.py").setup_arguments()
    except ValueError:
        return None
    if given.keys() & {None, "use_scm_version", "extras_require"} or (root / "setup.cfg").exists():
        return None
    name, version = given.get("name"), given.get("version", "0.0.0")
    requires = given.get("install_requires", [])
    return _assemble(name, version, given.get("python_requires"), requires, {})
