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
    only_if_pinned: str | None
    """What is wrong with the files, where it is something that the user's own pin overrules."""
    wheels_for_others: bool
    """Whether it has wheels for this platform, but only for other Pythons or newer systems."""
    has_variants: bool = False
    """Whether it has wheels with a variant label, which only an installer can choose among."""

    def no_wheel(self, host: Host) -> Reason:
        """Why no wheel fits, with the change to the host that would make one."""
        wheels = [file for file in self.published if file.is_wheel]
        here = [file for file in wheels if platform_of(file.tag) in (host.platform, "any")]
        python = host.markers["python_full_version"]
        supported = [f for f in self.published if allows_python(f.requires_python, python)]
        if self.published and not supported:
            needed = self.published[0].requires_python
            text = f"needs Python {needed}, but the target has {python}"
            minors = [minor for minor in dates.pythons() if allows_python(needed, f"3.{minor}.99")]
            return Reason(Kind.FILE, text, host=_with_nearest_python(host, minors))
        if not wheels and self.has_variants:
            return Reason(Kind.FILE, "has only variant wheels (PEP 817), which are not supported")
        if not wheels:
            return Reason(Kind.FILE, "is published only as source")
        if not here:
            return Reason(Kind.FILE, f"has no wheel for {host.platform}")
        if any(host.rank(file.tag) is not None for file in here):
            return Reason(Kind.FILE, "has a wheel, but --no-binary rules it out")
        if host.glibc:
            newer = _with_any_glibc(host)
            floors = [glibc_of(file.tag) for file in here if newer.rank(file.tag) is not None]
            if glibc := min(filter(None, floors), default=None):
                text = f"needs glibc {dotted(glibc)}, but the target has {dotted(host.glibc)}"
                return Reason(Kind.FILE, text, host=replace(host, glibc=glibc))
        minors = sorted({int(m) for file in here for m in re.findall(r"cp3(\d+)-", file.tag)})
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


def _build_number(file: File) -> int:
    parts = file.filename.split("-")
    found = re.match(r"\d+", parts[2]) if len(parts) == 6 else None
    return int(found[0]) if found else -1


def select(release: Release, policy: Policy, host: Host) -> Selection:
    """Choose among a release's files as pip would on the host."""
    python, name = host.markers["python_full_version"], release.name
    cutoff = policy.cutoff(name)
    published = [f for f in release.files if not (cutoff and f.uploaded and f.uploaded >= cutoff)]
    has_variants = any(file.is_variant for file in published)
    published = [file for file in published if not file.is_variant] if has_variants else published
    no_binary = chosen(name, policy.no_binary, policy.only_binary)
    only_binary = chosen(name, policy.only_binary, policy.no_binary)
    wheels = [] if no_binary else [file for file in published if file.is_wheel]
    fitting = [file for file in wheels if host.rank(file.tag) is not None]
    fitting.sort(key=lambda file: (host.rank(file.tag), -_build_number(file)))
    sources = [] if only_binary else [file for file in published if not file.is_wheel]
    sources.sort(key=lambda file: not file.filename.endswith(".tar.gz"))
    for_others = any(platform_of(file.tag) in (host.platform, "any") for file in wheels)
    for yanked in (False, True):
        for files in (fitting, sources):
            usable = [
                f for f in files if f.yanked == yanked and allows_python(f.requires_python, python)
            ]
            if usable:
                is_source = files is sources
                flaw = "is yanked" if yanked else None
                taken = usable[:1] if is_source else usable
                return Selection(taken, published, flaw, is_source and for_others, has_variants)
    if capped := [f for f in fitting if allows_python(f.requires_python, python, caps=False)]:
        flaw = f"needs Python {capped[0].requires_python}, but the target has {python}"
        return Selection(capped, published, flaw, False)
    return Selection([], published, None, for_others, has_variants)
