"""Adds to index_data/toolkits.txt the CUDA releases that it lacks, by solving them on conda-forge.

Rows that are there never change, since locks name each set of them by its digest.
"""

from __future__ import annotations

from collections.abc import Iterator

import rattler
from rattler.exceptions import SolverError

from cudaresolve import data
from cudaresolve.build.toolchain.offers import COMPILER, PINS, pinned
from cudaresolve.conda.artifact import SUBDIRS, name_in
from cudaresolve.conda.channels import Channels, run
from cudaresolve.settings import Settings
from cudaresolve.target import cuda
from cudaresolve.versions import dotted
from cudaresolve.workspace import Workspace

PLATFORMS = ("linux-x86_64", "linux-aarch64")
GLIBCS = ("2.17", "2.28")


def solve(channels: Channels, subdir: str, specs: list[str]) -> list[rattler.RepoDataRecord]:
    """The files for the oldest glibc that has any."""
    urls = channels.addresses(data.table("toolchain")["fetched"]["channel"])
    offered = channels.query(urls, subdir, map(name_in, specs), recursive=True)
    for glibc in GLIBCS:
        system = [
            rattler.GenericVirtualPackage(
                rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
            )
            for name, version in {"__glibc": glibc, "__linux": "4.18", "__unix": "0"}.items()
        ]
        solving = rattler.solve(
            [],
            specs,
            platforms=[rattler.Subdir(subdir)],
            additional_packages=offered,
            virtual_packages=system,
        )
        try:
            return run(solving)
        except SolverError:
            continue
    return []


def missing_rows(channels: Channels, platform: str) -> Iterator[str]:
    """The rows of each set that is not pinned yet."""
    rules, subdir = data.table("toolchain")["fetched"], SUBDIRS[platform]
    sets = {COMPILER: [spec.format(subdir=subdir) for spec in rules["compiler"]]}
    for name in (dotted(release.cuda) for release in cuda.releases()):
        sets[name] = [*rules["toolkit"], f"cuda-version {name}.*"]
    for name, specs in sets.items():
        records = [] if (platform, name) in pinned() else solve(channels, subdir, specs)
        for record in sorted(records, key=lambda record: record.file_name):
            path = f"{record.subdir}/{record.file_name}"
            yield f"{platform} {name} {path} {record.size} {record.sha256.hex()}\n"


if __name__ == "__main__":
    with Workspace(Settings()) as workspace:
        found = [row for name in PLATFORMS for row in missing_rows(Channels(workspace), name)]
    with PINS.open("a", encoding="utf-8") as file:
        file.writelines(found)
    print(f"added {len(found)} rows to {PINS}")
