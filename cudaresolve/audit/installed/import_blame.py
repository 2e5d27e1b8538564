"""From the exceptions of a failed import to the two packages that disagree."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from cudaresolve.audit.installed.distributions import Distribution
from cudaresolve.compat.report import Finding, Status
from cudaresolve.exports.providers import provider_of

_NAMED_MODULE = re.compile(r"(?:module|from) '([\w.]+)'|(numpy)|'([a-z_]+)' object has no")
_NATIVE_CLASHES = {
    "_ARRAY_API": "numpy",
    "operator torchvision": "torch",
    "undefined symbol: _ZN": "torch",
}


class Raised(NamedTuple):
    """One exception of a failed import."""

    text: str
    module: str | None
    """The module that an ImportError names."""
    files: Sequence[str]
    """Those of its traceback, outermost first."""
    lines: Sequence[str] = ()
    """For each of them, the first word of the line that was being run."""


class ImportFailure(NamedTuple):
    """One of the user's requirements that does not import."""

    project: str
    error: str
    importer: str | None = None
    """The project whose code asked for what is not there."""
    provider: str | None = None
    """The project that it asked, which may not be installed."""
    is_in_a_package: bool = True
    """Whether a package failed as it was imported, and not the user's own code as it used one."""

    def as_finding(self, installed: Mapping[str, Distribution]) -> Finding:
        """The failure in words."""

        def named(project: str) -> str:
            return str(installed.get(project, project))

        details = [self.error]
        if self.importer and self.provider in installed:
            details.append(f"{named(self.importer)} and {named(self.provider or '')} disagree")
        elif self.importer and self.provider:
            details.append(f"{named(self.importer)} needs {self.provider}, and does not say so")
        elif self.importer and self.importer != self.project:
            details.append(f"the error comes from {named(self.importer)}")
        text = f"{named(self.project)} does not import"
        return Finding(Status.FAILS, "import", text, tuple(details), self.project)


def blame(
    project: str, chain: Sequence[Raised], installed: Mapping[str, Distribution]
) -> ImportFailure:
    """Name the two packages behind a chain of exceptions, of which the innermost comes first."""
    raised = _telling(chain)
    owners = (_owner_of_file(path, installed) for path in raised.files)
    callers = [owner for owner in owners if owner]
    provider = _provider(raised, callers, installed)
    importer = next((owner for owner in reversed(callers) if owner != provider), project)
    is_in_a_package = _is_at_an_import(chain[-1], installed)
    provider = provider if provider != importer else None
    return ImportFailure(project, raised.text, importer, provider, is_in_a_package)


def _is_at_an_import(raised: Raised, installed: Mapping[str, Distribution]) -> bool:
    """Whether the last line to run before any package's code is an import."""
    last = ""
    for path, word in zip(raised.files, raised.lines, strict=False):
        if _owner_of_file(path, installed):
            break
        if "importlib" not in path:
            last = word
    return last in ("import", "from")


def _telling(chain: Sequence[Raised]) -> Raised:
    """Libraries wrap a lazy import's error in their own, and try one name after another has failed.

    So the telling exception is the outermost one that names a module, or else the innermost.
    """
    for raised in reversed(chain):
        if raised.module or "AttributeError" in raised.text:
            return raised
    return chain[0]


def _provider(
    raised: Raised, callers: Sequence[str], installed: Mapping[str, Distribution]
) -> str | None:
    """The project that was asked for something in vain."""
    modules = [raised.module]
    modules += (name for found in _NAMED_MODULE.findall(raised.text) for name in found)
    modules += (name for sign, name in _NATIVE_CLASHES.items() if sign in raised.text)
    found = (_owner_of_module(module, installed) for module in modules if module)
    owners = [owner for owner in found if owner]
    if raised.text.startswith("ModuleNotFoundError") and raised.module and not owners:
        return raised.module.partition(".")[0]
    has_several_callers = len(set(callers)) > 1
    for owner in owners:
        # A package that fails alone, on one of its own modules, disagrees with no other.
        if has_several_callers or list(callers[-1:]) != [owner]:
            return owner
    # With no module named, the package that raised the error is the one that was asked.
    return callers[-1] if has_several_callers else None


def _owner_of_file(path: str, installed: Mapping[str, Distribution]) -> str | None:
    for root in {distribution.root for distribution in installed.values()}:
        if Path(path).is_relative_to(root):
            return _owner_of_path(Path(path).relative_to(root).as_posix(), installed)
    return None


def _owner_of_module(module: str, installed: Mapping[str, Distribution]) -> str | None:
    """A project that has dropped a module still answers for it."""
    known = provider_of(module, among=installed)
    if known in installed:
        return known
    return _owner_of_path(module.replace(".", "/"), installed) or known


def _owner_of_path(path: str, installed: Mapping[str, Distribution]) -> str | None:
    """Several projects may share a namespace, such as ``google``, so the whole path decides."""
    top = path.partition("/")[0]
    sharing = [one for one in installed.values() if top in one.tops or f"{top}.py" in one.tops]
    if len(sharing) < 2:
        return sharing[0].name if sharing else None
    parts = re.split(r"[/.]", path)

    def parts_in_common(distribution: Distribution) -> int:
        own = [re.split(r"[/.]", other) for other in distribution.paths]
        counts = range(len(parts), 0, -1)
        return next((n for n in counts if any(other[:n] == parts[:n] for other in own)), 0)

    return max(sharing, key=parts_in_common).name
