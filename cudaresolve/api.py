"""The Python API. docs/api.md describes it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from datetime import date, datetime, timezone
from os import PathLike, fspath

from packaging.requirements import InvalidRequirement, Requirement

from cudaresolve.errors import InputError
from cudaresolve.formats.inputs import Inputs, read_inputs
from cudaresolve.index.files import normalize
from cudaresolve.progress import Progress
from cudaresolve.resolve.locking import make_lock
from cudaresolve.resolve.request import Line, Request
from cudaresolve.resolve.result import Lock
from cudaresolve.target.declare import Declaration
from cudaresolve.target.model import Target
from cudaresolve.workspace import Settings, Workspace


def make_target(
    gpus: str | Sequence[str] = (),
    driver: str | None = None,
    *,
    driver_cuda: str | None = None,
    python_version: str | None = None,
    platform: str | None = None,
    glibc: str | None = None,
    system_cuda: str | None = None,
) -> Target:
    """The values are those of the flags of the same names. What is left out is detected."""
    names = (gpus,) if isinstance(gpus, str) else tuple(gpus)
    return Declaration(
        names, driver, driver_cuda, python_version, platform, glibc, system_cuda
    ).target()


def lock(
    requirements: str | Iterable[str] = (),
    target: Target | None = None,
    *,
    files: Iterable[str | PathLike[str]] = (),
    constraints: Iterable[str] = (),
    exclude_newer: str | date | None = None,
    strict: bool = False,
    cpu_ok: Iterable[str] = (),
    without: Iterable[str] = (),
    settings: Settings | None = None,
    progress: Progress | None = None,
) -> Lock:
    """Lock `requirements`, such as ``["torch>=2.4"]``, and whatever `files` hold.

    Raises `IncompatibleError` where no lock exists, `InputError` for bad input, and
    `UnfinishedError` where the answer could not be established.
    """
    inputs = read_inputs([fspath(file) for file in files])
    inputs.requirements[:0] = lines(
        [requirements] if isinstance(requirements, str) else requirements
    )
    inputs.constraints += lines(constraints)
    with Workspace(settings or Settings(), inputs.index, progress) as workspace:
        request = make_request(
            inputs,
            workspace,
            exclude_newer=exclude_newer,
            strict=strict,
            cpu_ok=cpu_ok,
            without=without,
        )
        return make_lock(request, target or make_target(), workspace)


def lines(texts: Iterable[str]) -> list[Line]:
    try:
        return [Line(Requirement(text), "requirements", n) for n, text in enumerate(texts, 1)]
    except InvalidRequirement as error:
        headline, *details = str(error).splitlines()
        raise InputError(f"not a requirement: {headline}", details=details) from error


def make_request(
    inputs: Inputs,
    workspace: Workspace,
    *,
    exclude_newer: str | date | None = None,
    strict: bool = False,
    cpu_ok: Iterable[str] = (),
    without: Iterable[str] = (),
    allow_build: Iterable[str] = (),
) -> Request:
    return Request(
        tuple(inputs.requirements),
        tuple(inputs.constraints),
        pre=workspace.options.pre,
        exclude_newer=cutoff(str(exclude_newer)) if exclude_newer else None,
        strict=strict,
        cpu_ok=frozenset(map(normalize, cpu_ok)),
        without=frozenset(map(normalize, without)),
        allow_build=frozenset(map(normalize, allow_build)),
    )


def cutoff(text: str) -> str:
    """The first instant that is too new. A date alone includes that whole day, in UTC."""
    try:
        moment = datetime.fromisoformat(text.replace("Z", "+00:00"))
    except ValueError:
        raise InputError(f"{text!r} is not a date, such as 2026-12-31") from None
    if len(text) <= len("2026-12-31"):
        return f"{moment.date()}T24"
    in_utc = moment.astimezone(timezone.utc) if moment.tzinfo else moment
    return in_utc.strftime("%Y-%m-%dT%H:%M:%S")
