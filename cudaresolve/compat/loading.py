"""Whether a package's Linux libraries load at all with the target's glibc and C++ library."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from cudaresolve import data
from cudaresolve.binaries.facts import Native
from cudaresolve.compat.package import Package
from cudaresolve.compat.reasons import Kind, Reason
from cudaresolve.target.host import Host
from cudaresolve.versions import MajorMinor, dotted, major_minor


def problems(package: Package, natives: Iterable[Native], host: Host) -> list[Reason]:
    """Why some of a package's libraries would not load. A wheel's tags need not show it."""
    if not host.glibc or package.is_managed:
        return []
    natives = list(natives)
    # Only the table says which C++ library goes with a glibc, and a system may have a newer one.
    # So that is held against a GPU package alone, whose import may hide the failure.
    judges_cxx = package.uses_gpu and not host.has_own_libstdcxx
    found = [_too_old(natives, host, judges_cxx=judges_cxx)]
    if host.glibc >= _first_without_stack():
        found.append(_refused_stack(natives, host.glibc))
    return [reason for reason in found if reason]


def warnings(package: Package, host: Host) -> list[Reason]:
    """A lock for one glibc is taken to hold on any newer one, so an exception has to be told."""
    first = _first_without_stack()
    if not host.glibc or host.glibc >= first or package.is_managed:
        return []
    for native in package.main_natives:
        if native.executable_stack:
            text = (
                f"needs an executable stack, so it will not load on glibc {dotted(first)} or newer"
            )
            return [Reason(Kind.GLIBC, text)]
    return []


def _first_without_stack() -> MajorMinor:
    return major_minor(data.table("system")["stack"]["refused_from"])


def _refused_stack(natives: list[Native], glibc: MajorMinor) -> Reason | None:
    for native in natives:
        if native.executable_stack:
            text = f"needs an executable stack, which glibc {dotted(glibc)} does not allow"
            details = (
                f"{native.executable_stack} asks for one",
                data.table("system")["stack"]["way_out"],
            )
            return Reason(Kind.GLIBC, text, details)
    return None


def _too_old(natives: list[Native], host: Host, *, judges_cxx: bool) -> Reason | None:
    """The reason that names the newest glibc which any of them needs."""
    needs = []
    for native in natives:
        if native.glibc:
            needs.append((native.glibc, native.name, f"GLIBC_{dotted(native.glibc)}"))
        if judges_cxx and native.glibcxx and (first := _first_with_glibcxx(native.glibcxx)):
            needs.append((first, native.name, f"GLIBCXX_3.4.{native.glibcxx}"))
    if not (needs and host.glibc) or max(needs)[0] <= host.glibc:
        return None
    glibc, name, version = max(needs)
    text = f"needs glibc {dotted(glibc)}, but the target has {dotted(host.glibc)}"
    return Reason(Kind.GLIBC, text, (f"{name} needs {version}",), host=replace(host, glibc=glibc))


def _first_with_glibcxx(number: int) -> MajorMinor | None:
    """The oldest glibc that distributions ship with so new a C++ library."""
    for glibc, newest in data.table("cuda")["libstdcxx"]["by_glibc"].items():
        if newest >= number:
            return major_minor(glibc)
    return None
