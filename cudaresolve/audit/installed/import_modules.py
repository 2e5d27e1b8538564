"""The modules by which an installed project is imported."""

from __future__ import annotations

import re

from cudaresolve import data
from cudaresolve.audit.installed.distributions import Distribution
from cudaresolve.audit.installed.environment import text_of

_MODULE = re.compile(r"\.(py|pyd|(abi3|cpython-[\w-]+)\.so)$")
_SHARES_ITS_NAME = re.compile(r"declare_namespace|extend_path")
_SHORT = 600
"""An ``__init__.py`` that only shares its package's name is no longer than this."""


def modules_of(distribution: Distribution) -> list[str]:
    """Its main module. For a namespace package, that is the parts of it that the project holds."""
    code = list(filter(_MODULE.search, distribution.paths))
    tops = _public_children(code, "") | set(filter(_is_public, distribution.editable_modules))
    own = distribution.name.replace("-", "")

    def unlikeness(name: str) -> tuple[bool, bool, int, str]:
        plain = name.lower().replace("_", "")
        size = sum(path.startswith(f"{name}/") for path in code)
        return plain != own, plain not in own, -size, name

    if not tops:
        return []
    found = _own_parts(distribution, code, min(tops, key=unlikeness))
    return [path.replace("/", ".") for path in found]


def _own_parts(distribution: Distribution, code: list[str], folder: str) -> list[str]:
    """Importing a namespace runs none of the project's code, and so would prove nothing."""
    children = _public_children(code, f"{folder}/")
    if not children or not _is_namespace(distribution, code, folder):
        return [folder]
    words = distribution.name.replace("-", "")
    named = [name for name in children if name.lower().replace("_", "") in words]
    packages = [name for name in children if f"{folder}/{name}/__init__.py" in code]
    # Loose modules may be scripts, so one of them has to stand for the rest.
    chosen = named or packages or [min(children)]
    found = []
    for name in sorted(chosen):
        found += _own_parts(distribution, code, f"{folder}/{name}")
    return found


def _is_namespace(distribution: Distribution, code: list[str], folder: str) -> bool:
    opening = f"{folder}/__init__.py"
    if opening not in code:
        return not any(path.startswith(f"{folder}/__init__.") for path in code)
    text = re.sub(r"#.*", "", text_of(distribution.root / opening)).strip()
    return len(text) < _SHORT and bool(_SHARES_ITS_NAME.search(text))


def _public_children(code: list[str], start: str) -> set[str]:
    inside = (path.removeprefix(start) for path in code if path.startswith(start))
    return set(filter(_is_public, {re.split(r"[/.]", path)[0] for path in inside}))


def _is_public(name: str) -> bool:
    strays = data.table("imports")["modules"]["strays"]
    return name.isidentifier() and not name.startswith("_") and name not in strays
