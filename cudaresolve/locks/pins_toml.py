"""The locks that are TOML and cover many environments: pylock.toml, uv.lock and poetry.lock."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from packaging.markers import Marker
from packaging.version import Version

from cudaresolve.compat import rules
from cudaresolve.dependencies import reach
from cudaresolve.errors import IncompatibleError, InputError
from cudaresolve.files import read_toml
from cudaresolve.index.corrections import Correction
from cudaresolve.index.files import File
from cudaresolve.index.settings import IndexOptions
from cudaresolve.inputs import uv_choices
from cudaresolve.inputs.poetry_versions import platform_marker
from cudaresolve.inputs.pyproject import Project
from cudaresolve.inputs.uv_workspace import project_in
from cudaresolve.locks.locked import Installation, LockedPin, LockFile
from cudaresolve.names import normalize

Table = dict[str, Any]


def _marker(text: str | None) -> Marker | None:
    return Marker(text) if text else None


def _any_of(markers: Iterable[str]) -> Marker | None:
    return _marker(" or ".join(f"({marker})" for marker in markers))


def _version(package: Table) -> Version | None:
    return Version(package["version"]) if "version" in package else None


def _address(location: str, folder: Path) -> str:
    is_url = "://" in location or location.startswith("file:")
    return location if is_url else (folder / location).absolute().as_uri()


def _inside(url: str, source: Table) -> str:
    return f"{url}#subdirectory={source['subdirectory']}" if source.get("subdirectory") else url


def _file(url: str, sha256: str | None, entry: Table) -> File:
    name = entry.get("name") or unquote(urlsplit(url).path.rpartition("/")[2])
    return File(name, url, sha256, size=entry.get("size"))


def _sha256(entry: Table) -> str | None:
    kind, _, digest = entry.get("hash", "").partition(":")
    return digest if kind == "sha256" else None


def _hashes(files: Iterable[File]) -> frozenset[str]:
    return frozenset(file.sha256 for file in files if file.sha256)


def _check_covers(path: Path, markers: list[str], installation: Installation | None) -> None:
    if installation and not installation.allows(_any_of(markers)):
        details = [f"it is for {marker}" for marker in markers[:4]]
        raise IncompatibleError(f"{path} does not cover the target's system", details=details)


def read_pylock(table: Table, path: Path, installation: Installation | None) -> LockFile:
    """Read the pins of a pylock.toml, narrowed to `installation` if one is given."""
    from packaging.pylock import Pylock, PylockValidationError

    try:
        Pylock.from_dict(table)
    except PylockValidationError as error:
        raise InputError(f"{path} is not a valid pylock.toml: {error}") from error
    _check_covers(path, table.get("environments", []), installation)
    defaults = frozenset(table.get("default-groups", ()))
    pins = [_pylock_pin(package, path.parent) for package in table["packages"]]
    if installation:
        chosen = replace(installation, groups=installation.groups | defaults)
        pins = [pin for pin in pins if chosen.allows(pin.marker)]
    return LockFile(
        "pylock",
        tuple(pins),
        frozenset(
            package["name"]
            for package in table["packages"]
            for parent in package.get("tool", {}).get("cudaresolve", {}).get("via", ())
            if parent.startswith("-r ")
        ),
        requires_python=table.get("requires-python"),
        extras=frozenset(table.get("extras", ())),
        groups=defaults.union(table.get("dependency-groups", ())),
    )


def _pylock_pin(package: Table, folder: Path) -> LockedPin:
    def address(entry: Table) -> str:
        return _address(entry.get("url") or entry["path"], folder)

    entries = [*package.get("wheels", ()), package.get("sdist"), package.get("archive")]
    files = tuple(_file(address(e), e["hashes"].get("sha256"), e) for e in entries if e)
    direct = package.get("archive") or package.get("directory")
    url = _inside(address(direct), direct) if direct else None
    if vcs := package.get("vcs"):
        url = _inside(f"{vcs['type']}+{address(vcs)}@{vcs['commit-id']}", vcs)
    marker, index = _marker(package.get("marker")), package.get("index")
    return LockedPin(package["name"], _version(package), _hashes(files), url, marker, files, index)


def read_uv(table: Table, path: Path, installation: Installation | None) -> LockFile:
    """Read the pins of a uv.lock, narrowed to `installation` if one is given."""
    if table["version"] != 1:
        raise InputError(
            f"{path} is a uv.lock of version {table['version']}, and only 1 is known",
            hints=["check the output of `uv export --format pylock.toml` instead"],
        )
    _check_covers(path, table.get("supported-markers", []), installation)
    packages, manifest = table.get("package", []), table.get("manifest", {})
    own = list(filter(_is_the_project, packages))
    members = [p for p in packages if p["name"] in manifest.get("members", ())]
    projects = own or members
    stated = [*manifest.get("requirements", ())]  # A script's lock has no project.
    beside = project_in(path.absolute().parent)
    roots = _uv_roots([*projects, *members], stated)
    if beside:
        roots -= beside.only_pinned()  # The pins that steer uv are not the user's requests.
    if installation and (projects or stated):
        defaults = _uv_default_groups(beside, installation)
        chosen = replace(installation, groups=installation.groups | defaults)
        packages = _uv_installed(packages, projects, stated, chosen)
    return LockFile(
        "uv",
        tuple(_uv_pin(package, path.parent) for package in filter(_is_a_pin, packages)),
        frozenset(roots),
        IndexOptions(corrections=_uv_corrections(beside)),
        requires_python=table.get("requires-python"),
        extras=frozenset(_uv_extra_names(projects, beside)),
        groups=frozenset(name for project in projects for name in _uv_groups(project)),
    )


def _is_the_project(package: Table) -> bool:
    source = package["source"]
    return "." in (source.get("editable"), source.get("virtual"))


def _is_a_pin(package: Table) -> bool:
    """uv installs nothing for a virtual package, which only gathers requirements."""
    return not ("virtual" in package["source"] or _is_the_project(package))


def _uv_roots(projects: list[Table], stated: list[Table]) -> set[str]:
    """What the user has asked for, in any extra or group."""
    edges = list(stated)
    for project in projects:
        edges += project.get("dependencies", ())
        for listed in (*_uv_extras(project).values(), *_uv_groups(project).values()):
            edges += listed
    return {edge["name"] for edge in edges}


def _project_beside(path: Path) -> Table:
    """The pyproject.toml of a lock, which alone says some of what its tool would install."""
    project = path.with_name("pyproject.toml")
    return read_toml(project) if project.is_file() else {}


def _uv_default_groups(project: Project | None, installation: Installation) -> set[str]:
    if not project:
        return {"dev"}
    given_way = uv_choices.displaced(project, installation.extras, installation.groups)
    return set(uv_choices.default_groups(project)).difference(given_way)


def _uv_corrections(project: Project | None) -> tuple[Correction, ...]:
    """uv has locked by the project's word on what packages require, so that is judged too."""
    from cudaresolve.inputs.uv_settings import UvSettings

    return UvSettings(project).corrections() if project else ()


