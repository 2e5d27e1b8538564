"""The small wheels that are made here, each with one module that runs as Python starts."""

from __future__ import annotations

import base64
import hashlib
import io
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version

_WATCHERS_IMPORT = "from cudaresolve.build.watcher_source import Watcher\n"


class GeneratedWheel(NamedTuple):
    """A wheel that is made here. The same input always gives the same bytes."""

    name: str
    version: Version
    filename: str
    data: bytes


def start_up_files(module: str, template: Path, tables: Mapping[str, object]) -> dict[str, bytes]:
    """A module made from a template by filling in its tables, and the file that imports it.

    The environment need not have cudaresolve, so the watcher's code takes the place of its import.
    """
    watcher = Path(__file__).with_name("watcher_source.py").read_text("utf-8")
    source = template.read_text("utf-8")
    source = source.replace(_WATCHERS_IMPORT, "\n" + watcher[watcher.index("class ") :] + "\n")
    for table, values in tables.items():
        source = source.replace(f"\n{table} = ()", f"\n{table} = {values!a}")
    return {f"{module}.py": source.encode(), f"{module}.pth": f"import {module}\n".encode()}


def make_wheel(name: str, summary: str, files: Mapping[str, bytes]) -> GeneratedWheel:
    """A wheel of these files. Its version follows its contents, so that installers replace it."""
    version = Version("1+h" + hashlib.sha256(ascii(sorted(files.items())).encode()).hexdigest()[:8])
    stem = f"{name.replace('-', '_')}-{version}"
    info = f"{stem}.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\nSummary: {summary}\n"
    about = "Wheel-Version: 1.0\nGenerator: cudaresolve\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    members = {**files, f"{info}/METADATA": metadata.encode(), f"{info}/WHEEL": about.encode()}
    rows = [f"{path},sha256={_record_hash(data)},{len(data)}\n" for path, data in members.items()]
    members[f"{info}/RECORD"] = "".join([*rows, f"{info}/RECORD,,\n"]).encode()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, data in members.items():
            member = zipfile.ZipInfo(path)
            member.create_system, member.external_attr = 3, 0o100644 << 16
            archive.writestr(member, data)
    return GeneratedWheel(name, version, f"{stem}-py3-none-any.whl", buffer.getvalue())


def _record_hash(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
