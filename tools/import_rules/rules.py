"""The rules for one release: what its imports need that its metadata does not say."""

from __future__ import annotations

import re
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from packaging.requirements import InvalidRequirement

from cudaresolve import CudaResolveError, data, make_target
from cudaresolve.compat.rules import has_gpu_builds, rules_for
from cudaresolve.dependencies import applicable, parse_requirement, reach
from cudaresolve.exports.archives import file_to_read
from cudaresolve.exports.lookup import Answer
from cudaresolve.exports.providers import is_standard, providers_of, rows
from cudaresolve.exports.uses import Guard
from cudaresolve.names import normalize
from tools.import_rules.importers import main_module, outside_uses
from tools.import_rules.neighbours import Neighbours, ranges

HOST = make_target("none", python_version="3.11", platform="linux-x86_64").host
FLOOR_YEARS = 3
"""A floor is worth a rule only against releases that are at most this much older."""


class Rule(NamedTuple):
    kind: str
    """`limits`, `requires` or `prefers`, as in neighbours.toml."""
    requirement: str
    name: str
    """What is imported, or for `prefers` the extra that states the bound."""


class Stated:
    """What a release's metadata says of each project."""

    def __init__(self, lines):
        self.required, self.in_extras = {}, {}
        for line in lines:
            with suppress(InvalidRequirement):
                requirement = parse_requirement(line)
                name = normalize(requirement.name)
                extra = re.search(r'extra == "([^"]+)"', str(requirement.marker))
                if extra:
                    self.in_extras.setdefault(name, []).append((extra[1], requirement.specifier))
                else:
                    self.required.setdefault(name, []).append(requirement.specifier)

    def admits(self, release):
        ranges = self.required.get(release.name)
        return not ranges or any(one.contains(release.version) for one in ranges)

    def provider(self, use):
        """The project that a use is about, where there is no doubt of that."""
        projects = providers_of(use.path)
        named = [name for name in projects if name in self.required or name in self.in_extras]
        choices = named or projects
        return choices[0] if len(choices) == 1 else None


class RuleMaker:
    """Compares each release's imports with its neighbours' histories."""

    def __init__(self, workspace):
        self.neighbours = Neighbours(workspace)
        self._workspace = workspace
        self._metadata = cache(self._read_metadata)
        self._newest_in = cache(self._newest)

    def _read_metadata(self, release):
        """None for a source that tells its requirements only to its build."""
        file, catalog = file_to_read(release), self._workspace.catalog
        with suppress(CudaResolveError):
            if file and file.is_wheel:
                return catalog.metadata(release.name, file, HOST.python)
            return file and catalog.source_info(release.name, file).metadata
        return None

    def rules(self, release):
        """Every rule for a release. One that cannot be read has none."""
        try:
            return frozenset(self._rules(release))
        except CudaResolveError as error:
            if getattr(error, "status", None) in (403, 429):
                raise
            return frozenset()

    def _rules(self, release):
        lookup, project = self._workspace.exports.lookup(release), release.name
        main = lookup and main_module(project, lookup)
        if not main:
            return
        metadata = self._metadata(release)
        stated = Stated(metadata.requires if metadata else ())
        later = data.table("modules")["first_use"].get(project, [])
        at_import = outside_uses(project, lookup, [main], self._workspace)
        at_first_use = outside_uses(project, lookup, later, self._workspace)
        by_neighbour = {}
        for use in at_import | at_first_use:
            neighbour = stated.provider(use)
            if neighbour and neighbour != project and not is_standard(use.path, HOST.python):
                by_neighbour.setdefault(neighbour, []).append(use)
        for neighbour, uses in by_neighbour.items():
            yield from self._limits(release, neighbour, uses, stated)
            yield from self._preferences(neighbour, uses, stated)
        certain = [use for use in at_import if use.runs_on_import]
        yield from self._additions(release, certain, stated, is_known=bool(metadata))

    def _limits(self, release, neighbour, uses, stated):
        """The tightest cap and floor, and each hole."""
        releases, found = self.neighbours.releases(neighbour), {}
        renamed = rules_for(neighbour, releases[-1].version, "").quirks.renamed if releases else {}
        recent = str(int((release.day or "2020")[:4]) - FLOOR_YEARS) + (release.day or "")[4:]
        for use in sorted(uses, key=lambda use: (use.path, use.guard.value)):
            if use.guard not in (Guard.NONE, Guard.INSTALLED) or use.module in renamed:
                continue
            for name, answers in self.neighbours.first_change(neighbour, use):
                having = [r for r, a in zip(releases, answers, strict=True) if a is Answer.HAS]
                if not any(map(stated.admits, having)):
                    break  # No release could ever have imported, so this is a misreading.
                for kind, text, run in ranges(releases, answers):
                    admitted = [one for one in run if stated.admits(one)]
                    # A test of whether a package is there may also test that it is new enough.
                    if kind != "cap" and use.guard is Guard.INSTALLED:
                        continue
                    if admitted and (kind == "cap" or (admitted[-1].day or "") >= recent):
                        key = text if kind == "hole" else kind
                        if len(run) > found.get(key, (0,))[0]:
                            found[key] = len(run), Rule("limits", neighbour + text, name)
        return [rule for _, rule in found.values()]

    def _preferences(self, neighbour, uses, stated):
        """The cap in an extra, where the neighbour is imported whether that is asked for or not.

        Only an extra that is named after it counts: another's cap may be for a third project.
        """
        is_unasked = any(use.guard in (Guard.NONE, Guard.INSTALLED, Guard.TRY) for use in uses)
        if not is_unasked or neighbour in stated.required:
            return
        for extra, specifier in sorted(stated.in_extras.get(neighbour, ()), key=str):
            caps = ",".join(sorted(str(bound) for bound in specifier if bound.operator[0] == "<"))
            if caps and neighbour in normalize(extra):
                yield Rule("prefers", neighbour + caps, extra)
                return

    def _additions(self, release, uses, stated, is_known):
        """Projects that it imports, and that none of its requirements would bring."""
        for top in sorted({use.path.partition(".")[0] for use in uses}):
            if top == "distutils" and release.name != "setuptools":
                yield Rule("requires", "setuptools; python_version >= '3.12'", top)
                continue
            projects = [] if is_standard(top, HOST.python) else providers_of(top)
            if len(projects) != 1 or projects[0] in (release.name, *stated.required):
                continue
            project = projects[0]
            # Which build of a framework to install is for the user to say.
            if rules_for(project, None, "").must_hold or has_gpu_builds(project):
                continue
            if project == "setuptools" or (is_known and project not in self._brought(release)):
                yield Rule("requires", project, top)

    def _brought(self, release):
        """The projects that a release brings, were each requirement to take its newest release."""
        return {one.name for one in reach([release], self._required)}

    def _required(self, release):
        metadata = self._metadata(release)
        with suppress(ValueError):
            for requirement in applicable(metadata, HOST.markers) if metadata else ():
                newest = self._newest_in(normalize(requirement.name), requirement.specifier)
                if newest:
                    yield newest

    def _newest(self, project, specifier):
        # A project that no real lock holds is not looked up.
        releases = self.neighbours.releases(project) if project in rows() else []
        return next((one for one in reversed(releases) if specifier.contains(one.version)), None)
