"""Writes index_data/modules.txt from the locks of real projects.

python tools/module_table.py [CORPUS...]

A corpus is a folder with an index.csv, whose columns `file` and `python` name each requirements
file under files/ and its Python. Only the directories of the files in those locks are read, so no
name is looked up that a real project does not need. Rows of projects that these locks do not hold
are kept.

Code often imports what its libraries list only in an extra. So a project also gets a row where two
of those in the locks require it in any way.
"""

import csv
import gc
import sys
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

import cudaresolve
from cudaresolve import data
from cudaresolve.exports import providers
from cudaresolve.exports.providers import Row
from cudaresolve.inputs.reading import read_inputs
from cudaresolve.names import normalize
from cudaresolve.net.workers import in_parallel
from cudaresolve.workspace import Workspace

HEADER = """\
# Each project, how many real projects list it, how many of their locks hold it, and its modules.
# tools/module_table.py writes this from the directories of the files that those locks hold.
# A project with two zeros is in none of them, but two or more of their packages name it.
"""
FEWEST_MENTIONS = 2


def projects(corpora):
    for corpus in map(Path, corpora):
        for row in csv.DictReader((corpus / "index.csv").read_text().splitlines()):
            yield corpus / "files" / row["file"], row["python"]


def locked_versions(path, python, settings):
    """Where there is no lock, the project's own lines still count."""
    target = cudaresolve.make_target("A100", "535", python_version=python)
    try:
        lock = cudaresolve.lock((), target, files=[path], relax=True, settings=settings)
    except cudaresolve.CudaResolveError as error:
        print(f"{path.name}: {error.message}", file=sys.stderr)
        return {}
    return {pin.name: pin.version for pin in lock.pins if not pin.wheel}


def public_modules(name, versions, workspace):
    """Those of the oldest and the newest release that was locked."""
    releases = [one for one in workspace.repository.releases(name) if one.version in versions]
    releases = releases or workspace.repository.releases(name)[:1]
    modules = set()
    for release in {*releases[:1], *releases[-1:]}:
        modules.update(workspace.exports.modules(release))
    return tuple(sorted(filter(is_public, modules)))


def is_public(module):
    is_stray = module.partition(".")[0] in data.table("modules")["strays"]["names"]
    return not (is_stray or module.startswith("_") or "._" in module or "__" in module)


def mentioned_by(name, workspace):
    """The projects that the newest release of one requires, under any marker or extra."""
    releases = workspace.repository.releases(name)
    wheels = [file for release in releases[:1] for file in release.files if file.is_wheel]
    found = set()
    for text in workspace.repository.metadata(wheels[0]).requires if wheels else ():
        with suppress(InvalidRequirement):
            found.add(normalize(Requirement(text).name))
    return found


def neighbours(rows, workspace):
    """Rows for the projects that several of the locked ones name."""
    own = [row.project for row in rows.values() if row.listed or row.locked]
    mentions = Counter()
    for names in in_parallel(lambda name: mentioned_by(name, workspace), own, 4):
        mentions.update(names)
    new = sorted(name for name in mentions.keys() - rows if mentions[name] >= FEWEST_MENTIONS)
    found = in_parallel(lambda name: public_modules(name, (), workspace), new, 4)
    for name, modules in zip(new, found, strict=True):
        if modules:
            yield Row(name, 0, 0, modules)


def main():
    gc.set_threshold(500_000)
    settings = cudaresolve.Settings()
    listed, locked, versions = Counter(), Counter(), defaultdict(set)
    for path, python in projects(sys.argv[1:]):
        listed.update({line.name for line in read_inputs([str(path)], []).requirements})
        for name, version in locked_versions(path, python, settings).items():
            locked[name] += 1
            versions[name].add(version)
    names = sorted({*listed, *locked})
    with Workspace(settings) as workspace:
        found = in_parallel(lambda name: public_modules(name, versions[name], workspace), names, 4)
    rows = dict(providers.rows())
    for name, modules in zip(names, found, strict=True):
        if modules:
            rows[name] = Row(name, listed[name], locked[name], modules)
    with Workspace(settings) as workspace:
        rows.update({row.project: row for row in neighbours(rows, workspace)})
    lines = [
        f"{row.project}\t{row.listed}\t{row.locked}\t{' '.join(row.modules)}\n"
        for row in sorted(rows.values())
    ]
    (data.ROOT / "modules.txt").write_text(HEADER + "".join(lines), "utf-8")


if __name__ == "__main__":
    main()
