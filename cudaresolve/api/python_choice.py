"""Which Python a new environment gets. Changing the Python is cheaper than changing a pin."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from functools import partial
from typing import NamedTuple

from cudaresolve.api import lock
from cudaresolve.api.jobs import Job, Reading, read
from cudaresolve.api.project_lock import ProjectRequest
from cudaresolve.api.projects import recorded_python
from cudaresolve.api.requesting import make_request
from cudaresolve.api.targets import declarations
from cudaresolve.dependencies import applies
from cudaresolve.errors import CudaResolveError
from cudaresolve.index.files import Release
from cudaresolve.inputs.project_python import ProjectPython
from cudaresolve.net.workers import in_parallel
from cudaresolve.progress import Progress
from cudaresolve.resolve import dates
from cudaresolve.resolve.request import Line, Policy, Request
from cudaresolve.resolve.result import Lock
from cudaresolve.resolve.selection import select
from cudaresolve.target import machine
from cudaresolve.target.host import Host
from cudaresolve.workspace import Workspace

_OLDEST = 8
"""uv installs for no older minor version, and no torch with today's kernels exists for one."""
_MOST_TRIED = 4
_RELEASES_READ = 25


class Choice(NamedTuple):
    """A version of Python, and why it is that one."""

    version: str
    reason: str
    is_stated: bool = False
    lacking: int = 0
    """How many of the requirements have no wheel for it."""


def with_python(job: Job, version: str) -> Job:
    """A job for one version of Python."""
    machines = [replace(one, python_version=version) for one in declarations(job.machines)]
    return job._replace(machines=machines)


def choose_python(job: Job, progress: Progress) -> Choice:
    """The Python that is stated, or else the newest on which the pins install as written."""
    if declared := declarations(job.machines)[0].python_version:
        return Choice(declared, "as --python-version says")
    if recorded := recorded_python(job):
        return Choice(recorded, "as the lock has it")
    reading = read(job._replace(destination=None))
    with lock.open_workspace(reading, progress) as workspace:
        candidates = _candidates(reading, workspace)
        if len(candidates) == 1:
            return candidates[0]
        with progress.doing("choosing a Python"), workspace.quietly():
            return _best(candidates, reading, workspace)


def _candidates(reading: Reading, workspace: Workspace) -> list[Choice]:
    """The Pythons that the project allows, the likeliest first."""
    order, host = replace(reading.order, run_builds=True), reading.target.host
    request = make_request(order, reading.inputs, host, workspace)
    allowed = reading.inputs.python
    if order.project:
        whole = ProjectRequest(order, request, reading.target, workspace)
        request = whole.with_additions([one for one in whole.additions if one.kind != "extra"])
        metadata = order.project.metadata
        if not allowed.ranges and metadata and metadata.requires_python:
            allowed = ProjectPython((metadata.requires_python,))

    minors = [minor for minor in allowed.minors() if minor in dates.pythons() and minor >= _OLDEST]
    found = _ranked(minors, request, host, workspace)
    version, reason = _stated(reading)
    same = [one for one in found if one.version == ".".join(version.rstrip("t").split(".")[:2])]
    if not same:
        return found or [Choice(host.python_label, "the only one that the project allows")]
    instead = f"as the pins do not install on {version}"
    others = [one._replace(reason=instead) for one in found if one not in same]
    return [Choice(version, reason, True, same[0].lacking), *others]


def _stated(reading: Reading) -> tuple[str, str]:
    """The Python that would be taken without a look at the pins, and why. It may be empty."""
    if project := reading.order.project:
        return (project.python[0], f"as {project.python[1]} says") if project.python else ("", "")
    if pinned := reading.inputs.python.pinned():
        return pinned, "as .python-version says"
    usual = machine.python_version(machine.active_python())
    return ".".join(usual.split(".")[:2]), "the one on PATH"


