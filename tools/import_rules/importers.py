"""What a release takes from other projects as it is imported."""

from __future__ import annotations

from contextlib import suppress

from cudaresolve import data
from cudaresolve.errors import ArchiveError
from cudaresolve.exports.archives import top_modules
from cudaresolve.exports.lookup import READER
from cudaresolve.exports.uses import Guard, Use, read_uses

SMALL = 3_000_000
"""An archive up to this size costs less whole than module by module."""
MAX_MODULES = 1000


def main_module(project, lookup):
    """The module that bears the project's name, or else its largest."""
    strays = data.table("modules")["strays"]["names"]
    tops = [m for m in top_modules(lookup.modules.stamps) if m[0] != "_" and m not in strays]

    def likeness(module):
        folder = module.replace(".", "/") + "/"
        size = sum(path.startswith(folder) for path in lookup.modules.stamps)
        return module.lower().replace("_", "").replace(".", "") == project.replace("-", ""), size

    return max(tops, key=likeness, default=None)


def outside_uses(project, lookup, starts, workspace):
    """The uses of other projects in `starts`, and in each module that importing them runs."""
    found, seen = set(), set()
    todo = [module for start in starts if lookup.exists(start) for module in _with_parents(start)]
    own = top_modules(lookup.modules.stamps)
    # setuptools puts its own copies of other projects on the path.
    folders = (folder.split("/") for folder in lookup.modules.folders)
    vendored = {parts[-1] for parts in folders if parts[-2:-1] == ["_vendor"]}
    while todo and len(seen) < MAX_MODULES:
        module = todo.pop()
        path = lookup.source_of(module)
        # Python takes the compiled module where a wheel also holds its source.
        if module in seen or not path or path.removesuffix(".py") in lookup.modules.compiled:
            continue
        seen.add(module)
        for use in _uses_in(project, lookup, path, workspace):
            if use.path.partition(".")[0] in vendored:
                continue
            if not any(f"{use.path}.".startswith(f"{top}.") for top in own):
                found.add(use)
            elif use.runs_on_import and not use.is_attribute:
                todo += _with_parents(use.path)
    return found


def _with_parents(module):
    parts = module.split(".")
    return [".".join(parts[:count]) for count in range(1, len(parts) + 1)]


def _uses_in(project, lookup, path, workspace):
    modules, kind = lookup.modules, f"uses {READER}"
    key = f"{project} {path} {modules.stamps[path]}"
    rows = workspace.cache.get(kind, key)
    if rows is None:
        if workspace.repository.size(modules.file) <= SMALL:
            modules.fetch_whole()
        package, uses = path.rpartition("/")[0].replace("/", "."), []
        with suppress(ArchiveError):
            uses = [use.absolute(package) for use in read_uses(modules.read(path), bodies=False)]
        rows = sorted({(u.module, u.name, u.guard.value, u.is_attribute) for u in uses})
        workspace.cache.put(kind, key, rows)
    return [
        Use(module, name, guard=Guard(guard), is_attribute=is_attribute)
        for module, name, guard, is_attribute in rows
    ]
