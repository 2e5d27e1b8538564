"""What a module imports, and which names it takes from those imports, read from its source."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple

from cudaresolve.exports.syntax import absolute, dotted_name, is_for_type_checkers, parse

_FORGIVING = {"ImportError", "ModuleNotFoundError", "AttributeError", "Exception", "BaseException"}
_IMPORT_LINE = re.compile(
    r"^([ \t]*)(import [\w., ]+|from [\w.]+ import (?:\([^()]{0,5000}\)|[\w., *]+))", re.MULTILINE
)
_IS_INSTALLED = re.compile(r"_?is_(\w+)_available")

_Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


class Guard(Enum):
    """What has to hold for a line to run, or lets the program go on if it fails."""

    NONE = "none"
    SCRIPT = "script"
    """It is under ``if __name__ == "__main__"``."""
    INSTALLED = "installed"
    """It uses peft under ``if is_peft_available()``, or the like."""
    TRY = "try"
    CONDITION = "condition"
    TYPING = "typing"


class Use(NamedTuple):
    """One module, or one name in a module, that some code relies on."""

    module: str
    name: str = ""
    """Empty for ``import module``. An attribute may have dots, as ``linalg.det`` of numpy."""
    level: int = 0
    """The number of leading dots of a relative import."""
    line: int = 0
    in_function: bool = False
    guard: Guard = Guard.NONE
    is_attribute: bool = False
    """True for ``np.float``, and false for ``from numpy import float``."""

    @property
    def path(self) -> str:
        """The module and the name together."""
        return ".".join(part for part in (self.module, self.name) if part and part != "*")

    @property
    def is_optional(self) -> bool:
        """Whether the code may well run without it."""
        return self.guard not in (Guard.NONE, Guard.SCRIPT)

    @property
    def runs_on_import(self) -> bool:
        """Whether importing the module is certain to fail without it."""
        return self.guard is Guard.NONE and not self.in_function

    def absolute(self, package: str) -> Use:
        """The same use with no relative level, for code that lies in `package`."""
        return self._replace(module=absolute(self.module, self.level, package), level=0)


def read_uses(source: bytes | str, bodies: bool = True) -> list[Use]:
    """Every use in a module, in the order of its lines. `bodies` is whether functions are read.

    Of a file that does not parse, such as one for Python 2, only the import lines are read.
    """
    tree = parse(source)
    if tree:
        try:
            return _Reader(bodies).read(tree)
        except RecursionError:
            pass
    return _import_lines(source)


def _import_lines(source: bytes | str) -> list[Use]:
    text = source if isinstance(source, str) else source.decode("utf-8-sig", errors="replace")
    uses = []
    line, counted_to = 1, 0
    for found in _IMPORT_LINE.finditer(text):
        line += text.count("\n", counted_to, found.start())
        counted_to = found.start()
        indent, statement = found.groups()
        guard = Guard.CONDITION if indent else Guard.NONE
        tree = parse(statement)
        if tree:
            uses += [use._replace(line=line, guard=guard) for use in _Reader(False).read(tree)]
    return uses


class _Reader(ast.NodeVisitor):
    """Walks one module, and keeps track of which variables stand for something imported."""

    def __init__(self, bodies: bool):
        self._bodies = bodies
        self._uses: list[Use] = []
        self._aliases: dict[str, Use] = {}
        self._assigned: set[str] = set()
        self._tried: set[str] = set()
        self._functions: list[tuple[_Function, Guard]] = []
        self._guard = Guard.NONE
        self._available = ""
        """The module that the innermost ``if is_x_available()`` asks about."""
        self._in_function = False
        self._evaluates_annotations = True

    def read(self, tree: ast.Module) -> list[Use]:
        self._visit_all(tree.body)
        self._read_functions()
        # Code that sets `np.float = float` itself does not need NumPy to have it.
        needed = {use: None for use in self._uses if use.path not in self._assigned}
        return sorted(needed, key=lambda use: use.line)

    def _read_functions(self) -> None:
        """A body runs after its module has been imported, so it sees all of its imports."""
        functions, outer = self._functions, self._aliases
        self._in_function = True
        for function, guard in functions:
            self._functions, self._aliases, self._guard = [], dict(outer), guard
            for parameter in ast.walk(function.args):
                if isinstance(parameter, ast.arg):
                    self._aliases.pop(parameter.arg, None)
            if isinstance(function, ast.Lambda):
                self.visit(function.body)
            else:
                self._visit_all(function.body)
            self._read_functions()

    def _visit_all(self, nodes: Iterable[ast.AST | None], guard: Guard = Guard.NONE) -> None:
        before = self._guard
        self._guard = _stronger(before, guard)
        for node in nodes:
            if node:
                self.visit(node)
        self._guard = before

    def _note(self, use: Use, node: ast.stmt | ast.expr) -> Use:
        guard = self._guard
        if guard is Guard.INSTALLED and use.module.partition(".")[0] != self._available:
            guard = Guard.CONDITION
        guard = _stronger(use.guard, guard)
        # A handler may put a stand-in in the place of what failed, which is then imported again.
        if guard is Guard.TRY:
            self._tried.add(use.path)
        elif use.path in self._tried and not use.is_attribute:
            guard = _stronger(guard, Guard.TRY)
        use = use._replace(line=node.lineno, in_function=self._in_function, guard=guard)
        self._uses.append(use)
        return use

    def visit_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            use = self._note(Use(alias.name), node)
            if alias.asname:
                self._aliases[alias.asname] = use
            else:
                top = alias.name.partition(".")[0]
                self._aliases.setdefault(top, use._replace(module=top))

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        for alias in node.names:
            if (node.module, alias.name) == ("__future__", "annotations"):
                self._evaluates_annotations = False
            use = self._note(Use(node.module or "", alias.name, node.level), node)
            self._aliases[alias.asname or alias.name] = use

    def visit_Attribute(self, node: ast.Attribute) -> None:
        variable, _, rest = dotted_name(node).partition(".")
        if not variable:
            self.visit(node.value)
        elif variable in self._aliases:
            imported = self._aliases[variable]
            name = f"{imported.name}.{rest}".lstrip(".")
            use = imported._replace(name=name, is_attribute=True)
            if isinstance(node.ctx, ast.Load):
                self._note(use, node)
            else:
                self._assigned.add(use.path)

    def visit_Name(self, node: ast.Name) -> None:
        if not isinstance(node.ctx, ast.Load):
            self._aliases.pop(node.id, None)

    def visit_Constant(self, node: ast.Constant) -> None:
        """The base class spends much time here on node types that Python has retired."""

    def visit_Assign(self, node: ast.Assign) -> None:
        self._visit_all([node.value, *node.targets])

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        self._annotations([node.annotation])
        self._visit_all([node.value, node.target])

    def _annotations(self, nodes: Iterable[ast.expr | None]) -> None:
        is_evaluated = self._evaluates_annotations and not self._in_function
        self._visit_all(nodes, Guard.NONE if is_evaluated else Guard.TYPING)

    def _function(self, node: _Function) -> None:
        arguments = node.args
        self._visit_all([*arguments.defaults, *arguments.kw_defaults])
        if not isinstance(node, ast.Lambda):
            self._visit_all(node.decorator_list)
            parameters = [*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs]
            self._annotations([node.returns, *(one.annotation for one in parameters)])
            self._aliases.pop(node.name, None)
        if self._bodies:
            self._functions.append((node, self._guard))

    visit_FunctionDef = visit_AsyncFunctionDef = visit_Lambda = _function

    def visit_ClassDef(self, node: ast.ClassDef) -> None:
        outer = dict(self._aliases)
        self.generic_visit(node)
        self._aliases = outer
        self._aliases.pop(node.name, None)

    def _comprehension(
        self, node: ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
    ) -> None:
        outer = dict(self._aliases)
        self._visit_all(node.generators)
        results = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
        self._visit_all(results, Guard.CONDITION)
        self._aliases = outer

    visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp = _comprehension

    def visit_If(self, node: ast.If) -> None:
        self.visit(node.test)
        outer, self._available = self._available, self._asks_for(node.test)
        self._visit_all(node.body, Guard.INSTALLED if self._available else _guard_of(node.test))
        self._available = outer
        self._visit_all(node.orelse, Guard.CONDITION)

    def _asks_for(self, test: ast.expr) -> str:
        """The module whose presence a test is about, as in ``is_x_available()`` or ``if x``."""
        # With arguments, a call may ask about a version too.
        if isinstance(test, ast.Call) and not (test.args or test.keywords):
            found = _IS_INSTALLED.fullmatch(dotted_name(test.func))
            return found[1] if found else ""
        if isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.IsNot):
            test = test.left
        imported = self._aliases.get(dotted_name(test))
        return imported.module if imported and imported.guard is Guard.INSTALLED else ""

    def visit_IfExp(self, node: ast.IfExp) -> None:
        self.visit(node.test)
        self._visit_all([node.body, node.orelse], Guard.CONDITION)

    def visit_BoolOp(self, node: ast.BoolOp) -> None:
        self.visit(node.values[0])
        self._visit_all(node.values[1:], Guard.CONDITION)

    def visit_match_case(self, node: ast.match_case) -> None:
        self._visit_all(node.body, Guard.CONDITION)

    def visit_Try(self, node: ast.Try) -> None:
        is_forgiven = any(map(_forgives, node.handlers))
        self._visit_all(node.body, Guard.TRY if is_forgiven else Guard.NONE)
        tried = {name: use for name, use in self._aliases.items() if use.guard is Guard.TRY}
        self._visit_all([*node.handlers, *node.orelse], Guard.CONDITION)
        for name, use in tried.items():
            # After `except ImportError: mp = None`, mp is the module wherever that is installed.
            if name not in self._aliases and "." not in use.path and not use.level:
                self._aliases[name] = use._replace(guard=Guard.INSTALLED)
        self._visit_all(node.finalbody)

    def visit_With(self, node: ast.With) -> None:
        self._visit_all(node.items)
        is_forgiven = any(_swallows_errors(item.context_expr) for item in node.items)
        self._visit_all(node.body, Guard.TRY if is_forgiven else Guard.NONE)


_GUARDS = list(Guard)


def _stronger(first: Guard, second: Guard) -> Guard:
    return first if second is Guard.NONE else max(first, second, key=_GUARDS.index)


def _guard_of(test: ast.expr) -> Guard:
    if is_for_type_checkers(test):
        return Guard.TYPING
    if isinstance(test, ast.Compare) and dotted_name(test.left) == "__name__":
        return Guard.SCRIPT if isinstance(test.ops[0], ast.Eq) else Guard.CONDITION
    return Guard.CONDITION


def _forgives(handler: ast.ExceptHandler) -> bool:
    """Whether a handler lets the program go on after a failed import."""
    only_complains = not any(map(_imports, handler.body))
    if isinstance(handler.body[-1], ast.Raise) and only_complains:
        return False
    if handler.type is None:
        return True
    return any(dotted_name(node) in _FORGIVING for node in ast.walk(handler.type))


def _imports(statement: ast.stmt) -> bool:
    return any(isinstance(node, ast.Import | ast.ImportFrom) for node in ast.walk(statement))


def _swallows_errors(context: ast.expr) -> bool:
    """Whether a `with` is one such as ``suppress(ImportError)`` or optuna's ``try_import()``."""
    called = dotted_name(context.func) if isinstance(context, ast.Call) else ""
    return "suppress" in called or "import" in called.lower()
