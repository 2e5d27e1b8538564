"""Answers for a lock of our own that is as it was made. They take no index and no search."""

from __future__ import annotations

import os
import re
from dataclasses import asdict

from cudaresolve.api.order import Order
from cudaresolve.api.targets import Machines, declarations, target_for, target_of
from cudaresolve.files import read_text
from cudaresolve.formats import seal
from cudaresolve.formats.destination import Destination
from cudaresolve.formats.header import Recorded
from cudaresolve.formats.seal import Seal
from cudaresolve.formats.stated import Inputs
from cudaresolve.index import settings as index_settings
from cudaresolve.net.credentials import bare
from cudaresolve.settings import Settings
from cudaresolve.target.model import Target


def seal_for(
    order: Order, inputs: Inputs, target: Target, destination: Destination, settings: Settings
) -> Seal | None:
    """The seal of a lock made from these. None where a source may change without a sign."""
    configured = index_settings.pip_options(index_settings.pip_configuration())
    index = settings.index.over(inputs.index_for(target.host.markers))
    every = index.over(configured)
    groups = (inputs.requirements, inputs.constraints, inputs.overrides, inputs.build_constraints)
    is_local = any(line.requirement.url for lines in (*groups, inputs.projects) for line in lines)
    places = [*every.indexes, *every.find_links, *(url for _, url in every.homes)]
    if (
        is_local
        or destination.format != "requirements"
        or not all(p.startswith("http") for p in places)
    ):
        return None
    lines = [[(str(x.requirement), x.file, sorted(x.hashes)) for x in lines] for lines in groups]
    policy = asdict(order.policy(inputs, every)) | {"runs_builds": None}
    choices = [
        sorted(value) if isinstance(value, frozenset) else value for value in policy.values()
    ]
    command = order.command(target, settings, *destination.flags())
    # A variable's value may choose the index, so it counts. It is digested without any login.
    sources = [bare(os.path.expandvars(place)) for place in places]
    rows = [(row.name, bare(row.url), row.projects) for row in settings.sources]
    asked = (lines, choices, command, index.with_urls(bare), rows)
    return Seal(seal.digest(asked), seal.digest(sources))


def _sealed_text(path: str) -> tuple[str, Seal] | None:
    """A sealed lock's text, where the files that it names beside it are still there."""
    if not os.path.isfile(path) or not (found := seal.seal_of(text := read_text(path))):
        return None
    beside = re.findall(r"[\w./+-]*cudaresolve-files/[\w.+-]+", text)
    return (text, found) if all(map(os.path.isfile, beside)) else None


def is_current(
    order: Order, machines: Machines, destination: Destination, settings: Settings
) -> bool:
    """Whether locking again is known to leave a lock as it is."""
    if order.is_for_conda or order.upgrade or order.upgrade_packages:
        return False
    destination = destination.settled()
    if not (found := _sealed_text(destination.path or "")):
        return False
    inputs = order.read(settings)
    target = target_for(machines, inputs.python)
    return found[1] == seal_for(order, inputs, target, destination, settings)


def known_to_run(path: str, machines: Machines, order: Order) -> tuple[Target, str] | None:
    """A lock's target and text, where `lock` has verified this very text for that target."""
    if order != Order(exclude_newer=order.exclude_newer) or not (found := _sealed_text(path)):
        return None
    text = found[0]
    target = target_of(Recorded(text, path).fill_in(declarations(machines)))
    return (target, text) if f"\n# target: {target}\n" in text else None
