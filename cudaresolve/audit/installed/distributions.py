"""The distributions in an environment, and those of their files that may be native code."""

from __future__ import annotations

import ast
import csv
import json
import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from packaging.version import InvalidVersion, Version

from cudaresolve.audit.installed.environment import Environment, text_of
from cudaresolve.metadata import Metadata
from cudaresolve.names import normalize
from cudaresolve.target.host import glibc_of

# Magic bytes decide what is native code. These endings only save opening 40,000 files.
_PLAIN = tuple(
    f".{ending}"
    for ending in (
        *("py", "pyc", "pyi", "pxd", "pyx", "typed", "h", "hpp", "cuh", "inl", "c", "cpp", "cu"),
        *("json", "yaml", "txt", "md", "rst", "cmake", "mo", "js", "css", "html", "png", "svg"),
        *("npz", "npy", "mat", "csv", "pth"),
    )
)
_PROGRAM = re.compile(r"(\.\./)+(bin|Scripts)/[^/]+")
LIBRARY_NAME = re.compile(r"\.(so(\.\d+)*|pyd|dll)$")


class NativeFile(NamedTuple):
    """An installed file that may hold native code."""

    path: str
    """From the installation root, with forward slashes."""
    location: Path
    size: int | None = None
    digest: str = ""
    """As RECORD spells it, such as ``sha256=...``. Empty, like `size`, where nothing lists it."""


@dataclass(eq=False)
class Distribution:
    """One installed project, as its metadata and its files show it."""

    root: Path
    info: Path | None
    """Its .dist-info or .egg-info. None for a module that was copied in with no metadata."""
    metadata: Metadata
    files: dict[str, NativeFile] = field(default_factory=dict)
    tops: set[str] = field(default_factory=set)
    """The names that it occupies in `root`."""
    editable_modules: set[str] = field(default_factory=set)
    """Those that it has in a folder of the user's, where it is installed with -e."""

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    @cached_property
    def name(self) -> str:
        """Its project's name, normalized."""
        return normalize(self.metadata.name)

    @cached_property
    def version(self) -> Version:
        """Its version, or 0 where that is not a valid one."""
        try:
            return Version(self.metadata.version)
        except InvalidVersion:
            return Version("0")

    def read(self, name: str) -> str:
        """Read one file of its metadata folder. One that is not there is empty."""
        return text_of(self.info / name) if self.info else ""

    @cached_property
    def paths(self) -> list[str]:
        """Every file that its RECORD lists."""
        return [row[0] for row in csv.reader(self.read("RECORD").splitlines()) if row]

    def locations(self) -> list[Path]:
        """Every file that uninstalling it removes."""
        if not self.info:
            return [file.location for file in self.files.values()]
        places = [self.root / path for path in self.paths]
        if not places:  # setup.py and Debian keep no RECORD.
            places = [self.info / path for path in self.read("installed-files.txt").splitlines()]
        if not places:
            tops = self.read("top_level.txt").split()
            places = [path for top in tops for path in _files_of(self.root / top)]
        places += _files_of(self.info)
        return [Path(os.path.normpath(place)) for place in places if not place.is_dir()]

    @property
    def has_lost_code(self) -> bool:
        """Whether code of its own is gone, as after uninstalling a package that shared files."""
        code = (path for path in self.paths if path.endswith(".py") or LIBRARY_NAME.search(path))
        return not all(os.path.exists(self.root / path) for path in code)

    @property
    def is_editable(self) -> bool:
        """Whether it was installed with -e."""
        return bool(self.origin.get("dir_info", {}).get("editable"))

    @property
    def programs(self) -> list[NativeFile]:
        """Its files beside the interpreter. They get no hashes, as tools rewrite scripts."""
        paths = (path for path in self.paths if _PROGRAM.fullmatch(path))
        return [NativeFile(path, self.root / path) for path in paths if not path.endswith(_PLAIN)]

    def location_of(self, path: str) -> Path | None:
        """Where one of its binaries lies. None for one that is packed inside another file."""
        if path in self.files:
            return self.files[path].location
        return next((file.location for file in self.programs if file.path == path), None)

    @cached_property
    def tags(self) -> list[str]:
        """The tags of the wheel that it was installed from."""
        return re.findall(r"^Tag: *(\S+-\S+-\S+)", self.read("WHEEL"), re.MULTILINE)

    @cached_property
    def installer(self) -> str:
        """The name of the tool that installed it, where that is on record."""
        return self.read("INSTALLER").strip()

    @cached_property
    def origin(self) -> dict[str, Any]:
        """Its direct_url.json. Empty for what came from an index."""
        with suppress(ValueError):
            if isinstance(found := json.loads(self.read("direct_url.json")), dict):
                return found
        return {}

    @cached_property
    def times(self) -> tuple[int, int]:
        """When its RECORD was written, and when its metadata was last linked, moved or changed."""
        assert self.info
        record, metadata = ((self.info / name).stat() for name in ("RECORD", "METADATA"))
        return record.st_mtime_ns, max(record.st_ctime_ns, metadata.st_ctime_ns)

    @property
    def is_own(self) -> bool:
        """Whether it came from a folder, a repository or a URL, so that no index need have it."""
        return not self.info or bool(self.origin) or self.info.suffix != ".dist-info"

    @property
    def built_here(self) -> bool:
        """Whether it seems to be built from source. Some published wheels have such tags too."""
        if self.is_own and "archive_info" not in self.origin:
            return True
        untagged = any("-linux_" in tag and not glibc_of(tag) for tag in self.tags)
        return untagged and not self.version.local


