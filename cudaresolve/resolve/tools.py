"""What may be installed in order to build an sdist."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable

from packaging.requirements import InvalidRequirement, Requirement

from cudaresolve import data
from cudaresolve.build.backend import BuildError
from cudaresolve.compat.rules import Bound, holds_for
from cudaresolve.index.files import Release
from cudaresolve.names import normalize
from cudaresolve.resolve.request import Line, Policy, Request
from cudaresolve.target.declare import Declaration
from cudaresolve.target.model import NO_GPU, Target


def limits(source: Release, policy: Policy, imports: Collection[str] | None = None) -> list[Bound]:
    """The bounds that a source is known to need on its build tools.

    `imports` are those of its setup.py. Without them, a bound that it might need counts too.
    """
    if policy.newest:
        return []
    found: list[Bound] = []
    for row in data.table("neighbours")["build"]:
        is_named = source.name in row.get("projects", [source.name])
        is_old = "published_before" not in row or (source.day or "9") < row["published_before"]
        is_used = imports is None or "imports" not in row or row["imports"] in imports
        if is_named and is_old and is_used and holds_for(row, source.version, ""):
            found += (Bound(text, row["why"]) for text in row["limits"])
    return found


def capped(requirements: Iterable[str]) -> set[str]:
    """The tools on which a source puts an upper bound itself. Its own bound stands."""
    texts = (text for text in requirements if re.search("<|==", text.partition(";")[0]))
    return {normalize(re.split(r"[^\w.-]", text)[0]) for text in texts}


def request_for(
    request: Request, source: Release, wanted: Collection[str], python: str
) -> tuple[Request, Target]:
    """The request for a source's build tools, and the target on which those will run."""
    where = f"the build of {source.name} {source.version}"
    try:
        lines = tuple(Line(Requirement(text), where) for text in sorted(wanted))
    except InvalidRequirement as error:
        raise BuildError(f"{where} has a requirement that is not valid") from error
    outer = request.policy
    policy = Policy(
        exclude_newer=outer.exclude_newer,
        exclude_newer_for=outer.exclude_newer_for,
        only_binary=outer.only_binary - {":all:"},
        prefer_binary=True,
        newest=True,
    )
    wishes = tuple(Line(Requirement(bound.text), where) for bound in limits(source, outer))
    asked = capped(wanted)
    constraints = (*request.build_constraints, *(w for w in wishes if w.name not in asked))
    target = Declaration((NO_GPU,), python_version=python).target()
    return Request(lines, constraints, policy=policy), target
