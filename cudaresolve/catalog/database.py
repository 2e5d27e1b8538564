"""A folder of measurements: sorted text files, keyed by hash and free of URLs.

index_data/README.md describes the format.
"""

from __future__ import annotations

import base64
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

from cudaresolve import data
from cudaresolve.binaries.facts import checksum
from cudaresolve.build.source_info import SourceInfo
from cudaresolve.catalog import records, unread
from cudaresolve.catalog.records import Record
from cudaresolve.files import FileKind, write
from cudaresolve.metadata import Metadata

FORMAT = 3
_OURS = FileKind("a part of the database", lambda text: True)
_SHORT = 6  # Digits of a hash that tell one project's files apart in its exports.


class FileRow(NamedTuple):
    """One line of a project's file. Its facts stay JSON text until they are asked for."""

    sha256: str
    filename: str
    version: str
    facts: str


class ShippedSource(NamedTuple):
    """What one sdist says, and what its build said on each series of Python."""

    info: SourceInfo
    built: Mapping[str, Metadata]


class Database:
    """The measurements in one folder. A project's file is read when it is first needed."""

    def __init__(self, folder: Path):
        self.folder = folder
        self._rows: dict[str, dict[str, FileRow]] = {}
        self._records: dict[str, Record] = {}
        self._spans: dict[str, list[unread.Span]] = {}
        self._exports: dict[str, list[list[str]]] = {}

    def lines(self, name: str) -> list[str]:
        """Return the lines of one of its files, or none if that file is missing."""
        try:
            return (self.folder / name).read_text("utf-8").splitlines()
        except FileNotFoundError:
            return []

    @cached_property
    def projects(self) -> set[str]:
        """Return the names of the projects that it has a list of files for."""
        return {path.name.removesuffix(".files") for path in self.folder.glob("*.files")}

    @property
    def newest(self) -> str:
        """When the newest of its files was published, in ISO 8601. Empty if it has none."""
        return "".join(self.lines("NEWEST"))

    def note_upload(self, time: str) -> None:
        """Record `time` as the newest upload, if it is later than the one recorded."""
        if time > self.newest:
            self._write("NEWEST", [time])

    @cached_property
    def _symbols(self) -> dict[int, str]:
        return {checksum(symbol): symbol for symbol in self.lines("symbols.txt")}

    def _symbol(self, number: int) -> str:
        return self._symbols[number]

    def hashes(self, project: str) -> dict[str, FileRow]:
        """The rows of a project, by the hash of each file."""
        if project not in self._rows:
            lines = self.lines(f"{project}.files") if project in self.projects else []
            rows = (FileRow(*line.split("\t")) for line in lines)
            self._rows[project] = {row.sha256: row for row in rows}
        return self._rows[project]

    def get(self, project: str, sha256: str) -> Record | None:
        """The record of the file with this hash, if it has been measured."""
        if sha256 not in self._records and (row := self.hashes(project).get(sha256)):
            values = {**json.loads(row.facts), "sha256": sha256, "file": row.filename}
            exports = partial(self._exports_of, project, sha256)
            self._records[sha256] = records.decode(values, self._symbol, exports)
        return self._records.get(sha256)

    def records(self, project: str, version: str | None = None) -> Iterator[Record]:
        """Yield a project's records, or those of the version that its metadata states."""
        rows = self.hashes(project).values()
        wanted = (row.sha256 for row in rows if version in (None, row.version))
        return filter(None, (self.get(project, sha256) for sha256 in wanted))

    def _exports_of(self, project: str, sha256: str) -> Iterator[int]:
        if project not in self._exports:
            self._exports[project] = [line.split("\t") for line in self.lines(f"{project}.exports")]
        for owners, packed in self._exports[project]:
            if sha256[:_SHORT] in owners.split():
                yield from records.unpack(packed)

    def add(self, project: str, new: Iterable[Record]) -> None:
        """The project's own file is written last, so that an interrupted run loses only `new`."""
        merged = {record.sha256: record for record in [*self.records(project), *new]}
        ordered = sorted(merged.values(), key=lambda record: (record.filename, record.sha256))
        self._symbols.update((checksum(s), s) for record in ordered for s in record.symbols)
        self._write("symbols.txt", sorted(self._symbols.values()))
        self._write("FORMAT", [str(FORMAT)])
        if any(record.contents.exports for record in ordered):
            self._write(f"{project}.exports", _grouped_exports(ordered))
        rows = list(map(_row, ordered))
        self._write(f"{project}.files", ("\t".join(row) for row in rows))
        self.projects.add(project)
        self._rows[project] = {row.sha256: row for row in rows}
        self._records.update(merged)

    @cached_property
    def plain(self) -> dict[str, str]:
        """The projects in whose surveyed wheels no GPU code was found, each with those versions."""
        return dict(map(_pair, self.lines("plain.txt")))

    @cached_property
    def _plain_hashes(self) -> dict[str, str]:
        return dict(map(_pair, self.lines("plain-hashes.txt")))

    def knows_plain(self, project: str, sha256: str) -> bool:
        """Whether the public index had a file with this hash, for a project with no GPU code."""
        return _short(sha256) in self._plain_hashes.get(project, "").split()

    def set_plain(self, project: str, versions: Iterable[str]) -> None:
        """Record the survey of a project that has no GPU code. `save` writes it."""
        self.plain[project] = " ".join(versions)

    def set_hashes(self, project: str, hashes: Iterable[str]) -> None:
        """Record the public index's files of a project that need not be read. `save` writes it."""
        if short := " ".join(sorted(set(map(_short, hashes)))):
            self._plain_hashes[project] = short

    @cached_property
    def _plain_natives(self) -> dict[str, str]:
        return dict(map(_pair, self.lines("plain-natives.txt")))

    def spans(self, project: str) -> list[unread.Span]:
        """What the releases of a project with no GPU code ask of the system, if anything."""
        if project not in self._spans:
            self._spans[project] = unread.loads(self._plain_natives.get(project, "[]"))
        return self._spans[project]

    def set_spans(self, project: str, spans: list[unread.Span]) -> None:
        """Record that. `save` writes it."""
        self._spans[project] = spans
        self._plain_natives.pop(project, None)
        if spans:
            self._plain_natives[project] = unread.dumps(spans)

    @cached_property
    def _sources(self) -> dict[str, str]:
        return dict(map(_pair, self.lines("sources.txt")))

    def source(self, project: str, sha256: str) -> ShippedSource | None:
        """What is on record for the sdist with this hash."""
        if not (text := self._sources.get(f"{project} {sha256}")):
            return None
        info, built = json.loads(text)
        by_series = {series: Metadata.from_json(row) for series, row in built.items()}
        return ShippedSource(SourceInfo.from_json(info), by_series)

    def set_source(self, project: str, sha256: str, source: ShippedSource) -> None:
        """Record an sdist. `save` writes it."""
        self._sources[f"{project} {sha256}"] = json.dumps(source, separators=(",", ":"))

    def _tables(self) -> dict[str, dict[str, str]]:
        return {
            "plain": self.plain,
            "plain-hashes": self._plain_hashes,
            "plain-natives": self._plain_natives,
            "sources": self._sources,
        }

    def take_surveys(self, other: Database) -> None:
        """Take in another database's plain projects and sdists."""
        for name, rows in other._tables().items():
            self._tables()[name].update(rows)
        self.save()

    def save(self) -> None:
        """Write the plain projects and the sdists."""
        for name, rows in self._tables().items():
            if rows:
                self._write(f"{name}.txt", (f"{key}\t{rows[key]}" for key in sorted(rows)))

    def _write(self, name: str, lines: Iterable[str]) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        write(self.folder / name, "".join(f"{line}\n" for line in lines), _OURS)


