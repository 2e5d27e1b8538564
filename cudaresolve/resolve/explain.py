"""The causes of a failure, and of each release passed over, in words."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from cudaresolve.compat.reasons import Kind, Reason
from cudaresolve.index.files import Release
from cudaresolve.resolve.causes import Cause, Clash, Defect, Demand, Exhausted, NoMatch
from cudaresolve.resolve.model import Build, Need
from cudaresolve.resolve.pool import Pool, Rejected
from cudaresolve.resolve.provider import Provider
from cudaresolve.resolve.request import Line
from cudaresolve.target.model import Target

_MAX_GROUPS = 6
_FROM_BYTES = (Kind.KERNELS, Kind.PTX, Kind.CPU_BUILD)


class Finding(NamedTuple):
    """One reason, and the release that it is about."""

    name: str
    version: str
    reason: Reason
    evidence: str | None = None

    def __str__(self) -> str:
        return f"{self.name} {self.version} {self.reason.text}"

    @property
    def details(self) -> list[str]:
        details = list(self.reason.details)
        if details and self.evidence and self.reason.kind in _FROM_BYTES:
            details[0] += f" ({self.evidence})"
        return details


@dataclass
class Explanation:
    headline: str
    details: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    demands: list[Demand] = field(default_factory=list)

    @property
    def lines(self) -> list[Line]:
        """The user's lines that the failure goes back to."""
        lines = (demand.chain()[0].need.line for demand in self.demands)
        return list({id(line): line for line in lines if line}.values())


def finding(subject: Release | Build, reason: Reason) -> Finding:
    facts = subject.facts if isinstance(subject, Build) else None
    return Finding(
        subject.name, str(subject.version), reason, facts.evidence.value if facts else None
    )


def against(pool: Pool, release: Release, needs: Sequence[Need] = ()) -> Rejected | Build:
    """What rules a release out by itself, or else its build."""
    selection, cutoff = pool.selection(release), pool.request.exclude_newer
    if cutoff and not selection.published:
        return Rejected(release, (Reason(Kind.FILE, f"was published after {cutoff[:10]}"),))
    if not selection.files:
        return Rejected(release, (selection.no_wheel(pool.target.host),))
    if selection.only_if_pinned and not any(need.exact and need.line for need in needs):
        detail = f"only your own pin, {release.name}=={release.version}, takes it"
        return Rejected(release, (Reason(Kind.FILE, selection.only_if_pinned, (detail,)),))
    return pool.option(release, needs)


def rejections(rejected: Rejected) -> list[Finding]:
    return [finding(rejected.build or rejected.release, reason) for reason in rejected.reasons]


def refusal(demand: Demand, build: Build) -> Finding | None:
    """Why a demand turns a build down."""
    need, parent = demand.need, demand.parent
    if parent and need.test and (reason := need.test(build)):
        return finding(parent.build, reason)
    if need.must_run and build.verdict.problems:
        return finding(build, build.verdict.problems[0])
    if need.accepts(build):
        return None
    asker = parent or (need.line and need.line.origin)
    wanted = need.only or need
    return finding(build, Reason(Kind.REQUIREMENT, f"is ruled out: {asker} requires {wanted}"))


def chains(demands: Sequence[Demand]) -> list[str]:
    """Each way in which the demands arise, less those that another one covers."""
    # A demand that bytes imply adds nothing where metadata states one between the same two.
    stated = {(d.parent, d.need.name) for d in demands if not d.need.why}
    telling = (d for d in demands if not d.need.why or (d.parent, d.need.name) not in stated)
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
            steps.append(f"{step.parent} requires {need}" + f" ({need.why})" * bool(need.why))
    return " -> ".join(steps)


def explain(cause: Cause, provider: Provider) -> Explanation:
    """Follow the newest candidates down to the fact that stopped them."""
    if isinstance(cause, NoMatch):
        return _no_match(cause.demands, provider)
    if isinstance(cause, Defect):
        found = finding(cause.candidate.build, cause.reason)
        return Explanation(str(found), found.details, [found], list(cause.demands))
    if isinstance(cause, Clash):
        refused = refusal(cause.demand, cause.chosen.build)
        assert refused
        return Explanation(
            str(refused), refused.details, [refused], [cause.demand, cause.chosen_for]
        )
    return _exhausted(cause, provider)


