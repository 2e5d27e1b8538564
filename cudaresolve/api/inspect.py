"""The job `inspect`."""

from __future__ import annotations

from dataclasses import replace
from os import PathLike, fspath

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from cudaresolve.api.targets import ANY_PYTHON
from cudaresolve.audit.inspection import Inspection
from cudaresolve.catalog.catalog import Evidence, Facts
from cudaresolve.compat.package import Package
from cudaresolve.compat.support import support
from cudaresolve.errors import ArchiveError, IncompatibleError, InputError
from cudaresolve.index.files import File, filename_of
from cudaresolve.index.settings import as_url
from cudaresolve.inputs.kinds import is_conda_package
from cudaresolve.inputs.reading import parse_lines
from cudaresolve.net.credentials import masked
from cudaresolve.progress import Progress
from cudaresolve.resolve import needs
from cudaresolve.resolve.pool import Pool
from cudaresolve.resolve.request import Policy, Request
from cudaresolve.settings import Settings
from cudaresolve.target.cuda import Driver
from cudaresolve.target.declare import Declaration
from cudaresolve.target.host import PLATFORMS, Host, platform_of
from cudaresolve.target.model import Target
from cudaresolve.workspace import Workspace


def inspect(
    what: str | PathLike[str],
    host: Host | Declaration | None = None,
    *,
    strict: bool = False,
    settings: Settings | None = None,
    progress: Progress | None = None,
) -> Inspection:
    """Read one wheel or conda package, given by its path, its URL or a requirement.

    `host` picks among a release's files.
    """
    text, declared = fspath(what), host or Declaration()
    with Workspace(settings or Settings(), progress=progress) as workspace:
        if is_conda_package(text):
            return _conda(text, declared, strict, workspace)
        if text.partition("#")[0].partition("?")[0].endswith(".whl"):
            file, facts = _given(text, workspace)
        else:
            chosen = declared if isinstance(declared, Host) else declared.host()
            file, facts = _published(text, chosen, strict, workspace)
    name, version, _, _ = parse_wheel_filename(file.filename)
    platform = platform_of(file.tag)
    package = Package(
        name, version, platform if platform in PLATFORMS else PLATFORMS[0], facts.contents
    )
    own = facts.record.sha256 if facts.record and facts.evidence is Evidence.MEASURED else None
    return _result(file.filename, own or file.sha256, facts.evidence or Evidence.MEASURED, package)


def _result(filename: str, sha256: str | None, evidence: Evidence, package: Package) -> Inspection:
    return Inspection(
        filename, sha256, evidence, package, support(package) if package.uses_gpu else []
    )


def _conda(text: str, host: Host | Declaration, strict: bool, workspace: Workspace) -> Inspection:
    from cudaresolve.conda.inspection import inspect_package

    def platform() -> str:
        if isinstance(host, Host):
            return host.platform
        return replace(host, python_version=ANY_PYTHON).host().platform

    package, evidence = inspect_package(text, platform, strict, workspace)
    return _result(package.artifact.filename, package.artifact.sha256, evidence, package)


def _given(location: str, workspace: Workspace) -> tuple[File, Facts]:
    url = workspace.client.adopt(as_url(location))
    file = File(filename_of(url), url.partition("#")[0])
    try:
        parse_wheel_filename(file.filename)
        record = workspace.catalog.measure(file)
    except InvalidWheelFilename as error:
        raise InputError(str(error)) from error
    except ArchiveError as error:
        raise InputError(error.message) from error
    return file, Facts(record.contents, Evidence.MEASURED, record)


def _published(text: str, host: Host, strict: bool, workspace: Workspace) -> tuple[File, Facts]:
    (line,) = parse_lines([text])
    if line.requirement.url:
        raise InputError(
            f"{masked(text)} is not a wheel",
            hints=[
                "name a wheel, a conda package or a requirement; `doctor` reads an installed folder"
            ],
        )
    pre = frozenset([":all:"] if workspace.options.pre else [])
    request = Request((line,), policy=Policy(only_binary=frozenset([":all:"]), pre=pre))
    pool = Pool(request, Target((), Driver.none(), host), workspace)
    wanted = needs.written(line.requirement, line)[-1:]
    release = next(pool.eligible(line.name, wanted), None)
    if not release:
        for newest in pool.in_range(line.name, wanted):
            reason = pool.selection(newest).no_wheel(host)
            headline = f"{newest.name} {newest.version} {reason.text}"
            hint = "choose another wheel with --python-version, --platform or --glibc"
            raise IncompatibleError(headline, details=reason.details, hints=[hint])
        raise InputError(f"{text} is neither a wheel nor a release that any source has")
    file = pool.selection(release).files[0]
    facts = workspace.catalog.lookup(release, file, strict)
    if facts and facts.evidence:
        return file, facts
    record = workspace.catalog.measure(file)
    return file, Facts(record.contents, Evidence.MEASURED, record)
