"""The command line: a module for each command, and the only place that prints.

A command's module has `configure(parser)` and `run(args) -> exit code`, and is imported only
when that command is given.
"""

from __future__ import annotations

import argparse
import gc
import os
import sys
from functools import partial
from importlib import import_module

from cudaresolve import __version__

COMMANDS = {
    "lock": "resolve requirements to a hashed lock whose kernels run on the target",
    "detect": "show this machine's target, or save it as a profile",
    "inspect": "show what a wheel holds, and which GPUs and drivers run it",
    "check": "judge an existing lock against a target",
    "install": "lock, then install with pip or uv",
    "doctor": "judge an installed environment, or explain an error log",
    "toolchain": "check that this machine's nvcc can build for the target",
    "why": "explain why a package has its version, and not each newer one",
    "db": "show, build or update the database of measured wheels",
}

_BROKEN_PIPE = 141
_EXIT_CODES = (
    "exit codes: 0 fine; 1 no solution, or incompatible; 2 bad input or usage;"
    " 3 could not finish or could not check"
)


def program() -> None:
    """The console script. A run makes few cycles, so looking for them is mostly wasted time."""
    gc.set_threshold(500_000)
    if {*sys.argv[1:2]} & COMMANDS.keys() - {"detect"}:
        from cudaresolve.cli.addresses import remember_addresses

        remember_addresses()
    code = main()
    if code == _BROKEN_PIPE:
        os._exit(code)  # Native threads that were cut off mid-work can crash an orderly exit.
    gc.freeze()
    sys.exit(code)


def main(argv: list[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    # Asking the terminal for its width takes a tenth of the start-up time.
    width = None if {"-h", "--help"} & set(words) else 98
    formatter = partial(argparse.HelpFormatter, width=width)
    parser = argparse.ArgumentParser(
        prog="cudaresolve",
        formatter_class=formatter,
        description="Lock Python requirements to wheels whose CUDA kernels run on your GPU.",
        epilog=_EXIT_CODES,
    )
    parser.add_argument("--version", action="version", version=f"cudaresolve {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(
            name, help=summary, description=summary, allow_abbrev=False, formatter_class=formatter
        )
        if words[:1] == [name]:
            module = import_module(f"cudaresolve.cli.{name}")
            module.configure(command)
            command.set_defaults(run=module.run)
    return _run(parser.parse_args(words), words)


def _for_conda(args: argparse.Namespace, words: list[str]) -> argparse.Namespace:
    """conda input has its own module for the command, which takes the flags that apply to it."""
    from cudaresolve.cli.conda_input import is_conda
    from cudaresolve.conda import extra
    from cudaresolve.errors import InputError

    if not is_conda(args):
        return args
    if args.command != "inspect":
        extra.require()
    module = import_module(f"cudaresolve.cli.conda_{args.command}")
    parser = argparse.ArgumentParser(prog=f"cudaresolve {args.command}", allow_abbrev=False)
    module.configure(parser)
    parser.set_defaults(run=module.run)
    own, rest = parser.parse_known_args(words[1:])
    if rest:
        raise InputError(f"{rest[0]} does not apply to conda input")
    return own


def _run(args: argparse.Namespace, words: list[str]) -> int:
    from cudaresolve.cli.interrupts import promptly
    from cudaresolve.cli.output import report_error, say
    from cudaresolve.errors import CudaResolveError

    try:
        with promptly():
            args = _for_conda(args, words)
            code: int = args.run(args)
        sys.stdout.flush()
    except CudaResolveError as error:
        report_error(error, getattr(args, "json", False))
        return error.exit_code
    except KeyboardInterrupt:
        say("interrupted")
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BROKEN_PIPE
    return code
