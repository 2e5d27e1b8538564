"""The target and waivers that the header of a lock of our own records."""

from __future__ import annotations

import argparse
import shlex
from dataclasses import fields

from cudaresolve.cli import options, targets
from cudaresolve.errors import InputError
from cudaresolve.index.files import normalize
from cudaresolve.target import nvml
from cudaresolve.target.declare import Declaration

WAIVERS = [o for o in options.POLICY if o.name in ("cpu-ok", "without", "allow-build")]


class Recorded:
    """`command` is the remake line of the lock at `path`. Another tool's lock has none."""

    def __init__(self, command: str | None, path: str):
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
        options.add(parser, "recorded", [*options.TARGET, *WAIVERS])
        try:
            self._flags = parser.parse_known_args(shlex.split(command or ""))[0]
        except (argparse.ArgumentError, ValueError) as error:
            text = f"{path}: the remake line in its header is damaged: {error}"
            raise InputError(text) from error

    def waived(self, dest: str) -> frozenset[str]:
        return frozenset(map(normalize, getattr(self._flags, dest) or ()))

    def declarations(self, args: argparse.Namespace) -> list[Declaration]:
        """This machine, if it has a GPU and none is declared. Otherwise the header fills gaps."""
        declared = targets.declarations(args)
        if not self._flags.gpu or (not any(d.gpus for d in declared) and _has_gpu()):
            return declared
        rest = (getattr(self._flags, field.name) for field in fields(Declaration)[1:])
        header = Declaration(tuple(self._flags.gpu), *rest)
        return [declaration.over(header) for declaration in declared]


def _has_gpu() -> bool:
    try:
        return bool(nvml.detect_gpus())
    except InputError:
        return False
