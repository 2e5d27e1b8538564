"""Starting the user's command in an environment, and telling which script that command runs."""

from __future__ import annotations

import os

TYPE_CHECKING = False  # Importing typing would slow down every command's start.
if TYPE_CHECKING:
    from collections.abc import Sequence


def entry_of(command: Sequence[str]) -> str | None:
    """The script that a command runs, as in ``torchrun train.py``; or ``-m NAME`` for a module."""
    for before, word in zip(["", *command], command, strict=False):
        if before == "-c":
            return None
        if word.endswith((".py", ".sh")) and os.path.isfile(word):
            return word
    for before, word in zip(["", *command], command, strict=False):
        if before == "-m":
            return f"-m {word}"
    return None


def variables_for(python: str, prefix: str, paths: Sequence[str]) -> dict[str, str]:
    """The variables of an activated environment. `paths` are for the project's own modules."""
    variables = dict(os.environ)
    variables.pop("PYTHONHOME", None)
    programs = [os.path.dirname(python)]
    if os.path.isdir(os.path.join(prefix, "conda-meta")):
        variables.pop("VIRTUAL_ENV", None)
        variables["CONDA_PREFIX"] = prefix
        if os.name == "nt":
            programs += [os.path.join(prefix, name) for name in ("Scripts", r"Library\bin")]
    elif os.path.isfile(os.path.join(prefix, "pyvenv.cfg")):
        variables["VIRTUAL_ENV"] = prefix
    variables["PATH"] = os.pathsep.join([*programs, *os.get_exec_path()])
    if paths:
        own = variables.get("PYTHONPATH")
        variables["PYTHONPATH"] = os.pathsep.join([own, *paths] if own else paths)
    return variables


def words_for(command: Sequence[str], python: str) -> list[str]:
    """A bare script is given to Python, and a base Python need not be called ``python``."""
    if command[0].endswith(".py") and os.path.isfile(command[0]):
        return [python, *command]
    if command[0] in ("python", "python3"):
        return [python, *command[1:]]
    return list(command)


def become(words: Sequence[str], variables: dict[str, str]) -> int:
    """Replace this process with a program. Windows cannot, and so waits for it."""
    import signal

    if os.name == "nt":
        import shutil
        import subprocess

        signal.signal(signal.SIGINT, lambda *ignored: None)  # The program gets Ctrl-C itself.
        program = shutil.which(words[0], path=variables["PATH"]) or words[0]
        return subprocess.call([program, *words[1:]], env=variables)
    # Python ignores these for its own sake, and a program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    return os.execvpe(words[0], list(words), variables)
