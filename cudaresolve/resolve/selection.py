"""Which of a release's files an installer on the target could use."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from cudaresolve.compat.reasons import Kind, Reason
from cudaresolve.dependencies import allows_python
from cudaresolve.index.files import File, Release
from cudaresolve.resolve import dates
from cudaresolve.resolve.request import Policy, chosen
from cudaresolve.target.host import Host, glibc_of, platform_of
from cudaresolve.versions import dotted

_ANY_GLIBC = (2, 99)


class Selection(NamedTuple):
    """The files of one release that the target could install."""

    files: list[File]
    """The wheels that fit, best first. Failing those, the source."""
    published: list[File]
    """All the files that existed at the cut-off date."""
    only_if_pinned: str | None = None
    """What is wrong with the files, where it is something that the user's own pin overrules."""
    wheels_for_others: bool = False
    """Whether it has wheels for this platform, but only for other Pythons or newer systems."""
    has_variants: bool = False
    """Whether it has wheels with a variant label, which only an installer can choose among."""

    def no_wheel(self, host: Host) -> Reason:
        """Why no wheel fits, with the change to the host that would make one."""
        if self.published and not _for_python(self.published, host):
            return _needs_another_python(self.published[0], host)
        wheels = [file for file in self.published if file.is_wheel]
        if not wheels and self.has_variants:
            return Reason(Kind.FILE, "has only variant wheels (PEP 817), which are not supported")
        if not wheels:
            return Reason(Kind.FILE, "is published only as source")
        here = _for_platform(wheels, host)
        if not here:
            return Reason(Kind.FILE, f"has no wheel for {host.platform}")
        if _fitting(here, host):
            return Reason(Kind.FILE, "has a wheel, but --no-binary rules it out")
        return _needs_newer_glibc(here, host) or _no_wheel_for_python(here, host)


def select(release: Release, policy: Policy, host: Host) -> Selection:
    """Choose among a release's files as pip would on the host."""
    name, cutoff = release.name, policy.cutoff(release.name)
    listed = [file for file in release.files if not _is_too_new(file, cutoff)]
    published = [file for file in listed if not file.is_variant]
    wheels, sources = [], []
    if not chosen(name, policy.no_binary, policy.only_binary):
        wheels = [file for file in published if file.is_wheel]
    if not chosen(name, policy.only_binary, policy.no_binary):
        sources = [file for file in published if not file.is_wheel]
    fitting = _fitting(wheels, host)
    files, flaw = _best(fitting, sources, host)
    return Selection(
        files=files,
        published=published,
        only_if_pinned=flaw,
        wheels_for_others=not (files and files[0].is_wheel) and bool(_for_platform(wheels, host)),
        has_variants=len(published) < len(listed),
    )


def _best(wheels: list[File], sources: list[File], host: Host) -> tuple[list[File], str | None]:
    """The files to use, and anything that is wrong with them."""
    sources = sorted(sources, key=lambda file: not file.filename.endswith(".tar.gz"))
    for is_yanked, flaw in ((False, None), (True, "is yanked")):
        usable = [file for file in _for_python(wheels, host) if file.yanked == is_yanked]
        if not usable:
            usable = [file for file in _for_python(sources, host) if file.yanked == is_yanked][:1]
        if usable:
            return usable, flaw
    capped = _for_python(wheels, host, caps=False)
    if capped:
        return capped, _needs_another_python(capped[0], host).text
    return [], None


def _is_too_new(file: File, cutoff: str | None) -> bool:
    return bool(cutoff and file.uploaded and file.uploaded >= cutoff)


def _for_python(files: list[File], host: Host, caps: bool = True) -> list[File]:
    python = host.markers["python_full_version"]
    return [file for file in files if allows_python(file.requires_python, python, caps)]


def _for_platform(wheels: list[File], host: Host) -> list[File]:
    return [file for file in wheels if platform_of(file.tag) in (host.platform, "any")]


def _fitting(wheels: list[File], host: Host) -> list[File]:
    """Those whose tags the host takes, best first."""
    fitting = [file for file in wheels if host.rank(file.tag) is not None]
    return sorted(fitting, key=lambda file: (host.rank(file.tag), -_build_number(file)))


def _build_number(file: File) -> int:
    parts = file.filename.split("-")
    found = re.match(r"\d+", parts[2]) if len(parts) == 6 else None
    return int(found[0]) if found else -1


def _needs_another_python(file: File, host: Host) -> Reason:
    needed, python = file.requires_python, host.markers["python_full_version"]
    minors = [minor for minor in dates.pythons() if allows_python(needed, f"3.{minor}.99")]
    text = f"needs Python {needed}, but the target has {python}"
    return Reason(Kind.FILE, text, host=_with_nearest_python(host, minors))


def _needs_newer_glibc(wheels: list[File], host: Host) -> Reason | None:
    if not host.glibc:
        return None
    floors = [glibc_of(file.tag) for file in _fitting(wheels, _with_any_glibc(host))]
    glibc = min(filter(None, floors), default=None)
    if not glibc:
        return None
    text = f"needs glibc {dotted(glibc)}, but the target has {dotted(host.glibc)}"
    return Reason(Kind.FILE, text, host=replace(host, glibc=glibc))


def _no_wheel_for_python(wheels: list[File], host: Host) -> Reason:
    minors = sorted({int(m) for file in wheels for m in re.findall(r"cp3(\d+)-", file.tag)})
    has = ", ".join(f"3.{minor}" for minor in minors)
    return Reason(
        Kind.FILE,
        f"has no wheel for Python {host.python_label}",
        (f"it has wheels for Python {has}",) if minors else (),
        host=_with_nearest_python(host, minors),
    )


def _with_nearest_python(host: Host, minors: list[int]) -> Host | None:
    nearest = min(minors, key=lambda minor: abs(minor - host.python[1]), default=None)
    return replace(host, python=(3, nearest), free_threaded=False) if nearest else None


@cache
def _with_any_glibc(host: Host) -> Host:
    """The same object each time, since a host takes a while to list its tags."""
    return replace(host, glibc=_ANY_GLIBC)