def _uv_extra_names(projects: list[Table], beside: Project | None) -> set[str]:
    """An extra that is empty has no list in a uv.lock, and an older one does not name it at all."""
    names = set(beside.extras if beside else ())
    for project in projects:
        names.update(_uv_extras(project), project.get("metadata", {}).get("provides-extras", ()))
    return names


def _uv_extras(package: Table) -> Table:
    return dict(package.get("optional-dependencies", {}))


def _uv_groups(package: Table) -> Table:
    return dict(package.get("dev-dependencies", {}))


def _uv_installed(
    packages: list[Table], projects: list[Table], stated: list[Table], installation: Installation
) -> list[Table]:
    """uv keeps markers on the edges of its graph, so what `uv sync` installs takes a walk."""
    groups = installation.groups
    by_name: dict[str, list[Table]] = {}
    for package in packages:
        by_name.setdefault(package["name"], []).append(package)
    # Extras and groups that conflict with each other appear in markers under these names.
    active = [
        f"{kind}-{len(project['name'])}-{project['name']}-{name}"
        for project in projects
        for kind, names in (("extra", installation.extras), ("group", groups))
        for name in names
    ]
    starts = [{**edge, "extra": edge.get("extras", ())} for edge in stated]
    for project in projects:
        starts.append({"name": project["name"], "extra": installation.extras})
        starts += [edge for name in groups for edge in _uv_groups(project).get(name, ())]
    by_id = {id(package): package for package in packages}

    def led_to(edges: Iterable[Table]) -> Iterator[tuple[int, str]]:
        for edge in (e for e in edges if installation.allows(_marker(e.get("marker")), active)):
            keys = [key for key in ("version", "source") if key in edge]
            found = [p for p in by_name[edge["name"]] if all(p.get(k) == edge[k] for k in keys)]
            if len(found) > 1:
                found = [p for p in found if installation.allows(_uv_marker(p), active)]
            yield from ((id(p), extra) for p in found for extra in ("", *edge.get("extra", ())))

    def children(part: tuple[int, str]) -> Iterator[tuple[int, str]]:
        package, extra = by_id[part[0]], part[1]
        return led_to(
            _uv_extras(package).get(extra, ()) if extra else package.get("dependencies", ())
        )

    reached = set(reach(led_to(starts), children))
    return [package for package in packages if (id(package), "") in reached]


def _uv_marker(package: Table) -> Marker | None:
    return _any_of(package.get("resolution-markers", ()))


def _uv_git(url: str) -> str:
    """uv writes the commit as the fragment, and everything else as a query."""
    parts = urlsplit(url)
    remote = parts._replace(query="", fragment="").geturl()
    return _inside(f"git+{remote}@{parts.fragment}", dict(parse_qsl(parts.query)))


