"""What a setup.py would do by default, as far as that can be told without running it."""

from __future__ import annotations

import ast
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

UNKNOWN: Any = object()
_CONVERSIONS = {"int": int, "bool": bool, "str": str}


class Script:
    """A script as it runs with no variable set and no option given. Raises ValueError."""

    def __init__(self, path: Path):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # About the script's own escape sequences.
                self._tree = ast.parse(path.read_bytes())
        except (OSError, SyntaxError, RecursionError) as error:
            raise ValueError(f"{path.name} cannot be parsed") from error
        self._constants: dict[str, Any] = {}
        changed = [
            node.id if isinstance(node, ast.Name) else getattr(node.value, "id", "")
            for node in ast.walk(self._tree)
            if (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
            or (isinstance(node, ast.Attribute) and node.attr in ("append", "extend", "insert"))
        ]
        for node in ast.walk(self._tree):
            match node:
                case ast.Assign([ast.Name(name)], value) if changed.count(name) == 1:
                    self._constants[name] = self.value(value)

    def value(self, node: ast.expr) -> Any:
        """What an expression comes to, or `UNKNOWN`."""
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return self._constants.get(name, UNKNOWN)
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                values = list(map(self.value, items))
                return UNKNOWN if UNKNOWN in values else values
            case ast.Attribute(ast.Name("sys"), "argv") | ast.Attribute(ast.Name("os"), "environ"):
                return []
            case ast.BoolOp(operator, items):
                values, decisive = list(map(self.value, items)), isinstance(operator, ast.Or)
                known = [bool(value) for value in values if value is not UNKNOWN]
                return decisive if decisive in known else UNKNOWN if UNKNOWN in values else known[0]
            case ast.UnaryOp(ast.Not(), operand):
                inner = self.value(operand)
                return UNKNOWN if inner is UNKNOWN else not inner
            case ast.Compare(left, [operator], [right]):
                return _compare(self.value(left), operator, self.value(right))
            case ast.Call(function, arguments, []):
                return self._call(function, list(map(self.value, arguments)))
        return UNKNOWN

    def _call(self, function: ast.expr, arguments: list[Any]) -> Any:
        name = ast.unparse(function).removeprefix("os.")
        if name in ("getenv", "environ.get"):
            return arguments[1] if len(arguments) > 1 else None
        if name in _CONVERSIONS and len(arguments) == 1 and arguments[0] in (None, "0", "1", 0, 1):
            return _CONVERSIONS[name](arguments[0] or 0)
        if isinstance(function, ast.Attribute) and function.attr in ("lower", "upper", "strip"):
            text = self.value(function.value)
            return getattr(text, function.attr)() if isinstance(text, str) else UNKNOWN
        return UNKNOWN

    def reached(self) -> Iterator[ast.AST]:
        """Every node but those in a branch that is not taken, or a function that is not named."""
        uncalled = {n.name: n for n in self._tree.body if isinstance(n, ast.FunctionDef)}
        todo: list[ast.AST] = [n for n in self._tree.body if not isinstance(n, ast.FunctionDef)]
        while todo:
            node = todo.pop()
            yield node
            if isinstance(node, ast.Name) and node.id in uncalled:
                todo.append(uncalled.pop(node.id))
            elif isinstance(node, ast.If) and (test := self.value(node.test)) is not UNKNOWN:
                todo += node.body if test else node.orelse
            else:
                todo += ast.iter_child_nodes(node)

    def setup_arguments(self) -> dict[str | None, Any]:
        """Those of the only call of `setup`. The key of a ``**`` argument is None."""
        calls = [
            node
            for node in self.reached()
            if isinstance(node, ast.Call) and ast.unparse(node.func).split(".")[-1] == "setup"
        ]
        return {k.arg: self.value(k.value) for k in calls[0].keywords} if len(calls) == 1 else {}


def _compare(left: Any, operator: ast.cmpop, right: Any) -> Any:
    if left is UNKNOWN or right is UNKNOWN:
        return UNKNOWN
    if isinstance(operator, ast.Eq | ast.Is | ast.NotEq | ast.IsNot):
        return (left == right) == isinstance(operator, ast.Eq | ast.Is)
    if isinstance(operator, ast.In | ast.NotIn) and isinstance(right, list):
        return (left in right) == isinstance(operator, ast.In)
    return UNKNOWN
