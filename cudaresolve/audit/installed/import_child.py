"""Imports one project, and reports how that went. This runs in the user's Python, from 3.6 on.

Its arguments are the trial as JSON, and the file to which it writes the report.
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
            "text": type(link).__name__ + ": " + " ".join(str(link).split())[:600],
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
    """With no report, the parent knows that the process died."""
    trial, path = json.loads(sys.argv[1]), sys.argv[2]
    del sys.argv[1:], sys.path[0]
    own_process = os.getpid()
    failure = None
    try:
        for module in trial["modules"]:
            importlib.import_module(module)
        for statement in trial["first_uses"]:
            try_first_use(statement, trial["modules"][0])
    except BaseException as error:
        failure = describe(error)
    if os.getpid() == own_process:  # A daemon that an import has forked must not report too.
        with open(path, "w", encoding="utf-8") as report:
            json.dump({"failure": failure}, report)
    sys.stdout.flush()
    os._exit(0)  # A thread that some import started must not keep the process alive.


if __name__ == "__main__":
    main()
