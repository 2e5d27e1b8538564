"""The names that one module offers, read from its source.

Beside plain definitions, it follows the tables of a module that imports lazily. A module that makes
up names as it runs is *open*: nothing can be said of a name that its source does not show.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from cudaresolve.exports.syntax import absolute, dotted_name, is_for_type_checkers, parse

_DYNAMIC = re.compile(rb"\b(?:globals|locals|vars)\(\)|\bexec\(|\.modules\b|\bglobal |__path__")
_READS_ONLY = ("get", "keys", "items", "values", "copy")
_Function = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass
class Namespace:
    """What can be taken from a module."""

    names: dict[str, str] = field(default_factory=dict)
    """Each name, with the full path of what it stands for where that is imported."""
    stars: list[str] = field(default_factory=list)
    """The modules of which it imports ``*``."""
    public: list[str] | None = None
    """Its ``__all__``, where that is written out."""
    extends_public: bool = False
    """Whether some code may add to that."""
    refused: list[str] = field(default_factory=list)
    """Names that it mentions only to say that they have gone."""
    doubtful: list[str] = field(default_factory=list)
    """Names that it may delete, or may register as modules that have no file."""
    is_open: bool = False
    finds_modules: bool = False
    """Whether it installs an import hook, which may serve any module below it."""
    only_raises: bool = False
    """Whether it is a stub that fails as it is imported."""


def read_namespace(source: bytes, package: str) -> Namespace:
    """The namespace of a module that lies in `package`."""
    tree = parse(source)
    if not tree:
        return Namespace(is_open=True)
    reader = _Reader(package)
    try:
        reader.read(tree)
        if _DYNAMIC.search(source):
            reader.look_for_tricks(tree)
    except RecursionError:
        return Namespace(is_open=True)
    reader.found.extends_public = source.count(b"__all__") > 1
    reader.found.finds_modules = b"meta_path" in source
    return reader.found


class _Reader:
    """Goes through a module's statements in order."""

    def __init__(self, package: str):
        self.found = Namespace()
        self._package = package
        self._tables: dict[str, set[str]] = {}
        """For each variable that was built from literals, the words in them."""
        self._for_type_checkers: list[ast.stmt] = []
        self._getattr: _Function | None = None
        self._is_lazy = False
        self._advertised: set[str] = set()
        """The names that ``__all__`` is made from."""

    def read(self, tree: ast.Module) -> None:
        self.found.only_raises = any(isinstance(node, ast.Raise) for node in tree.body)
        self._block(tree.body, is_certain=True)
        if self._getattr:
            self._read_getattr(self._getattr)
        if self._is_lazy:
            # A lazy module shows type checkers the imports that it would make on demand.
            self._block(self._for_type_checkers, is_certain=False)
        if self._getattr and self.found.is_open:
            self._serve(self._advertised)
        for name in self.found.refused:
            self.found.names.pop(name, None)

    def _block(self, statements: Iterable[ast.stmt], is_certain: bool) -> None:
        for node in list(statements):
            if isinstance(node, ast.Import | ast.ImportFrom):
                self._import(node)
            elif isinstance(node, _Function | ast.ClassDef):
                self._definition(node)
            elif isinstance(node, ast.Delete):
                self._delete(node, is_certain)
            elif isinstance(node, ast.If) and is_for_type_checkers(node.test):
                self._for_type_checkers += node.body
                self._is_lazy |= isinstance(node.test, ast.BoolOp)
                self._block(node.orelse, is_certain)
            else:
                self._statement(node)
                self._block(_inner_statements(node), is_certain=False)

    def _bind(self, name: str, target: str = "") -> None:
        """A name that is bound in two ways leads nowhere in particular."""
        known = self.found.names.setdefault(name, target)
        if known != target:
            self.found.names[name] = ""

    def _import(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            if isinstance(node, ast.Import):
                top = alias.name.partition(".")[0]
                self._bind(alias.asname or top, alias.name if alias.asname else top)
                continue
            module = absolute(node.module or "", node.level, self._package)
            if alias.name == "*":
                self.found.stars.append(module)
            else:
                self._bind(alias.asname or alias.name, f"{module}.{alias.name}")

    def _definition(self, node: _Function | ast.ClassDef) -> None:
        self._bind(node.name)
        if node.name != "__getattr__":
            return
        if isinstance(node, ast.ClassDef):  # matplotlib makes each lazy name a property.
            self._serve(getattr(inner, "name", "") for inner in node.body)
        else:
            self._getattr = node

    def _delete(self, node: ast.Delete, is_certain: bool) -> None:
        for name in map(dotted_name, node.targets):
            if self.found.names.pop(name, None) is not None and not is_certain:
                self.found.doubtful.append(name)

    def _statement(self, node: ast.stmt) -> None:
        if isinstance(node, ast.Assign):
            for target in node.targets:
                self._assign(target, node.value)
        elif isinstance(node, ast.AnnAssign):
            self._assign(node.target, node.value or node.annotation)
        elif isinstance(node, ast.AugAssign):
            self._extend(dotted_name(node.target), node.value)
        elif isinstance(node, ast.For):
            self._assign(node.target, node.iter)
        elif isinstance(node, ast.With):
            for item in node.items:
                self._assign(item.optional_vars, item.context_expr)
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            method = node.value.func
            if isinstance(method, ast.Attribute):
                self._extend(_table_of(method.value), node.value)
        elif type(node).__name__ == "TypeAlias":  # Python 3.12 brought this statement.
            self._bind(dotted_name(next(ast.iter_child_nodes(node))))

    def _assign(self, target: ast.expr | None, value: ast.expr) -> None:
        if isinstance(target, ast.Tuple | ast.List):
            for part in target.elts:
                self._assign(part, value)
        elif isinstance(target, ast.Subscript) and _is_own_entry(target):
            self._serve_from_tables(value)
        elif isinstance(target, ast.Subscript):
            if not self._is_table(target.slice):
                self._tables.pop(_table_of(target), None)
            self._extend(_table_of(target), ast.Tuple([target.slice, value]))
        elif isinstance(target, ast.Name):
            self._assign_name(target.id, value)

    def _assign_name(self, name: str, value: ast.expr) -> None:
        self._bind(name)
        if self._is_table(value):
            self._tables[name] = self._words(value)
        else:
            self._tables.pop(name, None)
        if name == "__getattr__":
            self._serve_from_tables(value)
        elif name == "__all__":
            self._advertised = self._words(value)
            self.found.public = sorted(self._advertised) if _is_written_out(value) else None
        elif "deprecat" in name and isinstance(value, ast.Dict):
            self.found.refused += _entries_without_a_value(value)

    def _extend(self, table: str, value: ast.expr) -> None:
        if table in self._tables:
            self._tables[table] |= self._words(value)

    def _is_table(self, value: ast.expr) -> bool:
        """Whether a value's names are all in the source, as literals or in other tables."""
        if isinstance(value, ast.Dict):
            return all(self._is_table(key or item) for key, item in _pairs(value))
        if isinstance(value, ast.List | ast.Tuple | ast.Set):
            return all(self._is_table(_first_of(item)) for item in value.elts)
        if isinstance(value, ast.DictComp | ast.ListComp | ast.SetComp):
            return self._is_table(value.generators[0].iter)
        if isinstance(value, ast.Call) and isinstance(value.func, ast.Attribute):
            return value.func.attr in _READS_ONLY and self._is_table(value.func.value)
        if isinstance(value, ast.Constant):
            return isinstance(value.value, str)
        return dotted_name(value) in self._tables

    def _words(self, node: ast.AST) -> set[str]:
        """The names that some code spells out, itself or through the tables that it mentions."""
        words: set[str] = set()
        for inner in ast.walk(node):
            if isinstance(inner, ast.Name):
                words |= self._tables.get(inner.id, set())
            elif isinstance(inner, ast.Constant) and str(inner.value).isidentifier():
                words.add(str(inner.value))
        return words

    def _mentions_table(self, node: ast.AST) -> bool:
        return any(dotted_name(inner) in self._tables for inner in ast.walk(node))

    def _serve(self, names: Iterable[str]) -> None:
        for name in names:
            self.found.names.setdefault(name, "")

    def _serve_from_tables(self, value: ast.expr) -> None:
        """A helper makes the module lazy. It is given the names, or it finds them out itself."""
        self._is_lazy = True
        words = self._words(value)
        self._serve(words)
        has_stars = any(map(_is_star, self._for_type_checkers))
        if not (self._mentions_table(value) or has_stars):
            self.found.is_open = True

    def _read_getattr(self, function: _Function) -> None:
        """Only a branch that returns can serve a name. One that raises is a notice of removal."""
        for node in function.body:
            if isinstance(node, ast.Assign) and self._is_table(node.value):
                self._tables[dotted_name(node.targets[0])] = self._words(node.value)
        served: set[str] = set()
        mentioned: set[str] = set()
        for condition, body in _branches(function.body):
            returns = any(isinstance(n, ast.Return) for one in body for n in ast.walk(one))
            if not returns and _is_negated(condition):
                served |= self._words(condition) if condition else set()
            elif not returns:
                mentioned |= self._words(condition) if condition else set()
            elif condition and (self._mentions_table(condition) or _compares_text(condition)):
                served |= self._words(condition)
            else:
                self._is_lazy = self.found.is_open = True
                served |= self._words(ast.Module(body, []))
        self._serve(served)
        self.found.refused += sorted(mentioned - served - self.found.names.keys())

    def look_for_tricks(self, tree: ast.Module) -> None:
        """Find the ways in which the module may add names, or modules, as it runs."""
        harmless = set(map(id, ast.walk(self._getattr))) if self._getattr else set()
        for node in ast.walk(tree):  # A node comes before those inside it.
            if id(node) in harmless:
                continue
            if isinstance(node, ast.Global):
                self._serve(node.names)
            elif _registers_modules(node):
                self.found.doubtful += _last_words(tree)
            elif _is_namespace(node):
                self.found.is_open = True
            harmless.update(map(id, self._harmless_parts(node)))
        self.found.doubtful = sorted(set(self.found.doubtful))

    def _harmless_parts(self, node: ast.AST) -> list[ast.AST]:
        """The parts of a node that only read a namespace, or that write known names to it."""
        if isinstance(node, ast.Compare):
            return list(node.comparators)
        if isinstance(node, ast.Attribute) and node.attr in _READS_ONLY:
            return [node.value]
        if isinstance(node, ast.Subscript) and _is_namespace(node.value):
            return [] if isinstance(node.ctx, ast.Store) else [node.value]
        if isinstance(node, ast.For) and self._is_table(node.iter) and self._words(node.iter):
            variable = dotted_name(node.target)
            writes = [inner for inner in ast.walk(node) if _is_entry_for(inner, variable)]
            self._serve(self._words(node.iter) if writes else ())
            return [part for inner in writes for part in ast.iter_child_nodes(inner)]
        if isinstance(node, _Function):
            # A function that registers a module also sets it on its parent. `doubtful` has those.
            if any(map(_registers_modules, ast.walk(node))):
                return list(filter(_is_namespace, ast.walk(node)))
            return [inner for inner in ast.walk(node) if _called(inner) in ("locals", "vars")]
        return []


def _inner_statements(node: ast.AST) -> Iterator[ast.stmt]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt):
            yield child
        elif isinstance(child, ast.ExceptHandler | ast.match_case):
            yield from child.body


