"""Imports one project, and reports how that went. This runs in the user's Python, from 3.6 on.

Its argument is a JSON file with a trial, beside which it writes the report. Given a framework's
name too, it imports that once, and forks for each trial that the file will list.
"""

import ast
import importlib
import json
import os
import sys
import time
import traceback

FORKED_SECONDS = 180


class Watcher:
    """Notes which modules are looked for, and stops where a framework is about to be imported.

    All that comes before has then been tried in a fresh process. What follows is tried in a copy
    of one that has imported the framework, which spares each project the seconds that this takes.
    """

    def __init__(self, path: str, frameworks: "list[str]"):
        self.path = path
        self.frameworks = frameworks
        self.looked_for: "set[str]" = set()  # noqa: UP037
        self.variables = dict(os.environ)

    def find_spec(self, name: str, *others: object) -> None:
        """Only a submodule shows an import. Some code merely asks whether a package is there."""
        top, dot, _ = name.partition(".")
        self.looked_for.add(top)
        if dot and top in self.frameworks:
            self.frameworks = []
            # A variable that was set may be meant for the framework.
            if os.environ == self.variables:
                report(self.path, {"framework": top})


def report(path: str, outcome: object) -> None:
    """End at once, as a thread that some import started would keep the process alive."""
    with open(path + ".report", "w", encoding="utf-8") as file:
        json.dump(outcome, file)
    sys.stdout.flush()
    os._exit(0)


def describe(error: BaseException) -> object:
    """An exception and those behind it, innermost first."""
    chain = [error]
    while len(chain) < 10 and (chain[0].__cause__ or chain[0].__context__):
        chain.insert(0, chain[0].__cause__ or chain[0].__context__ or error)
    stacks = [traceback.extract_tb(link.__traceback__) for link in chain]
    return [
        {
            "text": type(link).__name__ + ": " + " ".join(str(link).split())[:600],
            "module": getattr(link, "name", None) if isinstance(link, ImportError) else None,
            "files": [frame.filename for frame in frames],
            "lines": [(frame.line or "").partition(" ")[0] for frame in frames],
        }
        for link, frames in zip(chain, stacks)
    ]


def try_first_use(statement: str, module: str) -> None:
    """A release that does not have the part in question at all is not at fault."""
    try:
        exec(statement, {})
    except ModuleNotFoundError as error:
        if not (error.name or "").startswith(module + ".") or str(error.name) not in statement:
            raise


def prepares_imports(statement: ast.stmt) -> bool:
    """Whether a line of a script is an import, or one that may tell imports where to look."""
    if isinstance(statement, ast.Try):
        return all(map(prepares_imports, statement.body))
    if isinstance(statement, (ast.Expr, ast.Assign)):
        words = ast.dump(statement)
        is_about_the_path = "id='sys'" in words and "attr='path'" in words
        is_assignment = isinstance(statement, ast.Assign)
        return is_about_the_path or (is_assignment and "id='__file__'" in words)
    return isinstance(statement, (ast.Import, ast.ImportFrom))


def import_as_script(path: str, package: str) -> None:
    """Run the imports at the top of a script, and none of its work."""
    with open(path, "rb") as file:
        tree = ast.parse(file.read(), path)
    scope = {"__file__": path, "__name__": "__imports__", "__package__": package}
    for statement in list(filter(prepares_imports, tree.body)):
        tree.body = [statement]
        try:
            exec(compile(tree, path, "exec"), scope)
        except NameError:
            if isinstance(statement, (ast.Import, ast.ImportFrom)):
                raise  # Any other line may use a name from one that was passed over.


def carry_out(path: str, watcher: Watcher) -> None:
    """With no report, the parent knows that the process died."""
    with open(path, encoding="utf-8") as file:
        trial = json.load(file)
    own_process, failure = os.getpid(), None
    os.chdir(trial["folder"])
    sys.path[:0] = trial["paths"]
    try:
        for module in trial["modules"]:
            importlib.import_module(module)
        for statement in trial["first_uses"]:
            try_first_use(statement, trial["modules"][0])
        if trial["script"]:
            import_as_script(trial["script"], trial["package"])
    except BaseException as error:
        failure = describe(error)
    if os.getpid() != own_process:
        os._exit(0)  # This is a daemon that an import has forked.
    # Asking a lazy module for an attribute would make it import more.
    modules = [one for one in list(sys.modules.values()) if issubclass(type(one), type(sys))]
    spaces = [object.__getattribute__(module, "__dict__") for module in modules]
    files = [space["__file__"] for space in spaces if isinstance(space.get("__file__"), str)]
    report(path, {"failure": failure, "looked_for": sorted(watcher.looked_for), "files": files})


def serve(path: str, framework: str, watcher: Watcher) -> None:
    """Carry out each listed trial in a copy of this process."""
    import signal

    importlib.import_module(framework)
    parent = os.getppid()
    while not os.path.exists(path):
        time.sleep(0.02)
        if os.getppid() != parent:
            return
    with open(path, encoding="utf-8") as file:
        listing = json.load(file)
    running: set[int] = set()
    for trial in listing["trials"]:
        while len(running) >= listing["at_once"]:
            running.discard(os.wait()[0])
        child = os.fork()
        if not child:
            signal.alarm(FORKED_SECONDS)
            carry_out(trial, watcher)
        running.add(child)
    while running:
        running.discard(os.wait()[0])


def main() -> None:
    """After the file come ``try`` and the frameworks to stop at, or ``serve`` and one."""
    path, task, *frameworks = sys.argv[1:]
    del sys.argv[1:], sys.path[0]
    watcher = Watcher(path, frameworks if task == "try" else [])
    sys.meta_path.insert(0, watcher)
    if task == "try":
        carry_out(path, watcher)
    serve(path, frameworks[0], watcher)
    os._exit(0)


if __name__ == "__main__":
    main()
