"""Whether what the user has declared fits the environment that is to be installed into."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path

from cudaresolve.api.targets import ANY_PYTHON
from cudaresolve.audit.installed.environment import Environment
from cudaresolve.errors import InputError
from cudaresolve.target import machine
from cudaresolve.target.declare import Declaration
from cudaresolve.target.host import Host
from cudaresolve.versions import dotted, major_minor


def for_environment(declared: Declaration, environment: Environment) -> Declaration:
    """The environment decides the Python, platform and glibc. What is declared must fit it."""
    actual = Declaration(python_version=environment.python_version).host()
    complete = replace(
        declared, python_version=declared.python_version or environment.python_version
    )
    asked = replace(complete, gpus=()).host()
    same_python = asked.python[:2] == actual.python[:2] and asked.python <= actual.python
    if not (same_python and asked.free_threaded == actual.free_threaded):
        raise _misfit(asked, actual, environment.prefix)
    return for_host(complete, actual, environment.prefix)


def with_host(declared: Declaration, stated: Declaration) -> Declaration:
    """A profile comes from another machine, so only what the user has `stated` can ask for a host.

    An older glibc is the exception: one lock can serve both that machine and this one.
    """
    glibc = stated.glibc
    here = machine.this_glibc()
    if not glibc and declared.glibc and here and re.fullmatch(r"2\.\d+", declared.glibc):
        glibc = dotted(min(here, major_minor(declared.glibc)))
    python, platform = stated.python_version, stated.platform
    return replace(declared, python_version=python, platform=platform, glibc=glibc)


def for_host(declared: Declaration, actual: Host, prefix: Path) -> Declaration:
    """A lock can be installed only on its own platform, and on a glibc that is as new."""
    asked = replace(declared, gpus=(), python_version=declared.python_version or ANY_PYTHON).host()
    if asked.platform != actual.platform or (asked.glibc or ()) > (actual.glibc or ()):
        raise _misfit(asked, actual, prefix)
    return replace(
        declared, platform=asked.platform, glibc=dotted(asked.glibc) if asked.glibc else None
    )


def _misfit(asked: Host, actual: Host, prefix: Path) -> InputError:
    return InputError(
        f"a lock for {asked} cannot be installed in {prefix}",
        details=[f"that has {actual}"],
        hints=["choose another environment with --python, or only lock: `cudaresolve lock`"],
    )
