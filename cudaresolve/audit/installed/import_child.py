"""Imports some modules, and reports on each. This runs in the user's Python, from 3.6 on.

Its arguments are a JSON file of trials, and the file to which it appends a line for each step.
"""

import importlib
import json
import os
import sys
import traceback


def describe(error: BaseException) -> object:
    """An exception and those behind it, innermost first."""
    chain = [error]
    while len(chain) < 10 and (chain[0].__cause__ or chain[0].__context__):
        chain.insert(0, chain[0].__cause__ or chain[0].__context__ or error)
    return [
        {
            "text": type(link).__name__ + ": " + " ".join(str(link).split())[:400],
            "module": getattr(link, "name", None) if isinstance(link, ImportError) else None,
            "files": [frame.filename for frame in traceback.extract_tb(link.__traceback__)],
        }
        for link in chain
    ]


def try_first_use(statement: str, module: str) -> None:
    """A release that does not have the part in question at all is not at fault."""
    try:
        exec(statement, {})
    except ModuleNotFoundError as error:
        if not (error.name or "").startswith(module + ".") or str(error.name) not in statement:
            raise


def main() -> None:
    """A line before each trial names the one that is to blame if the process dies."""
    with open(sys.argv[1], encoding="utf-8") as file:
        trials = json.load(file)
    with open(sys.argv[2], "a", buffering=1, encoding="utf-8") as report:
        del sys.argv[1:], sys.path[0]
        for project, module, statements in trials:
            report.write(json.dumps([project, "started"]) + "\n")
            failure = None
            try:
                importlib.import_module(module)
                for statement in statements:
                    try_first_use(statement, module)
            except BaseException as error:
                failure = describe(error)
            report.write(json.dumps([project, failure]) + "\n")
    os._exit(0)  # A thread that some import started must not keep the process alive.


if __name__ == "__main__":
    main()
