"""The causes of a failure, and of each release passed over, in words."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from cudaresolve.compat.reasons import Kind, Reason
from cudaresolve.index.files import Release
from cudaresolve.resolve.causes import Cause, Clash, Defect, Demand, Exhausted, NoMatch
from cudaresolve.resolve.model import Build
from cudaresolve.resolve.pool import Pool, Rejected
from cudaresolve.resolve.provider import Provider
from cudaresolve.resolve.request import Line
from cudaresolve.target.model import Target

_MAX_GROUPS = 6
_CHAIN_ENDS = 6
_FROM_BYTES = (Kind.KERNELS, Kind.PTX, Kind.CPU_BUILD)


class Objection(NamedTuple):
    """One reason, and the release that it is about."""

    name: str
    version: str
    reason: Reason
    evidence: str | None = None

    def __str__(self) -> str:
        return f"{self.name} {self.version} {self.reason.text}"

    @property
    def details(self) -> list[str]:
        """The reason's details, with the evidence noted where they rest on a file's bytes."""
        details = list(self.reason.details)
        if details and self.evidence and self.reason.kind in _FROM_BYTES:
            details[0] += f" ({self.evidence})"
        return details


@dataclass
class Explanation:
    """A failure in words, with the facts and demands that those words came from."""

    headline: str
    details: list[str] = field(default_factory=list)
    objections: list[Objection] = field(default_factory=list)
    demands: list[Demand] = field(default_factory=list)

    @property
    def first(self) -> Objection | None:
        """The objection that the headline is about, unless it is about a missing release."""
        return self.objections[0] if self.objections else None

    @property
    def blamed(self) -> str:
        """The project that its first objection is about, if it has one."""
        return self.objections[0].name if self.objections else ""

    @property
    def lines(self) -> list[Line]:
        """The user's lines that the failure goes back to."""
        lines = (demand.chain()[0].need.line for demand in self.demands)
        return list({id(line): line for line in lines if line}.values())


def objection(subject: Release | Build, reason: Reason) -> Objection:
    """A reason, tied to the release that it is about."""
    facts = subject.facts if isinstance(subject, Build) else None
    return Objection(
        subject.name,
        str(subject.version),
        reason,
        facts.evidence.words if facts and facts.evidence else None,
    )


def rejections(rejected: Rejected) -> list[Objection]:
    """Each reason against a release that fails by itself."""
    return [objection(rejected.build or rejected.release, reason) for reason in rejected.reasons]


def refusal(demand: Demand, build: Build) -> Objection | None:
    """Why a demand turns a build down."""
    need, parent = demand.need, demand.parent
    if parent and need.test and (reason := need.test(build)):
        return objection(parent.build, reason)
    if need.must_run and build.verdict.problems:
        return objection(build, build.verdict.problems[0])
    if need.accepts(build):
        return None
    asker = parent or (need.line and need.line.origin)
    wanted = need.only or need
    why = f" ({need.why})" if need.why else ""
    text = f"is ruled out: {asker} requires {wanted}{why}"
    return objection(build, Reason(Kind.REQUIREMENT, text))


def chains(demands: Sequence[Demand]) -> list[str]:
    """Each way in which the demands arise, less those that another one covers."""
    # A demand that bytes imply adds nothing where metadata states one between the same two.
    stated = {(d.parent, d.need.name) for d in demands if not d.need.why}
    binding = (d for d in demands if d.need.adds or d.need.specifier or d.need.test)
    telling = (
        d
        for d in binding
        if not d.need.why
        or (d.parent, d.need.name) not in stated
        or (d.need.specifier and not d.need.test)
    )
    texts = list(dict.fromkeys(map(_chain, telling)))
    return [text for text in texts if not any(other.startswith(f"{text} -> ") for other in texts)]


def _chain(demand: Demand) -> str:
    """For example ``requirements.txt:1, xformers -> xformers 0.0.34 requires torch==2.10.0``."""
    steps = []
    for step in demand.chain():
        need = step.need
        if need.line:
            steps.append(f"{need.line.origin}, {need.line.requirement}")
        elif not need.only:
            why = f" ({need.why})" if need.why else ""
            steps.append(f"{step.parent} requires {need}{why}")
    if len(steps) > 2 * _CHAIN_ENDS:
        steps[_CHAIN_ENDS:-_CHAIN_ENDS] = ["..."]
    return " -> ".join(steps)


def explain(cause: Cause, provider: Provider) -> Explanation:
    """Follow the newest candidates down to the fact that stopped them."""
    levels = []
    while isinstance(cause, Exhausted):
        levels.append(cause)
        cause = cause.attempts[0][1]
    result = _leaf(cause, provider)
    for level in reversed(levels):
        _add_level(result, level, provider)
    return result


def _leaf(cause: NoMatch | Clash | Defect, provider: Provider) -> Explanation:
    if isinstance(cause, NoMatch):
        return _no_match(cause.demands, provider)
    if isinstance(cause, Defect):
        found = objection(cause.candidate.build, cause.reason)
        return Explanation(str(found), found.details, [found], list(cause.demands))
    refused = refusal(cause.demand, cause.chosen.build)
    assert refused
    return Explanation(str(refused), refused.details, [refused], [cause.demand, cause.chosen_for])


