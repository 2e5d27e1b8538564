"""What one wheel holds, and which GPUs and drivers run it."""

from __future__ import annotations

from dataclasses import dataclass
from os import PathLike, fspath
from urllib.parse import unquote, urlsplit

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from cudaresolve.api import lines
from cudaresolve.catalog.catalog import Evidence, Facts
from cudaresolve.compat.package import Package
from cudaresolve.compat.summary import Support, support
from cudaresolve.errors import ArchiveError, IncompatibleError, InputError
from cudaresolve.index.files import File
from cudaresolve.index.settings import as_url
from cudaresolve.progress import Progress
from cudaresolve.resolve import needs
from cudaresolve.resolve.pool import Pool
from cudaresolve.resolve.request import Request
from cudaresolve.target.cuda import Driver
from cudaresolve.target.declare import Declaration
from cudaresolve.target.host import PLATFORMS, Host, platform_of
from cudaresolve.target.model import Target
from cudaresolve.workspace import Settings, Workspace


@dataclass(frozen=True)
class Inspection:
    filename: str
    sha256: str | None
    evidence: Evidence
    package: Package
    support: list[Support]


def inspect(
    what: str | PathLike[str],
    host: Host | None = None,
    *,
    strict: bool = False,
    settings: Settings | None = None,
    progress: Progress | None = None,
) -> Inspection:
    """`what` is a wheel's path or URL, or a requirement. `host` picks among a release's wheels."""
    text = fspath(what)
    with Workspace(settings or Settings(), progress=progress) as workspace:
        if urlsplit(text).path.endswith(".whl"):
            file, facts = _given(text, workspace)
        else:
            file, facts = _published(text, host or Declaration().host(), strict, workspace)
    name, version, _, _ = parse_wheel_filename(file.filename)
    platform = platform_of(file.tag)
    package = Package(
        name, version, platform if platform in PLATFORMS else PLATFORMS[0], facts.contents
    )
    own = facts.record.sha256 if facts.record and facts.evidence is Evidence.MEASURED else None
    rows = support(package) if package.uses_gpu else []
    return Inspection(file.filename, own or file.sha256, facts.evidence, package, rows)


def _given(location: str, workspace: Workspace) -> tuple[File, Facts]:
    url = workspace.client.adopt(as_url(location))
    file = File(unquote(urlsplit(url).path.rpartition("/")[2]), url.partition("#")[0])
    try:
        parse_wheel_filename(file.filename)
        record = workspace.catalog.measure(file)
    except InvalidWheelFilename as error:
        raise InputError(str(error)) from error
    except ArchiveError as error:
        raise InputError(error.message) from error
    return file, Facts(record.contents, Evidence.MEASURED, record)


def _published(text: str, host: Host, strict: bool, workspace: Workspace) -> tuple[File, Facts]:
    (line,) = lines([text])
    request = Request((line,), pre=workspace.options.pre, only_binary=frozenset([":all:"]))
    pool = Pool(request, Target((), Driver.none(), host), workspace.repository, workspace.catalog)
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
    if facts := workspace.catalog.lookup(release, file, strict):
        return file, facts
    record = workspace.catalog.measure(file)
    return file, Facts(record.contents, Evidence.MEASURED, record)
