"""The Python API. docs/api.md describes it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import date, datetime, timezone
from os import PathLike, fspath

from cudaresolve.errors import InputError
from cudaresolve.formats.input_lines import requirement
from cudaresolve.formats.inputs import Inputs, read_inputs
from cudaresolve.index.credentials import bare
from cudaresolve.index.files import normalize
from cudaresolve.index.settings import pip_constraints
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
    overrides: Iterable[str] = (),
    extras: Sequence[str] = (),
    groups: Sequence[str] = (),
    exclude_newer: str | date | None = None,
    strict: bool = False,
    cpu_ok: Iterable[str] = (),
    without: Iterable[str] = (),
    allow_build: Iterable[str] = (),
    settings: Settings | None = None,
    progress: Progress | None = None,
) -> Lock:
    """Lock `requirements`, such as ``["torch>=2.4"]``, and whatever `files` hold.

    Raises `IncompatibleError` where no lock exists, `InputError` for bad input, and
    `UnfinishedError` where the answer could not be established.
    """
    settings, target = settings or Settings(), target or make_target()
    names = [fspath(file) for file in files]
    inputs = read_inputs(
        names, pip_constraints(), extras=extras, groups=groups, offline=settings.offline
    )
    inputs.requirements[:0] = lines(
        [requirements] if isinstance(requirements, str) else requirements
    )
    inputs.constraints += lines(constraints)
    inputs.overrides += lines(overrides)
    with Workspace(settings, inputs.index, progress) as workspace:
        request = make_request(
            inputs,
            workspace,
            target=lambda: target,
            exclude_newer=exclude_newer,
            strict=strict,
            cpu_ok=cpu_ok,
            without=without,
            allow_build=allow_build,
        )
        return make_lock(request, target, workspace)


def lines(texts: Iterable[str]) -> list[Line]:
    try:
        return [Line(requirement(text), "requirements", n) for n, text in enumerate(texts, 1)]
    except ValueError as error:
        headline, *details = bare(str(error)).splitlines()
        raise InputError(f"not a requirement: {headline}", details=details) from None


def make_request(
    inputs: Inputs,
    workspace: Workspace,
    *,
    target: Callable[[], Target] = make_target,
    exclude_newer: str | date | None = None,
    strict: bool = False,
    cpu_ok: Iterable[str] = (),
    without: Iterable[str] = (),
    allow_build: Iterable[str] = (),
) -> Request:
    """`target` is called only where a line names a location. The request is then for it alone."""
    for warning in inputs.warnings:
        workspace.progress.warn(warning)
    request = Request(
        tuple(inputs.requirements),
        tuple(inputs.constraints),
        tuple(inputs.overrides),
        pre=workspace.options.pre,
        exclude_newer=cutoff(str(exclude_newer)) if exclude_newer else None,
        strict=strict,
        cpu_ok=frozenset(map(normalize, cpu_ok)),
        without=frozenset(map(normalize, without)),
        allow_build=frozenset(map(normalize, allow_build)),
        no_binary=frozenset(inputs.no_binary),
        only_binary=frozenset(inputs.only_binary),
    )
    workspace.repository.may_leave_isolation |= request.allow_build
    every = [*inputs.requirements, *inputs.constraints, *inputs.overrides, *inputs.projects]
    if not any(line.requirement.url for line in every):
        return request
    from cudaresolve.resolve.direct import Direct

    direct = Direct(workspace, target().host, inputs.editable)
    overrides = direct.settle(inputs.overrides, overriding=True)
    of_projects = [line for project in inputs.projects for line in direct.requirements_of(project)]
    wanted = [
        line
        for line in [*of_projects, *inputs.requirements]
        if not (line.requirement.url and line.name in request.without)
    ]
    requirements, constraints = direct.settle(wanted), direct.settle(inputs.constraints)
    direct.follow([*requirements, *overrides])
    # A location says which file is meant, whatever kinds are ruled out for the rest.
    wheels = {name for name, release in direct.releases.items() if release.files[0].is_wheel}
    sources = direct.releases.keys() - wheels
    return replace(
        request,
        requirements=tuple(requirements),
        constraints=tuple(constraints),
        overrides=tuple(overrides),
        direct=direct.releases,
        editable=frozenset(direct.editable),
        no_binary=request.no_binary - wheels | sources,
        only_binary=request.only_binary - sources | wheels,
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
