"""The target that flags, variables, the project's settings and profiles declare."""

from __future__ import annotations

import argparse
from functools import reduce
from pathlib import Path
from typing import Any

from cudaresolve.api.targets import target_of
from cudaresolve.cli import named_targets, options
from cudaresolve.errors import InputError
from cudaresolve.target import profile
from cudaresolve.target.declare import Declaration
from cudaresolve.target.model import Target


def add_flags(parser: argparse.ArgumentParser) -> None:
    """Add the flags that declare a target."""
    options.add(parser, "target (what is not given is detected)", options.TARGET)


def _declared(layer: dict[str, Any]) -> Declaration:
    rest = {key: value for key, value in layer.items() if key not in ("gpu", "target")}
    return Declaration(tuple(layer["gpu"] or ()), **rest)


def _loaded(word: str) -> list[Declaration]:
    """What one --target stands for: a named target, or else a profile."""
    if name := named_targets.find(word):
        values = named_targets.values(name, options.TARGET)
        profiles = [profile.load(Path(path)) for path in values["target"] or ()]
        return [_declared(values).over(p) for p in profiles or [Declaration()]]
    if not Path(word).exists() and (names := named_targets.names()):
        raise InputError(
            f"{word} is neither a profile nor a named target",
            details=[f"named targets: {', '.join(names)}"],
        )
    return [profile.load(Path(word))]


def declarations(args: argparse.Namespace) -> list[Declaration]:
    """One for each profile. A profile yields to the settings beside it, and beats weaker ones."""
    layers = options.layers(args, options.TARGET)
    stated = [_declared(layer) for layer in layers]
    for index, layer in enumerate(layers, 1):
        if layer["target"]:
            loaded = (found for word in layer["target"] for found in _loaded(word))
            return [reduce(Declaration.over, [*stated[:index], p, *stated[index:]]) for p in loaded]
    return [reduce(Declaration.over, stated)]


def target(args: argparse.Namespace) -> Target:
    """One target for all that is declared."""
    return target_of(declarations(args))