def _add_level(result: Explanation, cause: Exhausted, provider: Provider) -> None:
    """Add what else was tried for one project to the explanation of its first attempt."""
    (first, _), *others = cause.attempts
    result.demands += cause.demands
    name = first.build.name
    needs = [demand.need for demand in cause.demands] + provider.constraints(name)
    options = list(provider.pool.options(name, needs))
    rejected = [rejections(option) for option in options if isinstance(option, Rejected)]
    grouped = _grouped([objections[0] for objections in rejected])
    result.objections += [found for objections in rejected for found in objections]
    if first.build.pending and others and isinstance(options[0], Rejected):
        # The first one tried is just the newest that is still unread, and says little.
        tried = f"{len(cause.attempts)} more fail through what they require, such as {first}"
        result.details = [*grouped, f"{tried}: {result.headline}"]
        result.headline = f"no release of {name} fits {_short(provider.pool.target, False)}"
        return
    if others:
        last, last_cause = others[-1]
        tried = f"{len(others)} more releases of {first.key}, such as" if others[1:] else first.key
        why = _first_leaf(last_cause, provider)
        result.details.append(f"also tried {tried} {last.build.version}: {why}")
    result.details += grouped


def _first_leaf(cause: Cause, provider: Provider) -> str:
    while isinstance(cause, Exhausted):
        cause = cause.attempts[0][1]
    return explain(cause, provider).headline


def _no_match(asked: Sequence[Demand], provider: Provider) -> Explanation:
    pool, name = provider.pool, asked[0].need.name
    demands = [*asked, *map(Demand, provider.constraints(name))]
    needs = [demand.need for demand in demands]
    ranges = [f"{name}{need.specifier}" for need in needs if need.specifier]
    wanted = " and ".join(dict.fromkeys(ranges)) or name
    in_range = list(pool.in_range(name, needs))
    if not in_range:
        headline, details = _no_release(name, wanted, pool)
        return Explanation(headline, details, [], demands)
    options = list(pool.options(name, needs))
    if not options:
        finals = [release for release in in_range if not release.version.is_prerelease]
        options = [pool.against(release, needs) for release in finals or in_range]
    result = _none_fits(wanted, options, demands, pool)
    result.demands = demands
    return result


def _no_release(name: str, wanted: str, pool: Pool) -> tuple[str, list[str]]:
    releases = pool.releases(name)
    if not releases:
        looked = [f"looked in {url}" for url in pool.repository.searched_for(name)]
        return f"no source has a project named {name}", looked
    newest = next((one for one in releases if not one.version.is_prerelease), releases[0])
    span = f"its releases run from {releases[-1].version} to {newest.version}"
    return f"no release of {name} matches {wanted}", [span]


def _none_fits(
    wanted: str, options: list[Build | Rejected], demands: list[Demand], pool: Pool
) -> Explanation:
    """There are releases in range, and something stands against each of them."""
    each = [_against(option, demands, pool) for option in options]
    objections = [found for group in each for found in group]
    leading = [group[0] for group in each]
    if len(options) == 1:
        first, *rest = objections
        also = [f"it also {found.reason.text}" for found in rest if found[:2] == first[:2]]
        return Explanation(str(first), [*first.details, *also], objections)
    # A build that runs by itself and is turned down by a neighbour says most about the failure.
    runs = next((place for place, one in enumerate(options) if isinstance(one, Build)), None)
    if runs is not None and leading[runs].name != demands[0].need.name:
        first = leading.pop(runs)
        details = [*first.details, *_grouped(leading)[:3]]
        return Explanation(str(first), details, [first, *objections])
    only_files = all(found.reason.kind is Kind.FILE for found in objections)
    headline = f"no release of {wanted} fits {_short(pool.target, only_files)}"
    return Explanation(headline, _grouped(leading), objections)


def _against(option: Build | Rejected, demands: list[Demand], pool: Pool) -> list[Objection]:
    if isinstance(option, Rejected):
        return rejections(option)
    refusals = list(filter(None, (refusal(demand, option) for demand in demands)))
    if refusals:
        return refusals
    # A release that nothing else stands against was passed over for what its listing says.
    obstacle = pool.obstacle(option.release, [demand.need for demand in demands])
    reason = obstacle.reason if obstacle else Reason(Kind.FILE, "is too old a source to build")
    return [objection(option.release, reason)]


def _short(target: Target, host_alone: bool) -> str:
    if host_alone or not target.gpus:
        return str(target.host)
    return f"{' and '.join(map(str, target.gpus))} on driver {target.driver.version}"


def _grouped(objections: Sequence[Objection]) -> list[str]:
    """One line for each run of releases that fail alike, with the first run's details."""

    def lines() -> Iterator[str]:
        runs = groupby(
            objections, key=lambda f: (f.name, f.reason.kind, f.reason.gpu, f.reason.floor)
        )
        for index, (_, run) in enumerate(runs):
            first, *rest = run
            older = rest and rest[-1].version != first.version
            yield f"{first}, and likewise back to {rest[-1].version}" if older else str(first)
            yield from (f"  {detail}" for detail in first.details[:1] if index < 2)

    result = list(lines())
    if len(result) > _MAX_GROUPS:
        return [*result[:_MAX_GROUPS], "and so on for older releases"]
    return result
