"""Telling that an installed distribution is a wheel in the database, without reading it whole.

Installers do not keep a wheel's hash. So its name, version, platform, requirements and file names
must agree with a record, and so must each library's tables: what it links, and the architectures
and CUDA release of its modules. Those tell the published wheel from a local build of the same
version, and from a vendor's build for another CUDA under the same file name.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from cudaresolve.audit.installed import headers
from cudaresolve.audit.installed.distributions import Distribution
from cudaresolve.binaries.facts import Binary, Contents
from cudaresolve.binaries.fatbin import Fatbin
from cudaresolve.catalog.database import Database
from cudaresolve.compat.package import Package, main_binary
from cudaresolve.errors import ArchiveError
from cudaresolve.index.files import File
from cudaresolve.target.host import platform_of

_SAMPLED = 8
_PYTHON_TAG = re.compile(r"\.(cpython-|cp)3\d+[mt]?-")


def known_builds(distribution: Distribution, database: Database) -> Iterator[Contents]:
    """The contents of each wheel that it may be, under its own file names.

    As for a lock, the wheel for another Python stands for its release.
    """
    if distribution.name not in database.projects:
        return
    own = {_PYTHON_TAG.sub(".", path): path for path in distribution.files}
    platforms = set(map(platform_of, distribution.tags))
    metadata = distribution.metadata
    for record in database.records(distribution.name, metadata.version):
        if (
            set(record.metadata.requires) == set(metadata.requires)
            and platform_of(File(record.filename, "").tag) in platforms
        ):
            binaries = record.contents.binaries
            paths = [
                b.path if "*" in b.path else own.get(_PYTHON_TAG.sub(".", b.path)) for b in binaries
            ]
            if all(paths):
                renamed = (replace(b, path=p or "") for b, p in zip(binaries, paths, strict=True))
                yield replace(record.contents, binaries=tuple(renamed))


def tables_agree(binary: Binary, location: Path, package: Package) -> bool:
    """Whether a file's headers fit what the database says of it and of its package."""
    try:
        with headers.opened(location) as file:
            if package.rules.promised:
                # NVIDIA alone builds these, once for each version. They hold thousands of modules.
                first = {module.entries for module in islice(file.modules(), _SAMPLED)}
                if first:
                    return first <= {group.entries for group in binary.modules}
                return _links_agree(binary, file)
            modules = list(file.modules())
            return _links_agree(binary, file) and _modules_agree(binary, modules, package)
    except ArchiveError:
        return False


def _modules_agree(binary: Binary, modules: list[Fatbin], package: Package) -> bool:
    """`modules` may be only some: a statically linked library can keep its own elsewhere."""
    if not modules:
        return not (package.contents and binary is main_binary(package.contents.binaries))
    known: Counter[object] = Counter()
    for group in binary.modules:
        known[group.entries, group.stub] += group.count
    releases = {module.toolkit for module in modules if module.toolkit}
    sees_most = 2 * len(modules) > known.total()
    if sees_most and releases and binary.toolkit and binary.toolkit not in releases:
        return False
    return Counter((module.entries, module.stub) for module in modules) <= known


def _links_agree(binary: Binary, file: headers.Headers) -> bool:
    linkage = file.linkage()
    same_name = not file.is_elf or linkage.soname in ("", binary.soname or binary.name)
    return (
        same_name and set(binary.needs) <= set(linkage.needs) and binary.imports <= linkage.imports
    )