def _ranked(
    minors: Sequence[int], request: Request, host: Host, workspace: Workspace
) -> list[Choice]:
    """By how many lines lack a wheel, going by the listings alone, and then by their time."""
    hosts = {minor: replace(host, python=(3, minor)) for minor in minors}
    look = partial(_without_a_wheel, hosts=hosts, policy=request.policy, workspace=workspace)

    def count(lines: Sequence[Line]) -> Counter[int]:
        named = [line for line in lines if not line.requirement.url]
        return Counter(minor for lacking in in_parallel(look, named, 16) for minor in lacking)

    required, wished = count(request.requirements), count(request.wishes)
    today = min((request.policy.exclude_newer or "9")[:10], date.today().isoformat())
    day = request.policy.as_of or (request.written_on.day if request.written_on else today)

    later = {minor for minor in minors if dates.caught_up_with(hosts[minor]) > min(day, today)}

    def badness(minor: int) -> tuple[int, int, bool, int]:
        return required[minor], wished[minor], minor in later, minor if minor in later else -minor

    choices = []
    for minor in sorted(minors, key=badness):
        which = "the nearest to" if minor in later else "the newest of"
        reason = f"{which} the code's time on which its pins install"
        choices.append(Choice(f"3.{minor}", reason, lacking=required[minor]))
    return choices


def _without_a_wheel(
    line: Line, hosts: dict[int, Host], policy: Policy, workspace: Workspace
) -> set[int]:
    requirement = line.requirement
    lacking = {minor for minor, host in hosts.items() if applies(requirement.marker, host.markers)}
    with suppress(CudaResolveError):
        releases = workspace.repository.releases(line.name)
        admitted = [r for r in releases if r.version in requirement.specifier]
        for release in admitted[:_RELEASES_READ]:
            for minor in list(lacking):
                if any(file.is_wheel for file in select(release, policy, hosts[minor]).files):
                    lacking.remove(minor)
        if len(admitted) > _RELEASES_READ:
            # The releases that were not read are older, and so serve the older Pythons.
            newest_served = max(hosts.keys() - lacking, default=0)
            lacking = {minor for minor in lacking if minor > newest_served}
    return lacking


def _best(candidates: Sequence[Choice], reading: Reading, workspace: Workspace) -> Choice:
    """One on which the pins lock as written. Failing that, the one on which --relax does least.

    A Python that has fewer wheels than another is tried last, as its sdists take minutes to read.
    """
    fewest = min(choice.lacking for choice in candidates)
    likely = [one for one in candidates if one.is_stated or one.lacking == fewest]
    rounds = [(likely, False)]
    if reading.order.relax:
        others = [one for one in candidates if one not in likely][:_MOST_TRIED]
        rounds += [(likely, True), *(([one], True) for one in others)]
    for choices, relax in rounds:
        if found := _cheapest(choices, reading, relax, workspace):
            return found
    return candidates[0]


def _cheapest(
    choices: Sequence[Choice], reading: Reading, relax: bool, workspace: Workspace
) -> Choice | None:
    """The one on which the fewest pins are compiled, and then the fewest move."""
    costs, waiting = {}, list(choices)
    for _ in range(min(len(waiting), _MOST_TRIED)):
        choice = waiting.pop(0)
        made = _lock_on(choice, reading, relax, workspace)
        if not made:
            continue
        compiled = list(_compiled(made, workspace))
        if not compiled and (choice.is_stated or not made.relaxed):
            return choice
        costs[choice] = len(compiled), len(made.relaxed)
        # Only a lock shows the dependencies that lack a wheel, and so which Python to try next.
        waiting.sort(key=partial(_count_without_wheels, compiled, reading))
    return min(costs, key=costs.__getitem__, default=None)


def _count_without_wheels(releases: Sequence[Release], reading: Reading, choice: Choice) -> int:
    host = _host_with(choice, reading)
    offered = (select(release, Policy(), host).files for release in releases)
    return sum(not any(file.is_wheel for file in files) for files in offered)


def _host_with(choice: Choice, reading: Reading) -> Host:
    numbers = tuple(int(part) for part in choice.version.rstrip("t").split("."))
    return replace(reading.target.host, python=numbers)


def _lock_on(choice: Choice, reading: Reading, relax: bool, workspace: Workspace) -> Lock | None:
    target = replace(reading.target, host=_host_with(choice, reading))
    trial = replace(reading, target=target, order=replace(reading.order, relax=relax))
    with suppress(CudaResolveError):
        return lock.draft(trial, workspace).lock
    return None


def _compiled(made: Lock, workspace: Workspace) -> Iterator[Release]:
    """For each pin that is source for want of this Python, the nearest release that has wheels."""
    for pin in made.pins:
        if pin.files[0].is_wheel or pin.by_url:
            continue
        for release in reversed(workspace.repository.releases(pin.name)):
            is_near = release.version >= pin.version
            if is_near and select(release, Policy(), made.target.host).wheels_for_others:
                yield release
                break
