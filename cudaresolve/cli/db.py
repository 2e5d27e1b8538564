"""`cudaresolve db`."""

from __future__ import annotations

import argparse
import re
import zlib
from pathlib import Path

from cudaresolve import data
from cudaresolve.api.surveying import survey
from cudaresolve.catalog import building, updating
from cudaresolve.catalog.coverage import Coverage
from cudaresolve.catalog.database import FORMAT, Database
from cudaresolve.cli import sources
from cudaresolve.cli.printing import say, show, show_json, table
from cudaresolve.cli.progress import TerminalProgress
from cudaresolve.conda import store
from cudaresolve.errors import InputError, UnfinishedError
from cudaresolve.names import normalize
from cudaresolve.progress import megabytes
from cudaresolve.workspace import Workspace


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the actions of `db`, and their flags, to its parser."""
    actions = parser.add_subparsers(
        prog=parser.prog, dest="action", metavar="ACTION", required=True
    )
    info = actions.add_parser("info", description="show what the database holds")
    info.add_argument("--json", action="store_true", help="print JSON")
    build = actions.add_parser(
        "build", description="measure the covered wheels that it still lacks"
    )
    build.add_argument("projects", nargs="*", metavar="PROJECT", help="only these (default: all)")
    build.add_argument("--into", type=Path, metavar="DIR", help="default: index_data/measured")
    build.add_argument("--conda", action="store_true", help="conda packages, not wheels")
    text = "find which popular projects have no GPU code, and what their sdists require"
    build.add_argument("--survey", action="store_true", help=text)
    build.add_argument("--shard", default="1/1", metavar="I/N", help="only the I-th of N parts")
    build.add_argument("--dry-run", action="store_true", help="list the files, and read none")
    build.add_argument(
        "--merge",
        type=Path,
        action="append",
        metavar="DIR",
        help="take in a shard's folder instead",
    )
    update = actions.add_parser("update", description="install a newer database")
    update.add_argument(
        "--from", dest="location", required=True, metavar="URL|PATH", help="a folder, zip or wheel"
    )
    for action in (info, build, update):
        sources.add_flags(action)


def run(args: argparse.Namespace) -> int:
    """Carry out the chosen action of `db`, and return the exit status."""
    with Workspace(sources.settings(args), progress=TerminalProgress(args.verbose)) as workspace:
        {"info": _info, "build": _build, "update": _update}[args.action](args, workspace)
    return 0


def _info(args: argparse.Namespace, workspace: Workspace) -> None:
    database = workspace.catalog.database
    counts = {project: len(database.hashes(project)) for project in sorted(database.projects)}
    size = sum(path.stat().st_size for path in database.folder.iterdir())
    folder, cache = str(database.folder), str(workspace.cache.folder)
    conda = Database(store.FOLDER)
    packages = {name: len(conda.hashes(name)) for name in sorted(conda.projects)}
    if args.json:
        about = {"format": FORMAT, "folder": folder, "bytes": size, "newest": database.newest}
        show_json({**about, "cache": cache, "projects": counts, "conda": packages})
        return
    held = f"{sum(counts.values())} wheels of {len(counts)} projects, in {megabytes(size)}"
    rows = [("Database", f"{folder} (format {FORMAT})"), ("Holds", held)]
    rows.append(("For conda", f"{sum(packages.values())} builds of {len(packages)} packages"))
    show(*table([*rows, ("Newest wheel", database.newest[:10]), ("Cache", cache)]), "")
    show(*table(((project, str(count)) for project, count in counts.items()), "  "))


def _build(args: argparse.Namespace, workspace: Workspace) -> None:
    database = Database(args.into or (store.FOLDER if args.conda else data.ROOT / "measured"))
    if args.merge:
        added = sum(building.merge(database, updating.validated(path)) for path in args.merge)
        say(f"Added {added} {'packages' if args.conda else 'wheels'} to {database.folder}")
    elif args.survey:
        failures = survey(database, set(map(normalize, args.projects)), workspace)
        if failures:
            raise UnfinishedError(f"{len(failures)} files could not be read", details=failures)
    elif args.conda:
        _build_conda(args, database, workspace, *_shard(args.shard))
    else:
        _build_wheels(args, database, workspace, *_shard(args.shard))


def _shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d+)/(\d+)", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise InputError(f"{text!r} is not a shard, such as 2/8")
    return int(found[1]), int(found[2])


def _build_wheels(
    args: argparse.Namespace, database: Database, workspace: Workspace, shard: int, of: int
) -> None:
    coverage = Coverage(data.table("coverage"), workspace.repository)
    items = coverage.items(set(map(normalize, args.projects)))
    items = building.lacking(database, items, shard, of)
    say(f"{len(items)} wheels to measure, {megabytes(sum(i.file.size or 0 for i in items))} in all")
    if args.dry_run:
        show(*(item.file.filename for item in items))
    elif failures := building.build(database, items, workspace.repository, workspace.progress):
        raise UnfinishedError(f"{len(failures)} wheels could not be measured", details=failures)


def _build_conda(
    args: argparse.Namespace, database: Database, workspace: Workspace, shard: int, of: int
) -> None:
    from cudaresolve.conda import building as conda

    items = conda.lacking(database, workspace, {name.lower() for name in args.projects})
    items = [item for item in items if zlib.crc32(repr(item.release).encode()) % of == shard - 1]
    say(f"{len(items)} packages to measure, {megabytes(sum(i.size or 0 for i in items))} in all")
    if args.dry_run:
        show(*(item.filename for item in items))
    elif failures := conda.build(database, items, workspace):
        raise UnfinishedError(f"{len(failures)} packages could not be measured", details=failures)


def _update(args: argparse.Namespace, workspace: Workspace) -> None:
    current = workspace.catalog.database
    database = updating.update(args.location, current, workspace.cache.folder, workspace.client)
    if database is current:
        say(f"The database is already as new: it has wheels up to {current.newest[:10]}")
    else:
        say(f"Installed a database with wheels up to {database.newest[:10]} in {database.folder}")
