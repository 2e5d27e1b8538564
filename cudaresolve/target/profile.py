"""Target profiles: small TOML files that carry a GPU machine's target to where there is none."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from cudaresolve.binaries.facts import dotted
from cudaresolve.errors import InputError
from cudaresolve.files import as_text, read_toml
from cudaresolve.target.cuda import Driver
from cudaresolve.target.declare import Declaration
from cudaresolve.target.model import NO_GPU, Target

FORMAT = 1


def describe(target: Target) -> dict[str, Any]:
    values = {
        "gpus": [str(gpu) for gpu in target.gpus] or [NO_GPU],
        "driver": target.gpus and target.driver.version,
        "driver-cuda": target.gpus and dotted(target.driver.cuda),
        "python-version": target.host.python_label,
        "platform": target.host.platform,
        "glibc": target.host.glibc and dotted(target.host.glibc),
        "system-cuda": target.system_cuda and str(target.system_cuda),
    }
    return {key: value for key, value in values.items() if value}


def dumps(target: Target) -> str:
    import tomli_w

    return tomli_w.dumps({"format": FORMAT, **describe(target)})


def load(path: Path) -> Declaration:
    values = read_toml(path)
    if (version := values.pop("format", FORMAT)) != FORMAT:
        raise InputError(f"{path} is a profile of format {version}", hints=["update cudaresolve"])
    return from_table(values, str(path))


def from_table(values: dict[str, Any], where: str) -> Declaration:
    keys = [field.name.replace("_", "-") for field in fields(Declaration)]
    parsed: dict[str, Any] = {}
    for key, value in values.items():
        if key not in keys:
            raise InputError(f"{where}: unknown key {key!r}", details=[f"known: {', '.join(keys)}"])
        many = key == "gpus" and isinstance(value, list)
        items = [as_text(item, f"{where}: {key}") for item in (value if many else [value])]
        parsed[key.replace("-", "_")] = tuple(items) if key == "gpus" else items[0]
    return Declaration(**parsed)


def combine(targets: Sequence[Target]) -> Target:
    """One target for several machines: all their GPUs, and their oldest driver and glibc."""
    first = targets[0]
    for other in targets[1:]:
        mine, theirs = (
            replace(t.host, python=t.host.python[:2], glibc=None) for t in (first, other)
        )
        if mine != theirs:
            raise InputError(
                f"one lock cannot serve both {mine} and {theirs}",
                hints=["lock for each profile on its own"],
            )
    host = replace(
        first.host,
        python=min(target.host.python for target in targets),
        glibc=min(filter(None, (target.host.glibc for target in targets)), default=None),
    )
    with_gpus = [target for target in targets if target.gpus]
    system_cuda = {target.system_cuda for target in with_gpus}
    return Target(
        tuple(sorted({gpu for target in targets for gpu in target.gpus})),
        min(
            (t.driver for t in with_gpus),
            key=lambda d: (d.cuda, list(map(int, d.version.split(".")))),
            default=Driver.none(),
        ),
        host,
        system_cuda.pop() if len(system_cuda) == 1 else None,
    )
