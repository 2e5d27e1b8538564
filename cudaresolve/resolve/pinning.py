"""A verified solution as a `Lock`: its pins, the loaders that they need, and its notes."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace

from cudaresolve.binaries.facts import Contents
from cudaresolve.build.loader import GeneratedWheel, loader_for
from cudaresolve.compat import rules
from cudaresolve.compat.package import Package
from cudaresolve.compat.report import Report, Verdict
from cudaresolve.dependencies import mentioned, parse_requirement
from cudaresolve.errors import CudaResolveError
from cudaresolve.files import FileKind, write
from cudaresolve.index.files import File
from cudaresolve.index.settings import IndexOptions, is_public
from cudaresolve.index.vendors.registry import vendor_of
from cudaresolve.names import normalize
from cudaresolve.net.credentials import without_credentials
from cudaresolve.resolve import notes, tools
from cudaresolve.resolve.causes import Demand
from cudaresolve.resolve.model import Build
from cudaresolve.resolve.ranking import day_for
from cudaresolve.resolve.result import Change, Lock, Pin
from cudaresolve.resolve.solution import Solution
from cudaresolve.resolve.verify import verify
from cudaresolve.resolve.why import Ground, Passed, newer_releases
from cudaresolve.workspace import Workspace

LOADER = FileKind("a loader that cudaresolve made", lambda text: "Generator: cudaresolve" in text)


def as_lock(solution: Solution, workspace: Workspace, relaxed: tuple[Change, ...] = ()) -> Lock:
    """Check a solution once more, and put it in the form that the writers take."""
    report, request = verify(solution), solution.request
    builds = [build for build in solution.builds.values() if not build.is_present]
    kept = tuple(build.package for build in solution.builds.values() if build.is_present)
    pins = [_pin(solution, build, report, workspace) for build in builds]
    for build in solution.builds.values():
        if loader := loader_for(report.packages[build.name], report, _lent(build, solution)):
            pins.append(_loader_pin(loader, build, workspace))
    stand_ins = request.tactics.stand_ins
    breaks_metadata = request.overrides or request.policy.without or _is_required(stand_ins, report)
    flags = ["--no-deps"] if breaks_metadata or kept or workspace.repository.corrections else []
    if not all(map(solution.pool.caps_python, builds)):
        flags.append("--ignore-requires-python")
    return Lock(
        report.target,
        tuple(sorted(pins, key=lambda pin: pin.name)),
        _index_options(workspace),
        tuple(flags),
        tuple(notes.of_solution(solution, workspace)),
        relaxed,
        tuple(dict.fromkeys(_build_limits(solution, pins))),
        kept=kept,
        date=request.tactics.date,
        stand_ins=stand_ins,
    )


def _is_required(projects: Collection[str], report: Report) -> bool:
    """Whether pip might look for one of some projects as it follows the lock's metadata."""
    packages = report.packages.values() if projects else ()
    return any(one.metadata and mentioned(one.metadata) & {*projects} for one in packages)


