"""A folder of measurements: sorted text files, keyed by hash and free of URLs.

docs/database.md describes the format.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from pathlib import Path

from cudaresolve import data
from cudaresolve.binaries.facts import checksum
from cudaresolve.catalog import records
from cudaresolve.catalog.records import Record
from cudaresolve.files import write_atomically

FORMAT = 1
_HASH = slice(len('{"sha256":"'), len('{"sha256":"') + 64)
_SHORT = 6  # Digits of a hash that tell one project's files apart in its exports.


class Database:
    def __init__(self, folder: Path):
        self.folder = folder
        self._lines: dict[str, dict[str, str]] = {}
        self._records: dict[str, Record] = {}
        self._exports: dict[str, list[list[str]]] = {}

    def lines(self, name: str) -> list[str]:
        try:
            return (self.folder / name).read_text("utf-8").splitlines()
        except FileNotFoundError:
            return []

    @cached_property
    def projects(self) -> set[str]:
        return {path.name.removesuffix(".jsonl") for path in self.folder.glob("*.jsonl")}

    @property
    def newest(self) -> str:
        """When the newest of its files was published, in ISO 8601. Empty if it has none."""
        return "".join(self.lines("NEWEST"))

    def note_upload(self, time: str) -> None:
        if time > self.newest:
            self._write("NEWEST", [time])

    @cached_property
    def _symbols(self) -> dict[int, str]:
        return {checksum(symbol): symbol for symbol in self.lines("symbols.txt")}

    def _symbol(self, number: int) -> str:
        return self._symbols[number]

    def hashes(self, project: str) -> dict[str, str]:
        """Each hash with its line, which is parsed only if it is asked for."""
        if project not in self._lines:
            lines = self.lines(f"{project}.jsonl") if project in self.projects else []
            self._lines[project] = {line[_HASH]: line for line in lines}
        return self._lines[project]

    def get(self, project: str, sha256: str) -> Record | None:
        if sha256 not in self._records and (line := self.hashes(project).get(sha256)):
            exports = partial(self._exports_of, project, sha256)
            self._records[sha256] = records.decode(json.loads(line), self._symbol, exports)
        return self._records.get(sha256)

    def records(self, project: str) -> Iterator[Record]:
        return filter(None, (self.get(project, sha256) for sha256 in self.hashes(project)))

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
        self.folder.mkdir(parents=True, exist_ok=True)
        self._symbols.update((checksum(s), s) for record in ordered for s in record.symbols)
        self._write("symbols.txt", sorted(self._symbols.values()))
        self._write("FORMAT", [str(FORMAT)])
        if any(record.contents.exports for record in ordered):
            self._write(f"{project}.exports", _grouped_exports(ordered))
        lines = [json.dumps(records.encode(r), separators=(",", ":")) for r in ordered]
        self._write(f"{project}.jsonl", lines)
        self.projects.add(project)
        self._lines[project] = {line[_HASH]: line for line in lines}
        self._records.update(merged)

    def _write(self, name: str, lines: Iterable[str]) -> None:
        write_atomically(self.folder / name, "".join(f"{line}\n" for line in lines))


def _grouped_exports(ordered: list[Record]) -> list[str]:
    """One line for each set of files that share symbols, since most outlive many releases."""
    owners: dict[int, list[str]] = {}
    for record in ordered:
        for number in record.contents.exports.checksums if record.contents.exports else ():
            owners.setdefault(number, []).append(record.sha256[:_SHORT])
    groups: dict[str, list[int]] = {}
    for number, files in owners.items():
        groups.setdefault(" ".join(files), []).append(number)
    return [f"{files}\t{records.pack(numbers)}" for files, numbers in sorted(groups.items())]


def updates_folder(cache_dir: Path) -> Path:
    return cache_dir / f"database-{FORMAT}"


def active_database(cache_dir: Path) -> Database:
    """The last one that `db update` installed, unless the shipped one is as new."""
    folders = [data.ROOT / "measured", *sorted(updates_folder(cache_dir).glob("[0-9]*"))[-1:]]
    return max(map(Database, folders), key=lambda database: database.newest)
