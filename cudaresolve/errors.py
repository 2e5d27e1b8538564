"""The errors that cudaresolve raises. Each one decides an exit code."""

from collections.abc import Iterable


class CudaResolveError(Exception):
    """Base of every expected failure: a headline, supporting lines, and things to try."""

    exit_code = 3

    def __init__(self, message: str, *, details: Iterable[str] = (), hints: Iterable[str] = ()):
        super().__init__(message)
        self.message = message
        self.details = tuple(details)
        self.hints = tuple(hints)

    def __str__(self) -> str:
        details = (f"  {line}" for line in self.details)
        return "\n".join([self.message, *details, *(f"hint: {hint}" for hint in self.hints)])


class IncompatibleError(CudaResolveError):
    """It is established that no lock exists, or that something cannot run on the target."""

    exit_code = 1


class InputError(CudaResolveError):
    """A flag, file or requirement is wrong."""

    exit_code = 2


class UnfinishedError(CudaResolveError):
    """The answer is unknown: something could not be fetched, read or searched to the end."""

    exit_code = 3


class ArchiveError(UnfinishedError):
    """An archive or a binary inside it is damaged, or is past a limit."""