def _branches(body: list[ast.stmt]) -> Iterator[tuple[ast.AST | None, list[ast.stmt]]]:
    """The paths through a module's `__getattr__`, each with the code that selects it."""
    for node in body:
        if isinstance(node, ast.If):
            yield node.test, node.body
            yield from _branches(node.orelse)
        elif isinstance(node, ast.Try) and node.orelse:
            yield ast.Module(node.body, []), node.orelse
        else:
            yield None, [node]


def _is_negated(condition: ast.AST | None) -> bool:
    """Whether a test holds one such as ``name not in table``."""
    parts = ast.walk(condition) if condition else ()
    return any(isinstance(part, ast.NotIn | ast.NotEq | ast.Not) for part in parts)


def _compares_text(condition: ast.AST) -> bool:
    if isinstance(condition, ast.BoolOp):
        return all(map(_compares_text, condition.values))
    if not isinstance(condition, ast.Compare) or not isinstance(condition.ops[0], ast.Eq | ast.In):
        return False
    return _is_written_out(condition.comparators[0])


def _is_written_out(value: ast.expr) -> bool:
    if isinstance(value, ast.List | ast.Tuple | ast.Set):
        return all(map(_is_written_out, value.elts))
    return isinstance(value, ast.Constant)


def _pairs(table: ast.Dict) -> Iterator[tuple[ast.expr | None, ast.expr]]:
    return zip(table.keys, table.values, strict=True)