def _uv_pin(package: Table, folder: Path) -> LockedPin:
    source = package["source"]
    index = source.get("registry")
    place = source.get("url") or source.get("path")
    files = []
    for entry in filter(None, [*package.get("wheels", ()), package.get("sdist")]):
        base = folder / index if index and "path" in entry else folder
        url = _address(entry.get("url") or place or entry["path"], base)
        files.append(_file(url, _sha256(entry), entry))
    place = place or source.get("directory") or source.get("editable")
    return LockedPin(
        normalize(package["name"]),
        _version(package),
        _hashes(files),
        _uv_git(source["git"]) if "git" in source else place and _address(place, folder),
        _uv_marker(package),
        tuple(files),
        index and _address(index, folder),
    )


def read_poetry(table: Table, path: Path, installation: Installation | None) -> LockFile:
    """Read the pins of a poetry.lock, narrowed to `installation` if one is given."""
    packages, metadata = table.get("package", []), table["metadata"]
    marked = any("groups" in package for package in packages)
    if installation and not marked:
        packages = _poetry_installed(packages, table.get("extras", {}), path, installation)
    pins = [_poetry_pin(package, metadata, path.parent) for package in packages]
    python = metadata.get("python-versions", "*")
    return LockFile(
        "poetry",
        tuple(pin for pin in pins if not installation or installation.allows(pin.marker)),
        requires_python=python,
        extras=frozenset(map(normalize, table.get("extras", ()))),
        groups=frozenset(name for package in packages for name in package.get("groups", ())),
    )


def _poetry_edges(package: Table) -> Iterator[tuple[str, Table]]:
    for name, stated in package.get("dependencies", {}).items():
        for edge in stated if isinstance(stated, list) else [stated]:
            yield normalize(name), edge if isinstance(edge, dict) else {"version": edge}


def _poetry_installed(
    packages: list[Table], extras: Table, path: Path, installation: Installation
) -> list[Table]:
    """Before Poetry 2, markers are on the edges alone, and the lock does not record its roots."""
    by_name: dict[str, list[Table]] = {}
    for package in packages:
        by_name.setdefault(normalize(package["name"]), []).append(package)

    def children(name: str, anywhere: bool = False) -> Iterator[str]:
        for package in by_name.get(name, ()):
            # An edge of an extra is listed only where something asked for that extra.
            active = [normalize(extra) for extra in package.get("extras", ())]
            for child, edge in _poetry_edges(package):
                if anywhere or installation.allows(_marker(edge.get("markers")), active):
                    yield child

    plain = {normalize(package["name"]) for package in packages if not package.get("optional")}
    chosen: set[str] = set()
    for extra, names in extras.items():
        if normalize(extra) in installation.extras:
            chosen.update(map(normalize, names))
    roots = _poetry_roots(path, installation)
    if roots is None:
        # What nothing requires is a root. So may be a ring of packages that require each other.
        everywhere = partial(children, anywhere=True)
        roots = plain - {child for name in by_name for child in everywhere(name)}
        roots |= plain - set(reach(roots, everywhere))
        # Another's dependency on a different system may be a root too, and GPU packages must not
        # be missed. NVIDIA's libraries are hardly ever asked for by name.
        roots |= {name for name in plain if rules.rules_for(name, None, "").must_hold}
    wanted = set(reach((roots & plain) | chosen, children))
    return [package for package in packages if normalize(package["name"]) in wanted]


def _poetry_roots(path: Path, installation: Installation) -> set[str] | None:
    """What the project beside the lock requires here. None where there is no such project."""
    poetry = _project_beside(path).get("tool", {}).get("poetry", {})
    groups = [group for group in poetry.get("group", {}).values() if not group.get("optional")]
    tables = [poetry, {"dependencies": poetry.get("dev-dependencies", {})}, *groups]
    edges = [(name, edge) for table in tables for name, edge in _poetry_edges(table)]
    roots = set()
    for name, edge in edges:
        markers = (edge.get("markers"), platform_marker(edge.get("platform", "*")))
        if all(installation.allows(_marker(text)) for text in markers):
            roots.add(name)
    return roots or None


def _poetry_pin(package: Table, metadata: Table, folder: Path) -> LockedPin:
    name, source = normalize(package["name"]), package.get("source", {})
    entries = package.get("files") or metadata.get("files", {}).get(package["name"], ())
    markers = package.get("markers", {})
    if isinstance(markers, dict):  # By group. A group that is not named has no condition.
        markers = [*markers.values()] if markers.keys() >= {*package.get("groups", ())} else []
    kind = source.get("type")
    url = _address(source["url"], folder) if kind in ("url", "file", "directory") else None
    if kind == "git":
        url = _inside(f"git+{source['url']}@{source['resolved_reference']}", source)
    return LockedPin(
        name,
        _version(package),
        frozenset(filter(None, map(_sha256, entries))),
        url,
        _any_of([markers] if isinstance(markers, str) else markers),
        index_url=source["url"] if kind == "legacy" else None,
    )
