"""`--relax` for conda: the nearest versions that run, from channels that are still kept up."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from packaging.version import Version
from rattler import RepoDataRecord

from cudaresolve.conda.artifact import table
from cudaresolve.conda.environment import EnvironmentFile, Spec
from cudaresolve.conda.judging import needs_cuda_build, release_number
from cudaresolve.conda.solver import CondaSolver, NoSolutionError
from cudaresolve.resolve.ordering import distances
from cudaresolve.resolve.result import Change
from cudaresolve.versions import dotted

_TRIES = 12


def off_retired_channels(environment: EnvironmentFile) -> tuple[EnvironmentFile, list[Change]]:
    """The environment on the default channel, where it names one that is retired."""
    channels = table()["channels"]
    named = [*environment.channels, *(spec.channel or "" for spec in environment.specs)]
    retired = [row | {"name": name} for name, row in channels["retired"].items() if name in named]
    if not retired:
        return environment, []
    gone = {name for row in retired for name in (row["name"], *row["with_it"])}
    selectors = {name for row in retired for name in row["selectors"]}

    def is_gone(channel: str | None) -> bool:
        return (channel or "").partition("/")[0] in gone

    kept = list(
        dict.fromkeys([channels["default"], *(c for c in environment.channels if not is_gone(c))])
    )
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


def one_each(changes: Iterable[Change]) -> list[Change]:
    """The last change to each of the user's lines."""
    return list({(change.origin, change.old): change for change in changes}.values())


def nearest_specs(solver: CondaSolver) -> tuple[list[Spec], list[Change]]:
    """The solver's specs, with each that cannot stay moved to its nearest version that can.

    Raises `NoSolutionError` where even specs with no versions have no solution.
    """
    platform = solver.target.host.platform
    pinned = [spec for spec in solver.specs if spec.match.version or spec.match.build]
    # GPU frameworks have the fewest builds that run, so they choose first, and Python next.
    pinned.sort(key=lambda spec: (not needs_cuda_build(spec.name, platform), spec.name != "python"))
    current = {id(s): Spec.parse(s.name, s.origin) if s in pinned else s for s in solver.specs}
    solver.solve(list(current.values()), measure=False)

    def keeps(changed: dict[int, Spec]) -> bool:
        with suppress(NoSolutionError):
            solver.solve(list((current | changed).values()), measure=False)
            current.update(changed)
            return True
        return False

    def settle(specs: Sequence[Spec]) -> None:
        """Most pins of a long file can stay, so they are tried together, and then by halves."""
        if not specs or keeps({id(spec): spec for spec in specs}):
            return
        if len(specs) > 1:
            settle(specs[: len(specs) // 2])
            settle(specs[len(specs) // 2 :])
        else:
            any(keeps({id(specs[0]): other}) for other in _nearest(specs[0], solver))

    settle(pinned)
    moved = ((spec, current[id(spec)]) for spec in solver.specs)
    changes = [Change(old.origin, old.text, new.text) for old, new in moved if new is not old]
    return list(current.values()), changes


def _nearest(spec: Spec, solver: CondaSolver) -> Iterator[Spec]:
    """One version of each series, from the nearest."""
    records: list[RepoDataRecord] = solver.records.get(spec.name, [])
    if solver.on_gpu(records[-1:]):
        records = list(filter(solver.runs, records))
    numbers = {release_number(str(record.version)): str(record.version) for record in records}
    asked = release_number(str(spec.match.version or "").lstrip("=<>!~"))
    keys = distances(numbers, asked)
    series: dict[Version, str] = {}
    for number in sorted(numbers, key=keys.__getitem__):
        series.setdefault(_series(number), numbers[number])
    # Distance is counted in series, or one with many patch releases would hide all after it.
    for one in sorted(series, key=distances(series, _series(asked)).__getitem__)[:_TRIES]:
        yield _with_version(spec, str(one) if spec.name == "python" else series[one])


def _series(version: Version) -> Version:
    return Version(dotted(version.release[:2]))


def _with_version(spec: Spec, version: str) -> Spec:
    channel = f"{spec.channel}::" if spec.channel else ""
    return Spec.parse(f"{channel}{spec.name}={version}", spec.origin)