class Listing(NamedTuple):
    """The distributions of an environment."""

    distributions: list[Distribution]
    """One for each project: the first that Python would find."""
    hidden: list[Distribution]
    """Other copies of those projects."""


def list_distributions(environment: Environment) -> Listing:
    """Find what is installed in each of an environment's folders."""
    found: list[Distribution] = []
    for folder in environment.folders:
        here = list(distributions_in(folder))
        for added in _added_folders(folder):
            here += (
                d for d in distributions_in(added) if d.name not in {other.name for other in here}
            )
        _add_strays(here)
        found += here
        if folder.name.endswith("-packages") or folder == environment.prefix:
            found += _unlisted(folder, here)
    first: dict[str, Distribution] = {}
    for distribution in found:
        first.setdefault(distribution.name, distribution)
    hidden = [d for d in found if first[d.name] is not d and d.info]
    return Listing(sorted(first.values(), key=lambda d: d.name), hidden)


def distributions_in(folder: Path) -> Iterator[Distribution]:
    """Those whose metadata lies in this very folder."""
    names = (n for n in os.listdir(folder) if n.endswith((".dist-info", ".egg-info", "EGG-INFO")))
    # Where two versions claim one folder, the files are those of the later install.
    infos = [folder / name for name in sorted(names) if (folder / name).exists()]
    for info in sorted(infos, key=lambda path: -path.stat().st_mtime_ns):
        text = text_of(info / "METADATA") or text_of(info / "PKG-INFO" if info.is_dir() else info)
        if (metadata := Metadata.parse(text.encode())).name:
            distribution = Distribution(folder, info, metadata)
            _list_files(distribution)
            yield distribution


def _list_files(distribution: Distribution) -> None:
    rows = [row for row in csv.reader(distribution.read("RECORD").splitlines()) if len(row) == 3]
    for path, digest, size in rows:
        if _may_be_native(path):
            recorded = int(size) if size.isdecimal() else None
            distribution.files[path] = NativeFile(path, distribution.root / path, recorded, digest)
    paths = [row[0] for row in rows]
    distribution.tops = {path.partition("/")[0] for path in paths}
    # RECORD does not list the code of an editable install, and some installers write none.
    if distribution.is_editable or not rows:
        for name, place in _places_of_modules(distribution, paths):
            _add_module(distribution, name, place)


def _may_be_native(path: str) -> bool:
    return not (path.endswith(_PLAIN) or path.startswith("..") or ".dist-info/" in path)


