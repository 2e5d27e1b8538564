"""The checks on a toolkit that need no program to be run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from packaging.utils import canonicalize_name

from cudaresolve import data
from cudaresolve.build.toolchain.nvcc import Compiler, Toolkit, ToolkitPart
from cudaresolve.build.toolchain.plan import limits
from cudaresolve.compat.report import Finding, Status
from cudaresolve.compat.rules import rules_for
from cudaresolve.target import cuda
from cudaresolve.target.model import Target
from cudaresolve.versions import MajorMinor, dotted, major_minor


def _names(parts: Sequence[ToolkitPart]) -> str:
    *rest, last = (part.name for part in parts)
    return f"{', '.join(rest)} and {last}" if rest else last


def one_release(parts: Sequence[ToolkitPart]) -> Finding:
    """The odd parts are those that differ from the most; the first part settles a tie."""
    if missing := [part for part in parts if not part.path]:
        return Finding(Status.FAILS, "parts", f"the toolkit lacks {_names(missing)}")
    ((usual, _),) = Counter(part.release for part in parts if part.release).most_common(1)
    odd = {part: part.release for part in parts if part.release and part.release != usual}
    if odd:
        each = ", ".join(f"{part.name} is from CUDA {dotted(own)}" for part, own in odd.items())
        text = f"the toolkit is mixed: {each}, and the rest from {dotted(usual)}"
        details = tuple(f"{part.name} is {part.path}" for part in odd)
        return Finding(Status.FAILS, "parts", text, details)
    if unread := [part for part in parts if not part.release]:
        details = tuple(f"{part.name} is {part.path}" for part in unread)
        text = f"the release of {_names(unread)} could not be read"
        return Finding(Status.UNCHECKED, "parts", text, details)
    return Finding(Status.RUNS, "parts", f"{_names(parts)} are all from CUDA {dotted(usual)}")


def _newest_compiler(release: MajorMinor, family: str, *, torch: bool = False) -> int | None:
    if release > cuda.releases()[-1].cuda:
        return None
    rows = data.table("toolchain")["compilers"]["rows"]
    older: list[dict[str, Any]] = [r for r in rows if major_minor(r["cuda"]) <= release]
    row = older[-1] if older else {}
    newest: int | None = (row | row.get("torch", {}) if torch else row).get(family)
    return newest


def host_compiler(toolkit: Toolkit, release: MajorMinor) -> Finding:
    """Where no limit is on record, the toolkit's headers enforce theirs on the probe."""
    compiler, name = toolkit.compiler, f"CUDA {dotted(release)}"
    if not compiler or not (newest := _newest_compiler(release, compiler.family)):
        return Finding(
            Status.RUNS, "compiler", f"{compiler or 'unknown'}, left to the probe to judge"
        )
    allowed = f"{compiler.family} {newest} or older"
    if compiler.version[0] <= newest:
        return Finding(Status.RUNS, "compiler", f"{compiler}; {name} takes {allowed}")
    text = f"{compiler} is too new for {name}, which takes {allowed}"
    if toolkit.allows_any_compiler:
        return Finding(Status.WARNING, "compiler", text, ("-allow-unsupported-compiler is set",))
    cxx = "clang++" if compiler.family == "clang" else "g++"
    hint = (
        f"install {compiler.family} {newest}, then set CC={compiler.family}-{newest} and"
        f" CXX={cxx}-{newest}"
    )
    return Finding(Status.FAILS, "compiler", text, hint=hint)


def torch_compiler(compiler: Compiler | None, release: MajorMinor) -> Iterator[Finding]:
    """torch's builder tests CXX, which nvcc may not use. Its limits vary with torch's version."""
    newest = compiler and _newest_compiler(release, compiler.family, torch=True)
    if compiler and newest and compiler.version[0] > newest:
        text = f"torch's builder may refuse the C++ compiler, {compiler}"
        hint = f"set CXX to {compiler.family} {newest} or older"
        yield Finding(Status.WARNING, "compiler", text, hint=hint)


def suits(release: MajorMinor, target: Target, torch_cuda: MajorMinor | None) -> Iterator[Finding]:
    """A release newer than any on record is judged as the newest, and then by the probe."""
    name = f"CUDA {dotted(release)}"
    known = min(release, cuda.releases()[-1].cuda)
    for limit in limits(target, torch_cuda):
        fits = limit.first <= known <= limit.last
        if limit.topic == "torch" and torch_cuda:
            yield _matches_torch(release, torch_cuda)
        elif fits:
            yield Finding(Status.RUNS, limit.topic, limit.text)
        else:
            yield Finding(Status.FAILS, limit.topic, f"nvcc is from {name}, but {limit.text}")


def _matches_torch(release: MajorMinor, torch_cuda: MajorMinor) -> Finding:
    built = f"torch is built for CUDA {dotted(torch_cuda)}"
    if release == torch_cuda:
        return Finding(Status.RUNS, "torch", f"{built} too")
    text = f"nvcc is from CUDA {dotted(release)}, but {built}"
    if release[0] == torch_cuda[0]:
        return Finding(Status.WARNING, "torch", text, ("torch's builder allows this, and warns",))
    return Finding(Status.FAILS, "torch", text, ("torch's builder refuses another major version",))


def worth_building(project: str, target: Target) -> Iterator[Finding]:
    """A project that checks the GPU at run time builds happily for one that it will refuse."""
    oldest = rules_for(canonicalize_name(project), None, target.host.platform).min_arch
    for gpu in target.gpus:
        if gpu.arch < oldest:
            text = f"{project} needs sm_{oldest} or newer, so no build of it runs on {gpu}"
            yield Finding(Status.FAILS, "package", text)
