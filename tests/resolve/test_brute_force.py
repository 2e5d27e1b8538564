"""The search against trying every combination, on seeded random graphs.

The graphs have cycles, extras, sdists, pre-releases, and kernels for the wrong GPU.
"""

import random
from functools import cache
from itertools import product

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from cudaresolve import Settings, make_target
from cudaresolve.binaries.facts import Binary, Contents
from cudaresolve.build.source_info import SourceInfo
from cudaresolve.catalog.catalog import PLAIN, Evidence, Facts
from cudaresolve.catalog.records import parse_modules
from cudaresolve.index.files import File, Release
from cudaresolve.metadata import Metadata
from cudaresolve.resolve.explain import explain
from cudaresolve.resolve.preparing import prepared
from cudaresolve.resolve.request import Line, Policy, Request
from cudaresolve.resolve.search import ImpossibleError
from cudaresolve.resolve.solver import solve
from cudaresolve.resolve.verify import verify
from cudaresolve.workspace import Workspace

NAMES = "abcde"
TARGET = make_target("A100", "580", python_version="3.11", platform="linux-x86_64")


class Graph:
    """A source, and a catalog of what its files require and hold."""

    url = "memory:"

    def __init__(self, chance, last):
        self.chance = chance
        self.days = {}
        self.versions = ["1", "2", last]
        releases = list(product(NAMES, self.versions))
        self.requires = {
            release: {
                extra: [self.requirement() for _ in range(chance.choice(counts))]
                for extra, counts in (("", [0, 1, 1, 2, 3]), ("x", [0, 1]))
            }
            for release in releases
        }
        # Every release of "a" has kernels, and some of "b" and "c" are only source.
        self.kernels = {("a", v): chance.choice(["80", "80", "90"]) for v in self.versions}
        self.sdists = {r for r in releases if r[0] in "bc" and chance.random() < 0.4}

    def requirement(self):
        choose = self.chance.choice
        bound = choose(["", "==", ">=", "<=", "!="])
        version = choose(self.versions) if bound else ""
        return Requirement(f"{choose(NAMES)}{choose(['', '', '', '[x]'])}{bound}{version}")

    def releases(self, project):
        def release(version):
            ending = ".tar.gz" if (project, version) in self.sdists else "-py3-none-any.whl"
            name = f"{project}-{version}{ending}"
            file = File(name, f"memory:{name}", "0" * 64, size=1, uploaded=self.days.get(version))
            return Release(project, Version(version), self, lambda: [file])

        return list(map(release, self.versions))

    def metadata(self, project, file, *args):
        version = file.filename.removesuffix(".tar.gz").split("-")[1]
        groups = self.requires[project, version]
        texts = [*map(str, groups[""]), *(f'{r}; extra == "x"' for r in groups["x"])]
        return Metadata(project, version, None, tuple(texts), ("x",))

    def lookup(self, release, file, strict=False):
        if not (arch := self.kernels.get((release.name, str(release.version)))):
            return PLAIN
        library = Binary("a/k.so", (parse_modules(f"1: {arch}"),), toolkit=(12, 8))
        return Facts(Contents((library,)), Evidence.MEASURED)

    def serve(self, workspace):
        workspace.repository.releases = cache(lambda project: self.releases(project)[::-1])
        catalog = workspace.catalog
        catalog.metadata, catalog.lookup = self.metadata, self.lookup
        catalog.source_info = lambda project, file: SourceInfo(None, False, file.sha256)
        catalog.examine = lambda *args: None

    def used(self, roots, versions):
        """The releases that a choice of versions installs, or None where it is no solution."""
        todo, seen = list(roots), set()
        while todo:
            needed = todo.pop()
            release = needed.name, versions[needed.name]
            if not needed.specifier.contains(release[1], prereleases=True):
                return None
            if self.kernels.get(release) == "90":
                return None
            for extra in {"", *needed.extras}:
                if (release, extra) not in seen:
                    seen.add((release, extra))
                    todo += self.requires[release][extra]
        return {release for release, _ in seen}

    def solutions(self, roots):
        every = product(self.versions, repeat=len(NAMES))
        choices = (dict(zip(NAMES, versions, strict=True)) for versions in every)
        return [(choice, used) for choice in choices if (used := self.used(roots, choice))]


def search(graph, roots, policy):
    """The versions of the user's lines, with every release that is locked."""
    with Workspace(Settings(offline=True, vendor_indexes=False)) as workspace:
        graph.serve(workspace)
        try:
            request, _ = prepared(
                Request(tuple(map(Line, roots)), policy=policy), TARGET, workspace
            )
            solution = solve(request, TARGET, workspace)
        except ImpossibleError as error:
            assert explain(error.cause, error.provider).headline
            return None, {}
        verify(solution)
        return solution.versions(), {name: str(b.version) for name, b in solution.builds.items()}


def cases(batch, last):
    for seed in range(batch * 60, batch * 60 + 60):
        graph = Graph(random.Random(seed), last)
        yield seed, graph, [graph.requirement() for _ in range(graph.chance.randint(1, 3))]


@pytest.mark.parametrize("newest", [True, False])
@pytest.mark.parametrize("last", ["3", "3rc1"])
@pytest.mark.parametrize("batch", range(6))
def test_the_search_finds_the_best_solution_whenever_one_exists(batch, last, newest):
    outcomes = set()
    for seed, graph, roots in cases(batch, last):
        ranks = ([Version(c[root.name]) for root in roots] for c, _ in graph.solutions(roots))
        found, _ = search(graph, roots, Policy(pre=frozenset([":all:"]), newest=newest))
        assert found == max(ranks, default=None), f"seed {seed}"
        outcomes.add(found is None)
    assert outcomes == {True, False}


@pytest.mark.parametrize("as_of", [None, "2021-06-01"])
@pytest.mark.parametrize("batch", range(6))
def test_whatever_the_date_a_lock_is_valid_and_is_found_where_one_exists(batch, as_of):
    for seed, graph, roots in cases(batch, "3"):
        graph.days = {"1": "2020-01-01", "2": "2021-03-01", "3": "2024-01-01"}
        found, pins = search(graph, roots, Policy(as_of=as_of))
        assert bool(found) == bool(graph.solutions(roots)), f"seed {seed}"
        if found:
            assert graph.used(roots, dict.fromkeys(NAMES, "1") | pins), f"seed {seed}"


@pytest.mark.parametrize("batch", range(6))
def test_without_pre_a_solution_of_final_releases_is_never_missed(batch):
    for seed, graph, roots in cases(batch, "3rc1"):
        found, pins = search(graph, roots, Policy())
        if any(all("rc" not in version for _, version in u) for _, u in graph.solutions(roots)):
            assert found, f"seed {seed}"
        if found:
            assert graph.used(roots, dict.fromkeys(NAMES, "1") | pins), f"seed {seed}"
