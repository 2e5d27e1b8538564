"""What a set of packages needs of the operating system: libraries and programs in no wheel."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from cudaresolve import data
from cudaresolve.binaries.linkage import TORCH_LIBRARY
from cudaresolve.compat.package import Package
from cudaresolve.target.model import Target

C_COMPILER = "gcc"


class SystemNeed(NamedTuple):
    """One library or program that a package takes from the system."""

    name: str
    """A library's file name, or a program's."""
    debian: tuple[str, ...]
    """The Debian and Ubuntu packages that supply it. Empty where those are not known."""
    project: str
    why: str
    """Completes a sentence that starts with the project's name."""
    feature: str | None = None
    """What is lost without it, where the package works all the same."""
    is_certain: bool = True
    """False where not finding it by this name does not show that the package fails."""

    @property
    def is_library(self) -> bool:
        """Whether the loader has to find it, and not the shell."""
        return ".so" in self.name


def system_needs(
    packages: Iterable[Package], requested: Collection[str], target: Target
) -> list[SystemNeed]:
    """Those of a whole set, the necessary ones first. `requested` are the user's own choices."""
    if not target.host.glibc:
        return []
    own = [package for package in packages if not package.is_managed]
    present = {package.name for package in own}
    relied_on = set(requested)
    held: set[str] = set()
    for package in own:
        if not package.cpu_ok:
            relied_on.update(package.rules.relies_on)
        held.update(native.name for native in package.natives)
    needs: list[SystemNeed] = []
    for package in own:
        needs += _stated(package, present, package.name in relied_on, target)
        needs += (need for need in _linked(package) if need.debian or need.name not in held)
    return sorted(needs, key=lambda need: (bool(need.feature), need.project, need.name))


def debian_packages(needs: Iterable[SystemNeed]) -> list[str]:
    """What to install for these needs."""
    return sorted({name for need in needs for name in need.debian})


def _stated(
    package: Package, present: Collection[str], is_relied_on: bool, target: Target
) -> Iterator[SystemNeed]:
    """What it runs or opens by name, which its libraries' tables do not show."""
    for row in data.table("system")["need"]:
        if package.name not in row["projects"] or row.get("unless") in present:
            continue
        if row.get("for_gpu") and (package.cpu_ok or not target.gpus):
            continue
        # A package that is itself an optional feature has no need that is more than that.
        feature = row.get("feature") or (None if is_relied_on else package.rules.feature)
        yield SystemNeed(
            name=row["name"],
            debian=tuple(row["debian"]),
            project=package.name,
            why=row["why"],
            feature=feature,
            is_certain=row.get("certain", True),
        )


def _linked(package: Package) -> Iterator[SystemNeed]:
    table = data.table("system")["libraries"]
    features: dict[str, str | None] = {}
    for native in package.natives:
        for name in native.needs:
            features.setdefault(name, package.feature_of(native) or f"its {native.name}")
    for native in package.main_natives:
        features |= {name: None for name in native.needs if _is_always_loaded(name, package)}
    for name, feature in features.items():
        if name in table["with_torch"] and _links_torch(package):
            continue
        if name in table["debian"]:
            yield SystemNeed(name, (table["debian"][name],), package.name, "links it", feature)
        # In other wheels, a name that the table lacks is nearly always a neighbour's library.
        elif package.uses_gpu and not (feature or _comes_from_elsewhere(name)):
            yield SystemNeed(name, (), package.name, "links it", is_certain=False)


def _links_torch(package: Package) -> bool:
    linked = (name for binary in package.required for name in binary.needs)
    return bool(package.alternatives) or any(map(TORCH_LIBRARY.match, linked))


def _is_always_loaded(name: str, package: Package) -> bool:
    """Whether its kernels link a library, or most of its modules do."""
    with_kernels = {binary.path for binary in package.required if binary.kernels}
    if any(name in native.needs for native in package.natives if native.path in with_kernels):
        return True
    modules = [native for native in package.required_natives if native.is_module]
    return 2 * sum(name in native.needs for native in modules) > len(modules)


def _comes_from_elsewhere(name: str) -> bool:
    """A system's libraries have a version in their names. One without is another wheel's."""
    patterns = data.table("system")["libraries"]["elsewhere"]
    return name.endswith(".so") or any(re.match(pattern, name) for pattern in patterns)