def _exhausted(cause: Exhausted, provider: Provider) -> Explanation:
    (first, first_cause), *others = cause.attempts
    result = explain(first_cause, provider)
    result.demands += cause.demands
    name = first.build.name
    needs = [demand.need for demand in cause.demands] + provider.constraints(name)
    options = list(provider.pool.options(name, needs))
    rejected = [rejections(option) for option in options if isinstance(option, Rejected)]
    grouped = _grouped([findings[0] for findings in rejected])
    result.findings += [found for findings in rejected for found in findings]
    if first.build.pending and others and isinstance(options[0], Rejected):
        # The first one tried is just the newest that is still unread, and says little.
        tried = f"{len(cause.attempts)} more fail through what they require, such as {first}"
        result.details = [*grouped, f"{tried}: {result.headline}"]
        result.headline = f"no release of {name} fits {_short(provider.pool.target, False)}"
        return result
    if others:
        last, last_cause = others[-1]
        tried = f"{len(others)} more releases of {first.key}, such as" if others[1:] else first.key
        why = _first_leaf(last_cause, provider)
        result.details.append(f"also tried {tried} {last.build.version}: {why}")
    result.details += grouped
    return result


def _first_leaf(cause: Cause, provider: Provider) -> str:
    while isinstance(cause, Exhausted):
        cause = cause.attempts[0][1]
    return explain(cause, provider).headline


def _no_match(asked: Sequence[Demand], provider: Provider) -> Explanation:
    pool, name = provider.pool, asked[0].need.name
    demands = [*asked, *map(Demand, provider.constraints(name))]
    needs = [demand.need for demand in demands]
    releases, in_range = pool.releases(name), list(pool.in_range(name, needs))
    wanted = " and ".join(dict.fromkeys(f"{name}{n.specifier}" for n in needs if n.specifier))
    if not releases:
        looked = [f"looked in {source.url}" for source in pool.repository.sources]
        return Explanation(f"no source has a project named {name}", looked, [], demands)
    if not in_range:
        newest = next((r for r in releases if not r.version.is_prerelease), releases[0])
        span = f"its releases run from {releases[-1].version} to {newest.version}"
        return Explanation(f"no release of {name} matches {wanted}", [span], [], demands)
    options = list(pool.options(name, needs))
    if not options:
        finals = [release for release in in_range if not release.version.is_prerelease]
        options = [against(pool, release, needs) for release in finals or in_range]
    each = [
        rejections(option)
        if isinstance(option, Rejected)
        else list(filter(None, (refusal(demand, option) for demand in demands)))
        for option in options
    ]
    findings = [found for group in each for found in group]
    # A build that runs by itself and is turned down by a neighbour says most about the failure.
    passing = [
        group for option, group in zip(options, each, strict=True) if isinstance(option, Build)
    ]
    if passing and len(options) > 1 and passing[0][0].name != name:
        first, rest = passing[0][0], [group[0] for group in each if group is not passing[0]]
        return Explanation(
            str(first), [*first.details, *_grouped(rest)[:3]], [first, *findings], demands
        )
    if len(options) == 1:
        first, *rest = findings
        details = [
            *first.details,
            *(f"it also {found.reason.text}" for found in rest if found[:2] == first[:2]),
        ]
        return Explanation(str(first), details, findings, demands)
    only_files = all(found.reason.kind is Kind.FILE for found in findings)
    headline = f"no release of {wanted or name} fits {_short(pool.target, only_files)}"
    return Explanation(headline, _grouped([group[0] for group in each]), findings, demands)


def _short(target: Target, host_alone: bool) -> str:
    if host_alone or not target.gpus:
        return str(target.host)
    return f"{' and '.join(map(str, target.gpus))} on driver {target.driver.version}"


def _grouped(findings: Sequence[Finding]) -> list[str]:
    """One line for each run of releases that fail alike, with the first run's details."""

    def lines() -> Iterator[str]:
        runs = groupby(
            findings, key=lambda f: (f.name, f.reason.kind, f.reason.gpu, f.reason.floor)
        )
        for index, (_, run) in enumerate(runs):
            first, *rest = run
            older = rest and rest[-1].version != first.version
            yield f"{first}, and likewise back to {rest[-1].version}" if older else str(first)
            yield from (f"  {detail}" for detail in first.details[:1] if index < 2)

    result = list(lines())
    return result[:_MAX_GROUPS] + ["and so on for older releases"] * (len(result) > _MAX_GROUPS)
