"""Our search beside resolvelib's public interface and nab-resolver, on the same graphs.

pip install resolvelib nab-resolver && python -m benchmarks.searches

The right answer comes from trying every combination. The best one has the newest release of the
first line, then of the second, and so on. A read is one release's requirements, which on a real
index is a request.
"""

import random
from collections import Counter
from functools import cache

import resolvelib
from nab_resolver.errors import ResolutionError
from nab_resolver.ranges import Range
from nab_resolver.resolver import BaseProvider, Resolver
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from cudaresolve.resolve.request import Policy
from tests.resolve.test_brute_force import Graph, search

GRAPHS = 1000
ANY = SpecifierSet()


class Shared:
    """A graph as both libraries take it: a key is a project with an extra."""

    def __init__(self, graph, roots):
        self.graph, self.reads = graph, set()
        self.order = [root.name for root in roots]
        self.allowed = cache(self._allowed)

    def _allowed(self, name, specifier):
        runs = (v for v in self.graph.versions if self.graph.kernels.get((name, v)) != "90")
        return frozenset(int(v) for v in runs if v in specifier)

    def needs(self, requirements):
        for one in requirements:
            for extra in ("", *one.extras):
                yield (one.name, extra), self.allowed(one.name, one.specifier)

    def dependencies(self, key, version):
        name, extra = key
        self.reads.add((name, version))
        own = [((name, ""), frozenset([version]))] if extra else []
        return [*own, *self.needs(self.graph.requires[name, str(version)][extra])]

    def place(self, key):
        return self.order.index(key[0]) if key[0] in self.order else len(self.order)


class ForResolvelib(Shared, resolvelib.AbstractProvider):
    def identify(self, requirement_or_candidate):
        return requirement_or_candidate[0]

    def get_preference(self, identifier, **state):
        return self.place(identifier), identifier

    def find_matches(self, identifier, requirements, incompatibilities):
        versions = self.allowed(identifier[0], ANY)
        versions = versions.intersection(*(need[1] for need in requirements[identifier]))
        versions -= {candidate[1] for candidate in incompatibilities[identifier]}
        return [(identifier, version) for version in sorted(versions, reverse=True)]

    def is_satisfied_by(self, requirement, candidate):
        return candidate[1] in requirement[1]

    def get_dependencies(self, candidate):
        return self.dependencies(*candidate)

    def solve(self, roots):
        resolver = resolvelib.Resolver(self, resolvelib.BaseReporter())
        try:
            found = resolver.resolve(list(self.needs(roots)), max_rounds=20_000).mapping
        except resolvelib.ResolutionImpossible:
            return None
        return {key[0]: str(candidate[1]) for key, candidate in found.items()}


class ForNab(Shared, BaseProvider):
    def choose_version(self, package, version_range):
        versions = self.allowed(package[0], ANY)
        return max((version for version in versions if version in version_range), default=None)

    def has_satisfying_version(self, package, version_range):
        return self.choose_version(package, version_range) is not None

    def get_dependencies(self, package, version):
        return self.ranges(self.dependencies(package, version))

    def prioritize(self, package, *state):
        return self.place(package), package

    def widen_decision(self, package, version):
        return None

    def ranges(self, needs):
        merged = {}
        for key, versions in needs:
            merged[key] = merged.get(key, versions) & versions
        return {key: Range.from_versions(versions) for key, versions in merged.items()}

    def solve(self, roots):
        try:
            found = Resolver(self).resolve(self.ranges(self.needs(roots)))
        except ResolutionError:
            return None
        return {key[0]: str(version) for key, version in found.items()}


class Ours(Shared):
    def solve(self, roots):
        read = self.graph.metadata

        def counted(project, file, *args):
            metadata = read(project, file)
            self.reads.add((project, metadata.version))
            return metadata

        self.graph.metadata = counted
        return search(self.graph, roots, Policy(newest=True))[1] or None


def outcome(solver, graph, roots, best):
    try:
        pins = solver.solve(roots)
    except RecursionError, resolvelib.ResolutionTooDeep:
        return "crashed or gave up"
    if not pins:
        return "refused wrongly" if best else "right"
    if not graph.used(roots, dict.fromkeys("abcde", "1") | pins):
        return "invalid"
    return "right" if [Version(pins[root.name]) for root in roots] == best else "not the best"


def main():
    tallies = {kind: Counter() for kind in (ForResolvelib, ForNab, Ours)}
    for seed in range(GRAPHS):
        graph = Graph(random.Random(seed), "3")
        roots = [graph.requirement() for _ in range(graph.chance.randint(1, 3))]
        ranks = ([Version(c[root.name]) for root in roots] for c, _ in graph.solutions(roots))
        best = max(ranks, default=None)
        for kind, tally in tallies.items():
            solver = kind(graph, roots)
            tally[outcome(solver, graph, roots, best)] += 1
            tally["reads"] += len(solver.reads)
    for kind, tally in tallies.items():
        print(kind.__name__, dict(sorted(tally.items())))


if __name__ == "__main__":
    main()