def _places_of_modules(distribution: Distribution, paths: list[str]) -> Iterator[tuple[str, Path]]:
    """Each top-level module, with each place where it may be. `paths` are those of RECORD."""
    modules = distribution.read("top_level.txt").split() or [distribution.name.replace("-", "_")]
    roots, mapped = [distribution.root], {}
    for path in paths:
        if path.endswith(".pth"):
            roots += _pth_folders(distribution.root / path)
        elif re.fullmatch(r"__editable__.*_finder\.py", path):
            mapped = _finder_mapping(distribution.root / path)
    for root in roots:
        for name in modules:
            yield name, root / name
    yield from mapped.items()


def _add_module(distribution: Distribution, name: str, place: Path) -> None:
    """A module is a folder at `place`, or a file of that name with an ending."""
    distribution.tops.add(name)
    if place.is_dir() or place.with_name(f"{place.name}.py").is_file():
        distribution.editable_modules.add(name)
    for path in place.parent.glob(f"{place.name}.*"):
        if LIBRARY_NAME.search(path.name):
            distribution.tops.add(path.name)
            distribution.files[path.name] = NativeFile(path.name, path)
    for file in _walk(place, name.replace(".", "/")):
        distribution.files[file.path] = file


def _files_of(place: Path) -> list[Path]:
    """Those of a package, a module or a metadata folder."""
    if place.is_dir():
        return list(place.rglob("*"))
    return [path for path in (place, place.with_name(f"{place.name}.py")) if path.is_file()]


def _finder_mapping(finder: Path) -> dict[str, Path]:
    """Where setuptools' hook for an editable install looks for each package."""
    found = re.search(r"^MAPPING\b[^=]*= *(\{.*\})$", text_of(finder), re.MULTILINE)
    mapping = ast.literal_eval(found[1]) if found else {}
    return {name: Path(place) for name, place in mapping.items()}


def _pth_folders(file: Path) -> list[Path]:
    lines = (line.strip() for line in text_of(file).splitlines())
    paths = (line for line in lines if line and not line.startswith(("#", "import ", "import\t")))
    return [file.parent / path for path in paths if os.path.isdir(file.parent / path)]


def _added_folders(folder: Path) -> Iterator[Path]:
    """Those that .pth files put on the path: eggs, and checkouts under `setup.py develop`."""
    for file in sorted(folder.glob("*.pth")):
        yield from _pth_folders(file)


def _walk(folder: Path, path: str) -> Iterator[NativeFile]:
    for parent, children, names in os.walk(folder):
        children[:] = (name for name in children if name != "__pycache__" and name[0] != ".")
        inside = Path(parent).relative_to(folder).as_posix()
        for name in names:
            if not name.endswith(_PLAIN) and os.path.isfile(location := Path(parent, name)):
                yield NativeFile(posixpath.normpath(f"{path}/{inside}/{name}"), location)


def _add_strays(distributions: list[Distribution]) -> None:
    """Libraries that were dropped beside a distribution's own, where it may load them."""
    listed = {path for distribution in distributions for path in distribution.files}
    for distribution in distributions:
        folders = {posixpath.dirname(p) for p in distribution.files if LIBRARY_NAME.search(p)}
        for folder in folders - {""}:
            with suppress(FileNotFoundError), os.scandir(distribution.root / folder) as entries:
                for entry in entries:
                    path = f"{folder}/{entry.name}"
                    if path not in listed and LIBRARY_NAME.search(path) and not entry.is_symlink():
                        distribution.files[path] = NativeFile(path, Path(entry))
                        listed.add(path)


def _unlisted(folder: Path, distributions: list[Distribution]) -> Iterator[Distribution]:
    """Native modules that no distribution owns, each as one of version 0."""
    owned = set().union(*(distribution.tops for distribution in distributions))
    for name in sorted(set(os.listdir(folder)) - owned):
        if name.isidentifier():
            files = [f for f in _walk(folder / name, name) if LIBRARY_NAME.search(f.path)]
        else:
            files = [NativeFile(name, folder / name)] if LIBRARY_NAME.search(name) else []
        if files:
            metadata = Metadata(name.partition(".")[0], "0", None, (), ())
            yield Distribution(folder, None, metadata, {file.path: file for file in files})
