"""Which of a repository's files say what it needs."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from cudaresolve import data
from cudaresolve.errors import InputError
from cudaresolve.files import read_text, read_toml
from cudaresolve.names import normalize
from cudaresolve.project import words
from cudaresolve.target.model import Target

_EXPORTED_LINE = re.compile(r"^[\w.-]+=[^=\s]+=[^=\s]+\s*$", re.MULTILINE)
_NAME = re.compile(r"^[A-Za-z0-9][\w.-]*", re.MULTILINE)


class Layout(NamedTuple):
    """The files of one project."""

    folder: Path
    requirements: Sequence[Path] = ()
    """Those in pip's format."""
    package: Path | None = None
    """Its pyproject.toml, setup.py or setup.cfg."""
    conda: Path | None = None
    """An environment.yml, or a list that conda has exported."""

    @property
    def has_files(self) -> bool:
        """Whether any file describes it."""
        return bool(self.requirements or self.package or self.conda)


def find_layout(root: Path, target: Target, near: Path | None = None) -> Layout:
    """The files at the root, or else those of the one folder that has some.

    Among several such folders, the one that holds the script `near` is taken.
    """
    layout = _layout_of(root, target)
    if layout.has_files:
        return layout
    folders = [path for path in sorted(root.iterdir()) if is_own_folder(path)]
    described = [folder for folder in folders if _files_in(folder)]
    if near:
        around = [one for one in described if near.resolve().is_relative_to(one.resolve())]
        described = around or described
    if len(described) > 1:
        described = [folder for folder in described if _names_anything(folder)] or described
    if len(described) > 1:
        raise _undecided("folders have requirements of their own", described)
    return _layout_of(described[0], target) if described else layout


def is_own_folder(path: Path) -> bool:
    """Whether a folder may hold code that the project's users start."""
    name = path.name
    if name.startswith((".", "__")) or name.endswith(".egg-info") or words.is_for_development(name):
        return False
    if name.lower() in data.table("projects")["folders"]["not_its_own"] or not path.is_dir():
        return False
    is_environment = (path / "pyvenv.cfg").exists() or (path / "conda-meta").exists()
    return not (is_environment or path.is_symlink())


def has_own_requirements(folder: Path) -> bool:
    """Whether a folder inside a project is a project of its own."""
    return bool(_files_in(folder))


def is_export(path: Path) -> bool:
    """Whether a text file is what `conda list --export` or `--explicit` has written."""
    text = read_text(path)
    return "\n@EXPLICIT" in f"\n{text}" or len(_EXPORTED_LINE.findall(text)) > 2


def _files_in(folder: Path) -> list[Path]:
    package = _package_file(folder)
    return [*_text_files(folder), *_conda_files(folder), *([package] if package else [])]


def _names_anything(folder: Path) -> bool:
    """A package that requires nothing is at best a part of the project."""
    files = _files_in(folder)
    if [path.name for path in files] != ["pyproject.toml"]:
        return True
    return bool(read_toml(files[0]).get("project", {}).get("dependencies", True))


def _layout_of(folder: Path, target: Target) -> Layout:
    texts = _usable(_text_files(folder), folder, target)
    exports = [path for path in texts if is_export(path)]
    plain = [path for path in texts if path not in exports]
    environments = exports or _usable(_conda_files(folder), folder, target)
    requirements = _best(plain, folder, target) if plain else []
    # A conda file beside requirements mostly just installs those, and so is read for its Python.
    conda = _best(environments, folder, target, lenient=bool(plain))[-1] if environments else None
    return Layout(folder, requirements, _package_file(folder), conda)


def _text_files(folder: Path) -> list[Path]:
    found = [*folder.glob("*[Rr]equirement*.txt"), *folder.glob("requirements/*.txt")]
    return sorted(path for path in found if path.is_file())


def _conda_files(folder: Path) -> list[Path]:
    names = re.compile(data.table("projects")["conda"]["names"])
    found = (path for path in folder.glob("*.y*ml") if names.fullmatch(path.stem.lower()))
    files = (path for path in found if path.is_file())
    return sorted(path for path in files if re.search(r"(?m)^dependencies:", read_text(path)))


def _package_file(folder: Path) -> Path | None:
    """Many a pyproject.toml or setup.cfg only holds the settings of a linter."""
    pyproject, setup, config = (folder / n for n in ("pyproject.toml", "setup.py", "setup.cfg"))
    if pyproject.is_file():
        document = read_toml(pyproject)
        tools = document.get("tool", {})
        is_workspace = isinstance(tools, dict) and "workspace" in tools.get("uv", {})
        if "project" in document or "poetry" in tools or is_workspace:
            return pyproject
    if setup.is_file() and "setup(" in read_text(setup):
        return setup
    if config.is_file() and "[options]" in read_text(config):
        return config
    return None


def _label(path: Path, folder: Path) -> str:
    return path.relative_to(folder).with_suffix("").as_posix()


def _usable(paths: Sequence[Path], folder: Path, target: Target) -> list[Path]:
    labels = {path: _label(path, folder) for path in paths}
    for_users = [path for path in paths if not words.is_for_development(labels[path])]
    return [path for path in for_users if words.suits(labels[path], target)]


def _best(paths: Sequence[Path], folder: Path, target: Target, lenient: bool = False) -> list[Path]:
    """The usual file, and the one for the target's hardware, which may take its place."""
    labels = {path: _label(path, folder) for path in paths}
    special = _for_the_hardware(labels, target)
    usual = _usual(labels, needs_one=not special)
    if len(special) > 1 and usual:
        special = []
    equals = special or usual
    if len(equals) > 1 and not lenient:
        raise _undecided("files are equally good", equals)
    if not (special and usual):
        return equals[:1]
    own, others = _names_in(special[0]), _names_in(usual[0])
    stands_alone = 2 * len(own & others) > len(others)
    return special[:1] if stands_alone else [usual[0], special[0]]


def _for_the_hardware(labels: Mapping[Path, str], target: Target) -> list[Path]:
    """Of the files that are named for several releases of CUDA, those for the newest."""
    is_for_target = words.is_for_gpu if target.gpus else words.is_for_cpu
    cudas = {path: words.cuda_in(label) for path, label in labels.items() if is_for_target(label)}
    return [path for path, cuda in cudas.items() if cuda == max(cudas.values())]


def _usual(labels: Mapping[Path, str], needs_one: bool) -> list[Path]:
    found = [path for path, label in labels.items() if _is_usual(label)]
    if needs_one and not found:
        found = [path for path in labels if not words.is_for_cpu(labels[path])] or list(labels)
    # The plainest name at the root is the one that a README means.
    return [path for path in found if labels[path] in ("requirements", "environment")] or found


def _is_usual(label: str) -> bool:
    return words.is_main(label) or words.words_in(label) <= {"environment", "env", "conda"}


def _names_in(path: Path) -> set[str]:
    return set(map(normalize, _NAME.findall(read_text(path))))


def _undecided(what: str, paths: Sequence[Path]) -> InputError:
    return InputError(
        f"{len(paths)} {what}, so it is not clear which to install",
        details=list(map(str, paths)),
        hints=[f"name one, as in `cudaresolve install {paths[0]}`; `run` then keeps to that"],
    )
