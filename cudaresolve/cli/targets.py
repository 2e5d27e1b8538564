"""The target that flags, variables, the project's settings and profiles declare."""

from __future__ import annotations

import argparse
from functools import reduce
from pathlib import Path
from typing import Any

from cudaresolve.cli import options
from cudaresolve.target import profile
from cudaresolve.target.declare import Declaration
from cudaresolve.target.model import Target


def add_flags(parser: argparse.ArgumentParser) -> None:
    options.add(parser, "target (what is not given is detected)", options.TARGET)


def _declared(layer: dict[str, Any]) -> Declaration:
    rest = {key: value for key, value in layer.items() if key not in ("gpu", "target")}
    return Declaration(tuple(layer["gpu"] or ()), **rest)


def declarations(args: argparse.Namespace) -> list[Declaration]:
    """One for each profile. A profile yields to the settings beside it, and beats weaker ones."""
    layers = options.layers(args, options.TARGET)
    stated = [_declared(layer) for layer in layers]
    for index, layer in enumerate(layers, 1):
        if layer["target"]:
            loaded = (profile.load(Path(path)) for path in layer["target"])
            return [reduce(Declaration.over, [*stated[:index], p, *stated[index:]]) for p in loaded]
    return [reduce(Declaration.over, stated)]


def target(args: argparse.Namespace) -> Target:
    return profile.combine([declaration.target() for declaration in declarations(args)])