def _pair(line: str) -> tuple[str, str]:
    key, _, value = line.partition("\t")
    return key, value


def _short(sha256: str) -> str:
    """The first 48 bits of a hash, which tell one project's files from any other build of it."""
    return base64.b64encode(bytes.fromhex(sha256[:12])).decode()


def _row(record: Record) -> FileRow:
    values = records.encode(record)
    del values["sha256"], values["file"]
    facts = json.dumps(values, separators=(",", ":"))
    return FileRow(record.sha256, record.filename, record.metadata.version, facts)


def _grouped_exports(ordered: list[Record]) -> list[str]:
    """One line for each set of files that share symbols, since most outlive many releases."""
    owners: dict[int, list[str]] = {}
    for record in ordered:
        if not record.contents.exports:
            continue
        for number in record.contents.exports.checksums:
            owners.setdefault(number, []).append(record.sha256[:_SHORT])
    groups: dict[str, list[int]] = {}
    for number, files in owners.items():
        groups.setdefault(" ".join(files), []).append(number)
    return [f"{files}\t{records.pack(numbers)}" for files, numbers in sorted(groups.items())]


def updates_folder(cache_dir: Path) -> Path:
    """Return the folder in the cache that holds database updates of this format."""
    return cache_dir / f"database-{FORMAT}"


def active_database(cache_dir: Path) -> Database:
    """The last one that `db update` installed, unless the shipped one is as new."""
    folders = [data.ROOT / "measured", *sorted(updates_folder(cache_dir).glob("[0-9]*"))[-1:]]
    return max(map(Database, folders), key=lambda database: database.newest)


def set_aside(cache_dir: Path) -> list[Path]:
    """Rename each database of an older format that `db update` installed. Return the new paths."""
    moved = []
    for older in range(1, FORMAT):
        folder = cache_dir / f"database-{older}"
        if any(folder.glob("[0-9]*")):
            with suppress(OSError):
                moved.append(folder.rename(cache_dir / f"set-aside-database-{older}"))
    return moved
