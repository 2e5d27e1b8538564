"""The search against trying every combination, on seeded random graphs with cycles and extras."""

import random
from itertools import product

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from cudaresolve import Settings, make_target
from cudaresolve.api import lines
from cudaresolve.index.files import File, Release
from cudaresolve.index.metadata import Metadata
from cudaresolve.resolve.explain import explain
from cudaresolve.resolve.request import Request
from cudaresolve.resolve.search import ImpossibleError
from cudaresolve.resolve.solver import Solver
from cudaresolve.resolve.verify import verify
from cudaresolve.workspace import Workspace

NAMES, VERSIONS = "abcde", (1, 2, 3)


class Graph:
    """A source, and the metadata of its files."""

    url = "memory:"

    def __init__(self, chance):
        self.chance = chance
        self.requires = {
            (name, version): {
                extra: [self.requirement() for _ in range(chance.choice(counts))]
                for extra, counts in (("", [0, 1, 1, 2, 3]), ("x", [0, 1]))
            }
            for name, version in product(NAMES, VERSIONS)
        }

    def requirement(self):
        choose = self.chance.choice
        bound = choose(["", "==", ">=", "<=", "!="])
        version = choose(VERSIONS) if bound else ""
        return Requirement(f"{choose(NAMES)}{choose(['', '', '', '[x]'])}{bound}{version}")

    def releases(self, project):
        files = {v: File(f"{project}-{v}-py3-none-any.whl", "", "0" * 64, size=1) for v in VERSIONS}
        return [Release(project, Version(str(v)), self, lambda f=f: [f]) for v, f in files.items()]

    def metadata(self, file, python=()):
        name, version = file.filename.split("-")[:2]
        groups = self.requires[name, int(version)]
        texts = [*map(str, groups[""]), *(f'{r}; extra == "x"' for r in groups["x"])]
        return Metadata(name, version, None, tuple(texts), ("x",))

    def holds(self, roots, versions):
        todo, seen = list(roots), set()
        while todo:
            needed = todo.pop()
            if str(versions[needed.name]) not in needed.specifier:
                return False
            for extra in {"", *needed.extras}:
                if (needed.name, extra) not in seen:
                    seen.add((needed.name, extra))
                    todo += self.requires[needed.name, versions[needed.name]][extra]
        return True


@pytest.mark.parametrize("batch", range(10))
def test_the_search_finds_the_best_solution_whenever_one_exists(batch):
    target = make_target("A100", "580", python_version="3.11", platform="linux-x86_64")
    combinations = [dict(zip(NAMES, c, strict=True)) for c in product(VERSIONS, repeat=len(NAMES))]
    outcomes = set()
    for seed in range(batch * 60, batch * 60 + 60):
        graph = Graph(random.Random(seed))
        roots = [graph.requirement() for _ in range(graph.chance.randint(1, 3))]
        valid = [versions for versions in combinations if graph.holds(roots, versions)]
        best = max(([versions[root.name] for root in roots] for versions in valid), default=None)
        with Workspace(Settings(offline=True, vendor_indexes=False)) as workspace:
            workspace.repository.sources[:] = [graph]
            workspace.repository.metadata = graph.metadata
            workspace.repository.holds_libraries = lambda file: False
            solver = Solver(Request(tuple(lines(map(str, roots)))), target, workspace)
            try:
                solution = solver.solve()
            except ImpossibleError as error:
                assert explain(error.cause, solver.provider).headline
                found = None
            else:
                verify(solution, solver.provider)
                found = [version.major for version in solution.versions()]
        assert found == best, f"seed {seed}"
        outcomes.add(found is None)
    assert outcomes == {True, False}
