"""The libraries of the `conda` extra."""

from __future__ import annotations

from importlib.util import find_spec

from cudaresolve.errors import InputError

_MODULES = {"rattler": "py-rattler", "yaml": "pyyaml"}


def require() -> None:
    if missing := [project for module, project in _MODULES.items() if not find_spec(module)]:
        raise InputError(
            f"conda support needs {' and '.join(missing)}",
            hints=['install its conda extra: pip install ".[conda]" in its repository'],
        )
