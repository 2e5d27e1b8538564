"""The command line. It turns flags into a job's arguments, and the job's result into text.

A command's module has `configure(parser)` and `run(args) -> exit code`, and is imported only
when that command is given.
"""

from __future__ import annotations

import errno
import gc
import io
import os
import signal
import sys

from cudaresolve._version import __version__

TYPE_CHECKING = False  # Importing typing would slow down every command's start.
if TYPE_CHECKING:
    import argparse

COMMANDS = {
    "run": "run a command in this project's environment, and make that first if need be",
    "install": "install packages that run on this GPU, and prove that they import",
    "lock": "write a pinned, hashed lock whose kernels run on a given GPU and driver",
    "check": "say whether an existing lock runs on a given GPU and driver",
    "doctor": "find what is wrong with an environment, or explain an error log",
    "why": "explain why a package has its version, and not each newer one",
    "inspect": "show which GPUs and drivers run a lock or a wheel, and what it holds",
    "detect": "show this machine's GPU, driver and Python, or save them as a profile",
    "toolchain": "check or fetch a CUDA toolkit that can build for the GPU",
    "db": "show, build or update the database of measured wheels",
    "completion": "print a script that completes commands and flags in your shell",
}
_BAD_INPUT, _UNFINISHED, _INTERRUPTED, _BROKEN_PIPE = 2, 3, 130, 141
_EXIT_CODES = (
    "exit codes: 0 fine; 1 no solution, or incompatible; 2 bad input or usage;"
    " 3 could not finish or could not check"
)


class _Terminated(KeyboardInterrupt):
    """A signal asked the program to end. As after Ctrl-C, unfinished changes are undone first."""


def _terminate(number: int, frame: object) -> None:
    raise _Terminated(number)


def program() -> None:
    """The console script."""
    for name in ("SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) == signal.SIG_DFL:  # nohup must keep its effect.
            signal.signal(number, _terminate)
    gc.set_threshold(500_000)  # A run makes few cycles, so looking for them is mostly wasted time.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    code = main()
    # An orderly exit waits for stalled downloads, and py-rattler's threads can crash it.
    os._exit(code)


def make_parser(command: str | None) -> argparse.ArgumentParser:
    """The parser, with the flags of one command."""
    # These are imported here, where `main` catches a Ctrl-C.
    from importlib import import_module

    from cudaresolve.cli.parser import CommandParser, Parser

    parser = Parser(
        prog="cudaresolve",
        description="lock and install Python packages whose CUDA kernels run on your GPU",
        epilog=_EXIT_CODES,
    )
    parser.add_argument("--version", action="version", version=f"cudaresolve {__version__}")
    parser.set_defaults(verbose=False)
    commands = parser.add_subparsers(
        prog=parser.prog,
        dest="command",
        metavar="COMMAND",
        required=True,
        parser_class=CommandParser,
    )
    for name, summary in COMMANDS.items():
        own = commands.add_parser(name, description=summary)
        if name == command:
            module = import_module(f"cudaresolve.cli.{name}")
            module.configure(own)
            own.set_defaults(run=module.run)
    return parser


def main(argv: list[str] | None = None) -> int:
    """Run one command, and return its exit code. Only a verdict gives 1."""
    words = sys.argv[1:] if argv is None else argv
    try:
        code = _by_memory(words)
        if code is None:
            args = make_parser(words[0] if words else None).parse_args(words)
            args.words = words
            code = _run(args)
        sys.stdout.flush()
    except _Terminated as stop:
        return _last_words("terminated", 128 + stop.args[0])
    except KeyboardInterrupt:
        return _last_words("interrupted", _INTERRUPTED)
    except BrokenPipeError:
        return _BROKEN_PIPE
    except OSError as error:
        about = f"{error.filename}: " if error.filename else ""
        code = _BAD_INPUT if error.errno == errno.ENAMETOOLONG else _UNFINISHED
        return _last_words(f"error: {about}{error.strerror or error}", code)
    except Exception as error:
        if os.environ.get("CUDARESOLVE_DEBUG"):
            raise
        text = f"error: cudaresolve failed on {type(error).__name__}: {str(error)[:300]}"
        hint = "hint: this is a fault in cudaresolve; CUDARESOLVE_DEBUG=1 shows where, for a report"
        return _last_words(text, _UNFINISHED, hint)
    return code


def _by_memory(words: list[str]) -> int | None:
    """The exit code of a command whose work has been done before, and still stands."""
    if words[:1] not in (["run"], ["install"]):
        return None
    from cudaresolve.cli import shortcut

    return shortcut.take(words)


def _last_words(text: str, code: int, *more: str) -> int:
    from contextlib import suppress

    from cudaresolve.cli.printing import say
    from cudaresolve.net.credentials import masked

    with suppress(OSError):
        say(masked(text), *more)
    return code


def _run(args: argparse.Namespace) -> int:
    from cudaresolve.cli.printing import report_error
    from cudaresolve.errors import CudaResolveError, InputError
    from cudaresolve.files import pipes_remembered

    try:
        try:
            os.getcwd()
        except FileNotFoundError:
            raise InputError("the working folder no longer exists") from None
        with pipes_remembered():
            code: int = args.run(args)
    except CudaResolveError as error:
        report_error(error, getattr(args, "json", False))
        return error.exit_code
    return code
