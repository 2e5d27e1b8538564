"""Target profiles: small TOML files that carry a GPU machine's target to where there is none."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from cudaresolve.errors import InputError
from cudaresolve.files import FileKind, as_text, read_toml, toml_keys
from cudaresolve.target.declare import Declaration
from cudaresolve.target.model import Target, with_drivers
from cudaresolve.versions import dotted

FORMAT = 1
_KEYS = [field.name.replace("_", "-") for field in fields(Declaration)]
KIND = FileKind("a target profile", lambda text: {"gpus"} <= toml_keys(text) <= {"format", *_KEYS})


def describe(target: Target) -> dict[str, Any]:
    """Return a target as the keys of a profile, leaving out those that have no value."""
    values = {
        "gpus": target.gpu_names(),
        "driver": target.gpus and target.driver.version,
        "driver-cuda": target.gpus and dotted(target.driver.cuda),
        "python-version": target.host.python_label,
        "platform": target.host.platform,
        "glibc": target.host.glibc and dotted(target.host.glibc),
        "system-cuda": target.system_cuda and str(target.system_cuda),
    }
    return {key: value for key, value in values.items() if value}


def dumps(target: Target) -> str:
    """Return the TOML text of a target's profile."""
    import tomli_w

    return tomli_w.dumps({"format": FORMAT, **describe(target)})


def load(path: Path) -> Declaration:
    """The declaration that a profile holds."""
    values = read_toml(path)
    version = values.pop("format", FORMAT)
    if not values:
        hint = f"save it again on the GPU machine, with `cudaresolve detect -o {path.name}`"
        raise InputError(f"{path} is empty, so it names no target", hints=[hint])
    if str(version) != str(FORMAT):
        raise InputError(f"{path} is a profile of format {version}", hints=["update cudaresolve"])
    return from_table(values, str(path))


def from_table(values: dict[str, Any], where: str) -> Declaration:
    """A declaration from the keys of a profile. `where` names them in an error."""
    parsed: dict[str, Any] = {}
    for key, value in values.items():
        if key not in _KEYS:
            raise InputError(
                f"{where}: unknown key {key!r}", details=[f"known: {', '.join(_KEYS)}"]
            )
        many = key == "gpus" and isinstance(value, list)
        items = [as_text(item, f"{where}: {key}") for item in (value if many else [value])]
        if not (items and all(item.strip() for item in items)):
            raise InputError(f"{where}: {key} is empty")
        parsed[key.replace("-", "_")] = tuple(items) if key == "gpus" else items[0]
    return Declaration(**parsed)


def combine(targets: Sequence[Target]) -> Target:
    """One target for several machines: each GPU with its own driver, and their oldest glibc."""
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
    system_cuda = {target.system_cuda for target in targets if target.gpus}
    pairs = ((gpu, target.driver_for(gpu)) for target in targets for gpu in target.gpus)
    return with_drivers(pairs, host, system_cuda.pop() if len(system_cuda) == 1 else None)
