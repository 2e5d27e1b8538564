"""Errors about a missing module or name, explained by which releases have it."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.version import Version

from cudaresolve.audit.logs.failures import Failure
from cudaresolve.errors import UnfinishedError
from cudaresolve.exports.lookup import Answer
from cudaresolve.exports.messages import Missing, bound_in, missing_in
from cudaresolve.exports.providers import provider_of
from cudaresolve.exports.releases import Gap, history
from cudaresolve.index.files import Release
from cudaresolve.workspace import Workspace

VERSION_KIND = "neighbour-version"
_MAX_ERRORS = 4
_MAX_QUOTE = 240
_ERROR_LINE = re.compile(r"(?m)^[^\n]{0,300}?\b\w{0,40}(?:Error|Exception)\b[^\n]{0,600}")
_FRAME = re.compile(r"-packages[/\\]([\w/\\]{1,200})\.py")
_LOOK_BACK = 3000


class _Finding(NamedTuple):
    kind: str
    title: str
    cause: str
    requirement: str


class NameErrors:
    """Reads a log's errors. `packages` are the versions that the log itself gives."""

    def __init__(self, packages: Mapping[str, Version], flags: str, workspace: Workspace):
        self._packages = packages
        self._flags = flags
        self._workspace = workspace

    def failures(self, text: str, explained: set[int]) -> Iterator[Failure]:
        """One for each distinct error, but for those on lines that are `explained` already."""
        seen: set[object] = set()
        for found in _ERROR_LINE.finditer(text):
            # Some errors start with a line break, and others give their advice on the next line.
            message = " ".join(text[found.start() : found.end() + 300].split("\n")[:3])
            is_continued = found[0].rstrip().endswith(":")
            subject = missing_in(message if is_continued else found[0]) or bound_in(message)
            if subject is None or subject in seen:
                continue
            if len(seen) == _MAX_ERRORS:
                return
            seen.add(subject)
            line = text.count("\n", 0, found.end())
            if line in explained:
                continue
            if isinstance(subject, Requirement):
                finding: _Finding | None = _of_bound(subject)
            else:
                before = text[max(found.start() - _LOOK_BACK, 0) : found.start()]
                finding = self._of_missing(subject, before)
            if finding:
                command = f"cudaresolve install {shlex.quote(finding.requirement)}{self._flags}"
                steps = (f"`{command}`, or put that in your requirements",)
                quote = found[0].strip()[:_MAX_QUOTE]
                yield Failure(finding.kind, finding.title, finding.cause, steps, line, quote)

    def _of_missing(self, missing: Missing, traceback: str) -> _Finding | None:
        project = provider_of(str(missing), among=self._packages)
        if not project:
            return None
        try:
            releases = self._workspace.repository.releases(project)
        except UnfinishedError:
            releases = []
        gap = self._gap(project, releases, missing)
        is_whole_project = not missing.name and not provider_of(missing.module.rpartition(".")[0])
        if gap and gap.is_closed and (gap.before or not is_whole_project):
            return self._of_gap(project, missing, gap, _importer(traceback, project))
        if is_whole_project:
            cause = f"The project {project} provides it, and is not installed in that environment."
            return _Finding("missing-module", f"{missing} is not installed", cause, project)
        return None

    def _gap(self, project: str, releases: list[Release], missing: Missing) -> Gap | None:
        """The gap around the log's own version, or else the latest that the project has had."""
        exports, known = self._workspace.exports, history(releases)
        if not known or missing.module == "distutils":  # setuptools has no file of that name.
            return None
        installed = self._packages.get(project)
        if installed:
            own = [one for one in known if one.version.public == installed.public]
            if own and exports.look(own[0], *missing) is Answer.HAS:
                return None  # Its files are damaged, or something else of that name hides them.
            return exports.gap(releases, installed, *missing)
        return exports.latest_gap(releases, *missing)

    def _of_gap(self, project: str, missing: Missing, gap: Gap, importer: str | None) -> _Finding:
        if gap.before:
            edge = gap.lacking[0] if gap.lacking else gap.before
            title = f"{missing} went in {project} {edge.version}"
            cause = f"{project} {gap.before.version} is the last release before that which has it."
            if gap.after:
                cause += f" It is back from {gap.after.version}."
        else:
            assert gap.after
            edge = gap.lacking[-1] if gap.lacking else gap.after
            title = f"{missing} came in {project} {gap.after.version}"
            cause = f"The {project} that was installed is older than that."
        if self._workspace.exports.look(edge, *missing) is not Answer.LACKS:
            cause += f" The source of {edge.version} does not show it, but cannot rule it out."
        if importer:
            cause += f" {importer} imports it, so another release of {importer} may help too."
        return _Finding(VERSION_KIND, title, cause, f"{project}{gap.specifier}")


def _of_bound(requirement: Requirement) -> _Finding:
    title = f"A package needs {requirement}"
    return _Finding(VERSION_KIND, title, "The error states that bound itself.", str(requirement))


def _importer(traceback: str, provider: str) -> str | None:
    """The project of the last frame before an error that is not the provider's own."""
    for path in reversed(_FRAME.findall(traceback.rpartition("Traceback")[2])):
        project = provider_of(re.sub(r"[/\\]", ".", path))
        if project != provider:
            return project
    return None
