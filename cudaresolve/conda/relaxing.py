"""`--relax` for conda: the nearest versions that run, from channels that are still kept up."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from packaging.version import Version
from rattler import RepoDataRecord

from cudaresolve.conda.artifact import table
from cudaresolve.conda.environment import EnvironmentFile, Spec
from cudaresolve.conda.judging import needs_cuda_build, release_number
from cudaresolve.conda.solver import CondaSolver, NoSolutionError
from cudaresolve.resolve.ranking import distances
from cudaresolve.resolve.result import Change
from cudaresolve.resolve.trials import Problem, Repair, fewest_steps
from cudaresolve.versions import dotted

_TRIES = 12


def off_retired_channels(environment: EnvironmentFile) -> tuple[EnvironmentFile, list[Change]]:
    """The environment on the default channel, where it names one that is retired."""
    channels = table()["channels"]
    gone, selectors = _retired_names(environment)
    if not gone:
        return environment, []

    def is_gone(channel: str | None) -> bool:
        return (channel or "").partition("/")[0] in gone

    others = [channel for channel in environment.channels if not is_gone(channel)]
    kept = list(dict.fromkeys([channels["default"], *others]))
    changes, specs = [], []
    if environment.channels and kept != environment.channels:
        where = f"{environment.files[0]}, channels"
        changes.append(Change(where, ", ".join(environment.channels), ", ".join(kept)))
    for spec in environment.specs:
        if spec.name in selectors:
            changes.append(Change(spec.origin, spec.text, None))
        elif is_gone(spec.channel):
            changes.append(Change(spec.origin, spec.text, spec.text.rpartition("::")[2]))
            specs.append(spec._replace(channel=None))
        else:
            specs.append(spec)
    return replace(environment, specs=specs, channels=[*kept, "nodefaults"]), changes


def _retired_names(environment: EnvironmentFile) -> tuple[set[str], set[str]]:
    """The channels to drop, and the packages whose only use was to choose a build on them."""
    named = {*environment.channels, *(spec.channel for spec in environment.specs)}
    channels: set[str] = set()
    selectors: set[str] = set()
    for name, row in table()["channels"]["retired"].items():
        if name in named:
            channels.update([name, *row["with_it"]])
            selectors.update(row["selectors"])
    return channels, selectors


def one_each(changes: Iterable[Change]) -> list[Change]:
    """The last change to each of the user's lines."""
    return list({(change.origin, change.old): change for change in changes}.values())


class _Loosening(Problem[int, bool]):
    """Each step takes the version off one spec, which is known by its place in the list."""

    max_trials = 400

    def __init__(self, solver: CondaSolver):
        self._solver = solver

    def specs(self, loose: Sequence[int]) -> list[Spec]:
        specs = list(self._solver.specs)
        for place in loose:
            specs[place] = Spec.parse(specs[place].name, specs[place].origin)
        return specs

    def attempt(self, steps: Sequence[int]) -> bool:
        return _solves(self.specs(steps), self._solver)

    def is_solved(self, state: bool) -> bool:
        return state

    def next_steps(self, state: bool) -> list[int]:
        """conda's solver does not say in a usable form which specs a failure rests on."""
        return []


def nearest_specs(solver: CondaSolver) -> tuple[list[Spec], list[Change]]:
    """The solver's specs, with each that cannot stay moved to its nearest version that can.

    Raises `NoSolutionError` where even specs with no versions have no solution.
    """
    written, platform = solver.specs, solver.target.host.platform

    def priority(place: int) -> tuple[bool, bool]:
        """GPU frameworks have the fewest builds that run, so they choose first, and Python next."""
        name = written[place].name
        return not needs_cuda_build(name, platform), name != "python"

    pinned = [place for place, spec in enumerate(written) if spec.match.version or spec.match.build]
    pinned.sort(key=priority)
    problem = _Loosening(solver)
    solver.solve(problem.specs(pinned), measure=False)
    loose = fewest_steps(problem, Repair(pinned, True)).steps
    specs = problem.specs(loose)
    for place in loose:
        for other in _nearest(written[place], solver):
            if _solves([*specs[:place], other, *specs[place + 1 :]], solver):
                specs[place] = other
                break
    moved = [(written[place], specs[place]) for place in sorted(loose)]
    return specs, [Change(old.origin, old.text, new.text) for old, new in moved]


def _solves(specs: list[Spec], solver: CondaSolver) -> bool:
    try:
        solver.solve(specs, measure=False)
    except NoSolutionError:
        return False
    return True


def _nearest(spec: Spec, solver: CondaSolver) -> Iterator[Spec]:
    """One version of each series, from the nearest."""
    records: list[RepoDataRecord] = solver.records.get(spec.name, [])
    if solver.on_gpu(records[-1:]):
        records = list(filter(solver.runs, records))
    numbers = {release_number(str(record.version)): str(record.version) for record in records}
    asked = release_number(str(spec.match.version or "").lstrip("=<>!~"))
    series: dict[Version, str] = {}
    for number in _nearest_first(numbers, asked):
        series.setdefault(_series(number), numbers[number])
    # Distance is counted in series, or one with many patch releases would hide all after it.
    for one in _nearest_first(series, _series(asked))[:_TRIES]:
        yield _with_version(spec, str(one) if spec.name == "python" else series[one])


def _nearest_first(versions: Collection[Version], start: Version) -> list[Version]:
    """Of two that are equally near, the newer comes first."""
    return sorted(sorted(versions, reverse=True), key=distances(versions, start).__getitem__)


def _series(version: Version) -> Version:
    return Version(dotted(version.release[:2]))


def _with_version(spec: Spec, version: str) -> Spec:
    channel = f"{spec.channel}::" if spec.channel else ""
    return Spec.parse(f"{channel}{spec.name}={version}", spec.origin)
