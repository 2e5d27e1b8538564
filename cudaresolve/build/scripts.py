"""What a setup.py would do by default, as far as that can be told without running it."""

from __future__ import annotations

import ast
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

UNKNOWN: Any = object()
_CONVERSIONS = {"int": int, "bool": bool, "str": str}
_REQUIREMENT_ARGUMENTS = (None, "install_requires", "extras_require", "python_requires")
_PLUGINS = ("pbr", "d2to1", "distclass")
_PLAIN_MODULES = {"os", "io", "re", "codecs", "pathlib", "json", "glob", "itertools", "setuptools"}
_OF_MACHINE = {
    *("sys", "platform", "environ", "getenv", "name", "uname", "system", "popen"),
    *("exec", "eval", "globals", "locals", "__import__"),
}


class Script:
    """A script as it runs with no variable set and no option given. Raises ValueError."""

    def __init__(self, path: Path):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # About the script's own escape sequences.
                self._tree = ast.parse(path.read_bytes())
        except (OSError, SyntaxError, RecursionError, MemoryError) as error:
            raise ValueError(f"{path.name} cannot be parsed") from error
        self._constants: dict[str, Any] = {}
        changed = Counter(
            node.id if isinstance(node, ast.Name) else getattr(node.value, "id", "")
            for node in ast.walk(self._tree)
            if (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
            or (isinstance(node, ast.Attribute) and node.attr in ("append", "extend", "insert"))
        )
        for node in ast.walk(self._tree):
            match node:
                case ast.Assign([ast.Name(name)], value) if changed[name] == 1:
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
                # Lists of lists could double in size with each line.
                is_flat = not any(isinstance(value, list) for value in values)
                return values if is_flat and UNKNOWN not in values else UNKNOWN
            case ast.Attribute(ast.Name("sys"), "argv") | ast.Attribute(ast.Name("os"), "environ"):
                return []
            case ast.BoolOp(operator, items):
                return _combine(operator, list(map(self.value, items)))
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

    def _setup_call(self) -> ast.Call | None:
        calls = [
            node
            for node in self.reached()
            if isinstance(node, ast.Call) and _last_name(node.func) == "setup"
        ]
        return calls[0] if len(calls) == 1 else None

    def setup_arguments(self) -> dict[str | None, Any]:
        """Those of the only call of `setup`. The key of a ``**`` argument is None."""
        call = self._setup_call()
        return {k.arg: self.value(k.value) for k in call.keywords} if call else {}

    def states_the_same_requirements_everywhere(self) -> bool:
        """Whether nothing that leads to its requirements asks about the machine that it runs on.

        The requirements that it gave on its author's machine then hold on every other.
        """
        call = self._setup_call()
        if not call or call.args or any(k.arg in _PLUGINS for k in call.keywords):
            return False
        todo: list[ast.AST] = [k.value for k in call.keywords if k.arg in _REQUIREMENT_ARGUMENTS]
        shaping = self._statements_by_name(call)
        for node in todo:
            for inner in ast.walk(node):
                word = _last_name(inner)
                if isinstance(inner, ast.Try | ast.Import | ast.ImportFrom) or word in _OF_MACHINE:
                    return False
                if isinstance(inner, ast.Name):
                    todo += shaping.pop(inner.id, ())
        return True

    def _statements_by_name(self, call: ast.Call) -> dict[str, list[ast.AST]]:
        """For each name, the code that may change it, with the conditions around that code."""
        found: dict[str, list[ast.AST]] = defaultdict(list)
        todo: list[tuple[ast.AST, tuple[ast.AST, ...]]] = [(node, ()) for node in self._tree.body]
        while todo:
            node, around = todo.pop()
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                found[node.name] += [node, *around]
            if isinstance(node, ast.Import | ast.ImportFrom):
                for name in _names_from_outside(node):
                    found[name].append(node)
            elif heads := _heads(node):
                inside = (*around, *heads)
                for name in {name for head in heads for name in _names_stored(head)}:
                    found[name] += inside
                todo += [(child, inside) for child in _bodies(node)]
            elif getattr(node, "value", None) is not call:
                for name in _names_changed(node):
                    found[name] += [node, *around]
                todo += [(child, around) for child in _bodies(node)]
        return found


def _combine(operator: ast.boolop, values: list[Any]) -> Any:
    """The truth of `and` or `or`. One known operand can settle it, whatever the others are."""
    decisive = isinstance(operator, ast.Or)
    if any(value is not UNKNOWN and bool(value) == decisive for value in values):
        return decisive
    if any(value is UNKNOWN for value in values):
        return UNKNOWN
    return not decisive


def _last_name(node: ast.AST) -> str:
    return getattr(node, "id", None) or getattr(node, "attr", "")


def _names_from_outside(node: ast.Import | ast.ImportFrom) -> list[str]:
    """The names that an import binds, unless its module is known to hold nothing of the machine."""
    module = getattr(node, "module", None) or node.names[0].name
    if module.partition(".")[0] in _PLAIN_MODULES:
        return []
    return [(alias.asname or alias.name).partition(".")[0] for alias in node.names]


def _heads(node: ast.AST) -> list[ast.AST]:
    """The parts of a compound statement that decide whether and how its body runs."""
    match node:
        case ast.If(test) | ast.While(test):
            return [test]
        case ast.For(target, source):
            return [target, source]
        case ast.With(items):
            return list(items)
        case ast.Try():
            return [ast.Try([], [], [], [])]
    return []


def _bodies(node: ast.AST) -> list[ast.AST]:
    fields = ("body", "orelse", "handlers", "finalbody", "cases")
    return [child for name in fields for child in getattr(node, name, ())]


def _names_stored(node: ast.AST) -> set[str]:
    names = (inner for inner in ast.walk(node) if isinstance(inner, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


def _names_changed(statement: ast.AST) -> set[str]:
    """Those that a simple statement assigns to, or hands to a call that is made for its effect."""
    match statement:
        case ast.Assign(targets) | ast.Delete(targets):
            parts: list[ast.expr] = targets
        case ast.AugAssign(target) | ast.AnnAssign(target):
            parts = [target]
        case ast.Expr(ast.Call(function, arguments)) if _last_name(function) != "print":
            parts = [function, *(item for item in arguments if isinstance(item, ast.Name))]
        case _:
            return set()
    names = {n.id for part in parts for n in ast.walk(part) if isinstance(n, ast.Name)}
    return names - _PLAIN_MODULES


def _compare(left: Any, operator: ast.cmpop, right: Any) -> Any:
    if left is UNKNOWN or right is UNKNOWN:
        return UNKNOWN
    if isinstance(operator, ast.Eq | ast.Is | ast.NotEq | ast.IsNot):
        return (left == right) == isinstance(operator, ast.Eq | ast.Is)
    if isinstance(operator, ast.In | ast.NotIn) and isinstance(right, list):
        return (left in right) == isinstance(operator, ast.In)
    return UNKNOWN
