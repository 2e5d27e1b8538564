"""Telling that locking again would leave a lock as it is, with no index and no search."""

from __future__ import annotations

import os
from dataclasses import asdict

from cudaresolve.api.jobs import Reading
from cudaresolve.cache import default_cache_dir
from cudaresolve.catalog.database import active_database
from cudaresolve.errors import InputError
from cudaresolve.files import read_bytes
from cudaresolve.locks import fingerprint
from cudaresolve.locks.fingerprint import Fingerprint
from cudaresolve.net.credentials import bare


def is_current(reading: Reading) -> bool:
    """Whether the lock is as it was made, and was made from these inputs."""
    order = reading.order
    if order.upgrade or order.upgrade_packages or not reading.earlier_text:
        return False
    earlier = earlier_fingerprint(reading)
    return earlier is not None and earlier == fingerprint_for(reading)


def earlier_fingerprint(reading: Reading) -> Fingerprint | None:
    """The fingerprint of the existing lock, unless that lock or a file beside it has changed."""
    folder = os.path.join(os.path.dirname(reading.path or ""), "cudaresolve-files")
    names = fingerprint.named_beside(reading.earlier_text)
    try:
        beside = [read_bytes(os.path.join(folder, name)) for name in names]
    except InputError:
        return None
    return fingerprint.recorded_in(reading.earlier_text, beside)


def fingerprint_for(reading: Reading) -> Fingerprint | None:
    """That of a lock made from these inputs. None where a source may change without a sign."""
    order, inputs, settings, place = reading.order, reading.inputs, reading.settings, reading.place
    if not place or place.format != "requirements":
        return None
    groups = (inputs.requirements, inputs.constraints, inputs.overrides, inputs.build_constraints)
    if inputs.projects or inputs.spare or order.project:
        return None
    if any(line.requirement.url for lines in groups for line in lines):
        return None
    configured = settings.pip().options()
    stated = settings.index.over(inputs.index_for(reading.target.host.markers))
    every = stated.over(configured)
    places = [
        *every.indexes,
        *every.find_links,
        *(url for _, url in (*every.homes, *every.favourites)),
    ]
    if not all(place.startswith("http") for place in places):
        return None

    lines = [[(str(x.requirement), x.file, sorted(x.hashes)) for x in lines] for lines in groups]
    policy = asdict(order.policy(inputs, every)) | {"runs_builds": None}
    choices = [
        sorted(value) if isinstance(value, frozenset) else value for value in policy.values()
    ]
    command = order.command(reading.target, settings, *place.flags())
    rows = [(row.name, bare(row.url), row.projects) for row in settings.sources]
    ranges = [(str(one.line.requirement), one.ranges) for one in inputs.alternatives]
    asked = (lines, ranges, choices, command, stated.with_urls(bare), rows)

    # A variable's value may choose the index, so it counts. It is digested without any login.
    sources = [bare(os.path.expandvars(place)) for place in places]
    database = active_database(settings.cache_dir or default_cache_dir())
    return Fingerprint(fingerprint.digest(asked), fingerprint.digest((sources, database.newest)))
