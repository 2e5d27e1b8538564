"""Installing a newer database beside the cache, whole or not at all."""

from __future__ import annotations

import os
import re
import shutil
import struct
import tempfile
from collections.abc import Iterator
from pathlib import Path

from cudaresolve.binaries import zips
from cudaresolve.catalog.database import FORMAT, Database, updates_folder
from cudaresolve.errors import ArchiveError, InputError, UnfinishedError
from cudaresolve.index.settings import as_url
from cudaresolve.net.http import Client
from cudaresolve.net.remote import archive_at, local_path

MAX_SIZE = 512 << 20
_MEMBER = re.compile(
    r"FORMAT|NEWEST|(symbols|plain|plain-hashes|plain-natives|sources)\.txt|[a-z0-9-]+\.(files|exports)"
)
_TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+Z?")


def validated(folder: Path) -> Database:
    """The database in `folder`, once every record in it has been read."""
    database = Database(folder)
    where = "it"
    try:
        if (found := "".join(database.lines("FORMAT"))) != str(FORMAT):
            problem = f"is of format {found}, and this release reads {FORMAT}"
            raise InputError(
                f"that database {problem}" if found else f"{folder.name} holds no database"
            )
        for where in sorted(database.projects):
            _read_records(database, where)
        for where in database.plain:
            database.spans(where)
        if database.newest and not _TIME.fullmatch(database.newest):
            raise ValueError("its NEWEST file holds no time")
    except (ValueError, LookupError, TypeError, AttributeError, struct.error) as error:
        raise InputError(f"that database is damaged, at {where}: {error!r}") from error
    return database


def _read_records(database: Database, project: str) -> None:
    for sha256 in database.hashes(project):
        record = database.get(project, sha256)
        exports = record and record.contents.exports
        if not record or record.sha256 != sha256 or (exports and not exports.checksums):
            raise ValueError(f"the record {sha256} is incomplete")


def update(location: str, current: Database, cache_dir: Path, client: Client) -> Database:
    """Returns `current` where the other is no newer."""
    home = updates_folder(cache_dir)
    try:
        home.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=home, prefix=".") as scratch:
            staged = Path(scratch, "the source")
            staged.mkdir()
            for name, content in _files(client.adopt(as_url(location)), client):
                (staged / name).write_bytes(content)
            newest = validated(staged).newest
            if newest <= current.newest:
                return current
            # Readers take the last name in the folder, so this one rename is the whole switch.
            installed = home / re.sub(r"\D", "", newest)[:14]
            os.rename(staged, installed)
    except OSError as error:
        raise UnfinishedError(f"cannot install the database: {error}") from error
    for older in sorted(home.glob("[0-9]*"))[:-2]:  # A running command may still read the last one.
        shutil.rmtree(older, ignore_errors=True)
    return Database(installed)


def _files(url: str, client: Client) -> Iterator[tuple[str, bytes]]:
    """The files beside FORMAT, in a folder or anywhere in a zip."""
    if url.startswith("file:") and (folder := local_path(url)).is_dir():
        yield from ((p.name, p.read_bytes()) for p in folder.iterdir() if _MEMBER.fullmatch(p.name))
        return
    try:
        with archive_at(client, url).open() as file:
            members = zips.directory(file)
            markers = (m.filename for m in members if m.filename.rpartition("/")[2] == "FORMAT")
            prefix = next(markers, "").removesuffix("FORMAT")
            named = {
                m.filename.removeprefix(prefix): m for m in members if m.filename.startswith(prefix)
            }
            wanted = {name: member for name, member in named.items() if _MEMBER.fullmatch(name)}
            if sum(member.file_size for member in wanted.values()) > MAX_SIZE:
                raise ArchiveError(f"it unpacks to more than the limit of {MAX_SIZE >> 20} MiB")
            yield from ((name, zips.read_member(file, member)) for name, member in wanted.items())
    except ArchiveError as error:
        raise InputError(f"cannot read that database: {error.message}") from error
