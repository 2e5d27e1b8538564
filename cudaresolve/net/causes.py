"""The real cause of a failed request, inside the wrappers that requests and urllib3 add."""

from __future__ import annotations


def innermost(error: BaseException) -> BaseException:
    """The first error of a chain."""
    while True:
        inner = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
        if inner is None and error.args and isinstance(error.args[0], BaseException):
            inner = error.args[0]  # urllib3 wraps some errors without raising the wrapper.
        if inner is None:
            return error
        error = inner


def root_cause(error: BaseException) -> str:
    """The words of the first error of a chain."""
    from http.client import IncompleteRead

    error = innermost(error)
    if isinstance(error, IncompleteRead):
        return "the answer ended early"
    return getattr(error, "strerror", None) or str(error)
