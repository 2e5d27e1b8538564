"""The locks that are TOML and cover many environments: pylock.toml, uv.lock and poetry.lock."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from packaging.markers import Marker
from packaging.version import Version

from cudaresolve.errors import IncompatibleError, InputError
from cudaresolve.formats.locked import Environment, LockedPin, LockFile
from cudaresolve.index.files import File, normalize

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


def _check_covers(path: Path, markers: list[str], environment: Environment | None) -> None:
    if environment and not environment.allows(_any_of(markers)):
        details = [f"it is for {marker}" for marker in markers[:4]]
        raise IncompatibleError(f"{path} does not cover the target's system", details=details)


def read_pylock(table: Table, path: Path, environment: Environment | None) -> LockFile:
    from packaging.pylock import Pylock, PylockValidationError

    try:
        Pylock.from_dict(table)
    except PylockValidationError as error:
        raise InputError(f"{path} is not a valid pylock.toml: {error}") from error
    _check_covers(path, table.get("environments", []), environment)
    defaults = frozenset(table.get("default-groups", ()))
    pins = [_pylock_pin(package, path.parent) for package in table["packages"]]
    if environment:
        chosen = replace(environment, groups=environment.groups | defaults)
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


def read_uv(table: Table, path: Path, environment: Environment | None) -> LockFile:
    if table["version"] != 1:
        raise InputError(
            f"{path} is a uv.lock of version {table['version']}, and only 1 is known",
            hints=["check the output of `uv export --format pylock.toml` instead"],
        )
    _check_covers(path, table.get("supported-markers", []), environment)
    packages, manifest = table.get("package", []), table.get("manifest", {})
    own = [p for p in packages if "." in (p["source"].get("editable"), p["source"].get("virtual"))]
    members = [p for p in packages if p["name"] in manifest.get("members", ())]
    projects = own or members
    stated = [*manifest.get("requirements", ())]  # A script's lock has no project.
    roots = {edge["name"] for edge in stated}
    for project in [*projects, *members]:
        lists = [*_uv_extras(project).values(), *_uv_groups(project).values()]
        roots |= {e["name"] for edges in [project.get("dependencies", ()), *lists] for e in edges}
    if environment and (projects or stated):
        packages = _uv_installed(packages, projects, stated, environment)
    return LockFile(
        "uv",
        tuple(
            _uv_pin(p, path.parent) for p in packages if not ("virtual" in p["source"] or p in own)
        ),
        frozenset(roots),
        requires_python=table.get("requires-python"),
        extras=frozenset(name for project in projects for name in _uv_extras(project)),
        groups=frozenset(name for project in projects for name in _uv_groups(project)),
    )


def _uv_extras(package: Table) -> Table:
    return dict(package.get("optional-dependencies", {}))


def _uv_groups(package: Table) -> Table:
    return dict(package.get("dev-dependencies", {}))


def _uv_installed(
    packages: list[Table], projects: list[Table], stated: list[Table], environment: Environment
) -> list[Table]:
    """uv keeps markers on the edges of its graph, so what `uv sync` installs takes a walk."""
    groups = environment.groups | {"dev"}
    by_name: dict[str, list[Table]] = {}
    for package in packages:
        by_name.setdefault(package["name"], []).append(package)
    # Extras and groups that conflict with each other appear in markers under these names.
    active = [
        f"{kind}-{len(project['name'])}-{project['name']}-{name}"
        for project in projects
        for kind, names in (("extra", environment.extras), ("group", groups))
        for name in names
    ]
    todo = [{**edge, "extra": edge.get("extras", ())} for edge in stated]
    for project in projects:
        todo.append({"name": project["name"], "extra": environment.extras})
        todo += [edge for name in groups for edge in _uv_groups(project).get(name, ())]
    seen: set[tuple[int, str]] = set()
    while todo:
        edge = todo.pop()
        if not environment.allows(_marker(edge.get("marker")), active):
            continue
        found = [
            package
            for package in by_name[edge["name"]]
            if all(package.get(key) == edge[key] for key in ("version", "source") if key in edge)
        ]
        if len(found) > 1:
            found = [p for p in found if environment.allows(_uv_marker(p), active)]
        for package in found:
            for extra in ("", *edge.get("extra", ())):
                if (id(package), extra) not in seen:
                    seen.add((id(package), extra))
                    lists = {"": package.get("dependencies", ()), **_uv_extras(package)}
                    todo += lists.get(extra, ())
    return [package for package in packages if (id(package), "") in seen]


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


def read_poetry(table: Table, path: Path, environment: Environment | None) -> LockFile:
    packages, metadata = table.get("package", []), table["metadata"]
    marked = any("groups" in package for package in packages)
    if environment and not marked:
        packages = _poetry_installed(packages, table.get("extras", {}), environment)
    pins = [_poetry_pin(package, metadata, path.parent) for package in packages]
    python = metadata.get("python-versions", "*")
    return LockFile(
        "poetry",
        tuple(pin for pin in pins if not environment or environment.allows(pin.marker)),
        requires_python=python,
        extras=frozenset(map(normalize, table.get("extras", ()))),
        groups=frozenset(name for package in packages for name in package.get("groups", ())),
    )


def _poetry_edges(package: Table) -> Iterator[tuple[str, Table]]:
    for name, stated in package.get("dependencies", {}).items():
        for edge in stated if isinstance(stated, list) else [stated]:
            yield normalize(name), edge if isinstance(edge, dict) else {"version": edge}


def _poetry_installed(
    packages: list[Table], extras: Table, environment: Environment
) -> list[Table]:
    """Before Poetry 2, markers are on the edges alone, and the roots are not recorded."""
    required = {name for package in packages for name, _ in _poetry_edges(package)}
    wanted = {normalize(p["name"]) for p in packages if not p.get("optional")} - required
    for extra, names in extras.items():
        wanted |= set(map(normalize, names)) if normalize(extra) in environment.extras else set()
    todo = list(wanted)
    while todo:
        current = todo.pop()
        for package in (p for p in packages if normalize(p["name"]) == current):
            # An edge of an extra is listed only where something asked for that extra.
            active = [normalize(extra) for extra in package.get("extras", ())]
            for name, edge in _poetry_edges(package):
                if name not in wanted and environment.allows(_marker(edge.get("markers")), active):
                    wanted.add(name)
                    todo.append(name)
    return [package for package in packages if normalize(package["name"]) in wanted]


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
