"""Parsing other people's Python, and the few shapes that both of its readers look for."""

from __future__ import annotations

import ast
import threading
import warnings

# The filters of `warnings` belong to the whole process, so one thread parses at a time.
_PARSING = threading.Lock()


def parse(source: bytes | str) -> ast.Module | None:
    """The syntax tree, or None for source that this Python cannot read."""
    with _PARSING, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return ast.parse(source)
        except SyntaxError, ValueError, RecursionError, MemoryError:
            return None


def dotted_name(node: ast.AST | None) -> str:
    """``a.b.c`` for an expression of that form, and the empty string for any other."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    if not isinstance(node, ast.Name):
        return ""
    return ".".join([node.id, *reversed(parts)])


def is_for_type_checkers(test: ast.expr) -> bool:
    """Whether a condition holds only for a type checker."""
    if isinstance(test, ast.BoolOp):
        return any(map(is_for_type_checkers, test.values))
    return dotted_name(test).endswith("TYPE_CHECKING")


def absolute(module: str, level: int, package: str) -> str:
    """The full name of a module that code in `package` imports with so many leading dots."""
    if not level:
        return module
    parts = package.split(".")
    kept = parts[: max(len(parts) - level + 1, 0)]
    return ".".join(part for part in (*kept, module) if part)