def _index_options(workspace: Workspace) -> IndexOptions:
    """PyTorch's files are locked by URL, and uv would take its stale copies of the rest."""
    stated, expand = workspace.stated, workspace.client.credentials.expand

    def still_needed(urls: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(url for url in urls if not workspace.vendors.recognises(expand(url)))

    extra, links = still_needed(stated.extra_index_urls), still_needed(stated.find_links)
    return replace(stated, extra_index_urls=extra, find_links=links).with_urls(without_credentials)


def _pin(solution: Solution, build: Build, report: Report, workspace: Workspace) -> Pin:
    name, source, request = build.name, build.release.source, solution.request
    package, verdict = report.packages[name], report.verdicts[name]
    keys = [name, *(f"{name}[{extra}]" for extra in solution.extras(name))]
    demands = (demand for key in keys for demand in solution.answer.demands[key])
    via = {_asker(demand) for demand in demands if demand.need.adds}
    file = build.file._replace(sha256=build.file.sha256 or workspace.catalog.hash_of(build.file))
    spell = workspace.client.credentials.spell
    vendor, passed = vendor_of(source), _held_back(solution, build)
    has_evidence = build.facts and build.facts.evidence and verdict.kernels
    return Pin(
        name,
        build.version,
        tuple(one._replace(url=spell(one.url)) for one in (file, *build.equals)),
        spell(source.url),
        workspace.repository.is_vendor(source) or _is_ambiguous(build, workspace),
        tuple(sorted(via - {name})),
        tuple(solution.extras(name)),
        package,
        verdict,
        build.facts.evidence if build.facts and has_evidence else None,
        verdict.kernels,
        passed.text if passed else None,
        passed.ground if passed else None,
        editable=name in request.editable,
        to_build=not file.is_wheel and name in request.policy.allow_build,
        metadata=package.metadata,
        third_party=vendor.row.name if vendor and vendor.row.third_party else None,
    )


def _asker(demand: Demand) -> str:
    """A project, one of the user's files as ``-r NAME``, or the step that added a line."""
    if demand.parent:
        return demand.parent.build.name
    line = demand.need.line
    assert line
    return line.file if line.is_fixed else f"-r {line.file}"


def _held_back(solution: Solution, build: Build) -> Passed | None:
    """The newer release that shows what holds a pin back, where that is worth telling."""
    grounds = _grounds_to_tell(solution, build)
    if not grounds:
        return None
    newer = (one for one in newer_releases(solution, build.name) if one.ground in grounds)
    if build.package.uses_gpu and solution.pool.target.newer_drivers:
        # The newest release may fail on a machine that is not the one to stop the very next.
        return min(newer, key=lambda passed: passed.version, default=None)
    newest = next(newer, None)
    is_dated = day_for(build.name, solution.request) and not build.package.uses_gpu
    if is_dated and newest and newest.ground is Ground.HOST:
        # That the very newest needs another Python is no reason for a release years older.
        return next((passed for passed in newer if passed.ground is not Ground.HOST), newest)
    return newest


def _grounds_to_tell(solution: Solution, build: Build) -> set[Ground]:
    """Of a GPU package or a line of the user's, any. Of another pin, only a choice of ours."""
    name, request = build.name, solution.request
    needs = [demand.need for demand in solution.demands(name)]
    is_own = any(demand.need.line for demand in solution.answer.demands[name])
    had_no_choice = any(need.exact and (need.line or not is_own) for need in needs)
    if had_no_choice or name in request.nearest:
        return set()
    ours = {Ground.FAULT, Ground.DATE}
    if is_own:
        return {*ours, Ground.RANGE, Ground.HOST}
    if build.package.uses_gpu:
        return {*ours, Ground.HOST}
    has_our_bound = any(need.why and need.specifier for need in needs)
    return ours if has_our_bound or day_for(name, request) else set()


def _is_ambiguous(build: Build, workspace: Workspace) -> bool:
    """Whether an installer could take the name and version of a pin for another file."""
    repository = workspace.repository
    if workspace.options.first_match and len(repository.sources) > 1:
        return not is_public(build.release.source.url)
    if not build.package.uses_gpu:
        return False
    # ==1.0 admits 1.0+cpu, which uv prefers.
    visible = (r for r in repository.releases(build.name) if not repository.is_vendor(r.source))
    return any(r.version.local and r.version.public == str(build.version) for r in visible)


def _lent(build: Build, solution: Solution) -> list[str]:
    """The native files of the locked wheel whose libraries a package may borrow."""
    lender = solution.builds.get(build.package.rules.quirks.borrows.get("project", ""))
    if not lender or not lender.file.is_wheel or lender.is_present:
        return []
    return solution.pool.repository.suspects(lender.file)


def _loader_pin(loader: GeneratedWheel, served: Build, workspace: Workspace) -> Pin:
    """Until a writer puts it beside a lock, the wheel is kept in the cache."""
    path = (workspace.cache.folder / "loaders" / loader.filename).absolute()
    with suppress(OSError, CudaResolveError):  # The cache may be full or read-only.
        path.parent.mkdir(parents=True, exist_ok=True)
        write(path, loader.data, LOADER)
    file = File(loader.filename, path.as_uri(), hashlib.sha256(loader.data).hexdigest())
    package = Package(loader.name, loader.version, served.package.platform, Contents())
    via = (served.name,)
    return Pin(
        loader.name,
        loader.version,
        (file,),
        file.url,
        True,
        via,
        (),
        package,
        Verdict(),
        wheel=loader.data,
    )


def _build_limits(solution: Solution, pins: list[Pin]) -> Iterator[str]:
    """An installer takes the newest build tools, unless it is told not to."""
    torch = solution.builds.get(rules.framework())
    for pin in (pin for pin in pins if not (pin.files[0].is_wheel or pin.to_build)):
        build = solution.builds[pin.name]
        info = solution.pool.catalog.source_info(pin.name, build.file)
        bounded = tools.capped(info.build_requires)
        for bound in tools.limits(build.release, solution.request.policy, info.imports):
            if normalize(parse_requirement(bound.text).name) not in bounded:
                yield bound.text
        if torch and info.uses_torch and not torch.version.local:
            yield f"{torch.name}=={torch.version}"