def _first_of(item: ast.expr) -> ast.expr:
    """A row of a table starts with its name."""
    return item.elts[0] if isinstance(item, ast.Tuple) and item.elts else item


def _entries_without_a_value(table: ast.Dict) -> Iterator[str]:
    """JAX keeps a removed name in its table of deprecations, with a message and None."""
    for key, value in _pairs(table):
        last = value.elts[-1] if isinstance(value, ast.Tuple) and value.elts else None
        if isinstance(key, ast.Constant) and isinstance(last, ast.Constant) and last.value is None:
            yield str(key.value)


def _table_of(node: ast.expr) -> str:
    while isinstance(node, ast.Subscript):
        node = node.value
    return dotted_name(node)


def _is_star(node: ast.stmt) -> bool:
    return isinstance(node, ast.ImportFrom) and node.names[0].name == "*"


def _called(node: ast.AST) -> str:
    return dotted_name(node.func) if isinstance(node, ast.Call) else ""


def _is_own_entry(node: ast.Subscript) -> bool:
    """Whether it is ``sys.modules[__name__]``."""
    return dotted_name(node.value).endswith(".modules") and dotted_name(node.slice) == "__name__"


def _is_namespace(node: ast.AST) -> bool:
    """Whether an expression gives access to the module's own variables."""
    if isinstance(node, ast.Subscript):
        return _is_own_entry(node) and isinstance(node.ctx, ast.Load)
    if _called(node) in ("globals", "locals", "vars"):
        return not getattr(node, "args", None)
    return _called(node) == "exec"


def _is_entry_for(node: ast.AST, variable: str) -> bool:
    """Whether it is ``globals()[variable]``."""
    if not isinstance(node, ast.Subscript):
        return False
    return _is_namespace(node.value) and dotted_name(node.slice) == variable


def _registers_modules(node: ast.AST) -> bool:
    if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
        return dotted_name(node.value).endswith(".modules") and not _is_own_entry(node)
    if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Store):
        return dotted_name(node).endswith("__path__")
    return _called(node).endswith((".modules.setdefault", ".modules.update"))


def _last_words(tree: ast.Module) -> Iterator[str]:
    """The last part of each dotted name among a module's strings."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            word = node.value.rpartition(".")[2]
            if word.isidentifier():
                yield word
