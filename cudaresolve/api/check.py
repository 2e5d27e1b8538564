"""The job `check`."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from os import PathLike, fspath
from pathlib import Path
from typing import NamedTuple, Unpack

from cudaresolve.api.order import Options, Order, fetcher
from cudaresolve.api.requesting import make_request
from cudaresolve.api.targets import ANY_PYTHON, Machines, declarations, target_of
from cudaresolve.audit.locks.fixing import Fix, find_fix
from cudaresolve.audit.locks.locating import Located, as_set, locate
from cudaresolve.catalog.catalog import Evidence
from cudaresolve.compat.assess import PackageSet, assess
from cudaresolve.compat.report import Report, Status
from cudaresolve.dependencies import allows_python
from cudaresolve.errors import IncompatibleError, InputError, UnfinishedError
from cudaresolve.files import decode, read_text
from cudaresolve.index.files import File
from cudaresolve.inputs.kinds import is_explicit, is_yaml
from cudaresolve.inputs.reading import read_stdin
from cudaresolve.locks import fixed_lock
from cudaresolve.locks.destination import Output, check_not_another_tools, check_writable
from cudaresolve.locks.draft import Draft
from cudaresolve.locks.existing_lock import PINS
from cudaresolve.locks.header import Recorded
from cudaresolve.locks.locked import Installation
from cudaresolve.locks.pins import read_lock
from cudaresolve.locks.support import beside, support_files
from cudaresolve.names import normalize
from cudaresolve.progress import Progress
from cudaresolve.resolve import notes
from cudaresolve.resolve.request import Request
from cudaresolve.settings import Settings
from cudaresolve.target.model import Target
from cudaresolve.workspace import Workspace


class Origin(NamedTuple):
    """The file that a pin installs on the target, and how its contents are known."""

    file: File
    evidence: Evidence | None


@dataclass(frozen=True)
class Checked:
    """The verdict on one lock, with its smallest fix where it fails."""

    path: str
    report: Report
    origins: Mapping[str, Origin]
    fix: Fix | None = None
    hints: tuple[str, ...] = ()

    @property
    def status(self) -> Status:
        """That of its worst pin."""
        return self.report.status

    @property
    def notes(self) -> list[str]:
        """What the lock relies on, and what is amiss in it without making it fail."""
        return list(notes.of_report(self.report))


def check(
    path: str | PathLike[str],
    target: Machines = None,
    *,
    fix: bool = True,
    write_fix: str | PathLike[str] | None = None,
    settings: Settings | None = None,
    progress: Progress | None = None,
    **options: Unpack[Options],
) -> Checked:
    """Judge a lock, whichever tool wrote it. A lock that fails is a result, and not an error."""
    saved = fspath(write_fix) if write_fix else None
    order = Order.of((), options)
    return check_lock(
        fspath(path), target, order, settings or Settings(), progress or Progress(), fix, saved
    )


def check_lock(
    path: str,
    machines: Machines,
    order: Order,
    settings: Settings,
    progress: Progress,
    wants_fix: bool = True,
    save_to: str | None = None,
) -> Checked:
    """The job `check`. `path` may be ``-``, and `save_to` is where to write the fix."""
    name = "stdin" if path == "-" else path
    text = decode(read_stdin(sys.stdin)) if path == "-" else read_text(path)
    recorded = Recorded(text, name)
    is_conda = is_yaml(path) or is_explicit(text)
    if save_to:
        _check_destination(save_to, path, is_conda)
    order = _with_waivers(order, recorded)
    target = target_of(recorded.fill_in(declarations(machines)), ANY_PYTHON if is_conda else None)
    job = _CondaCheck if is_conda else _Check
    checking = job(name, text, target, order, settings)
    inputs = replace(order, extras=(), groups=()).read(settings)
    with Workspace(settings, checking.lock.index, progress) as workspace:
        base = make_request(order, inputs, checking.target.host, workspace)
        result = checking.judge(base, workspace)
        if result.status is not Status.FAILS or not wants_fix:
            return result
        try:
            with progress.doing("looking for the smallest fix"):
                fix = checking.fix(result.report, base, workspace)
        except (IncompatibleError, UnfinishedError) as error:
            progress.warn(f"the search for a fix did not finish: {error.message}")
            return replace(result, hints=error.hints)
    if not fix:
        hint = "no change of versions makes it run; `cudaresolve lock` on its inputs says why"
        return replace(result, hints=(hint,))
    if save_to:
        Draft(fix.lock, checking.outputs(fix, save_to)).write()
    return replace(result, fix=fix)


def _check_destination(save_to: str, path: str, is_conda: bool) -> None:
    if os.path.realpath(save_to) == os.path.realpath(path):
        raise InputError(f"{save_to} is the lock being checked; save the fix beside it")
    check_not_another_tools(os.path.basename(save_to))
    if is_conda:
        from cudaresolve.conda.lockfiles import kind_of
    check_writable(save_to, kind_of(save_to) if is_conda else PINS, ())
    if save_to.lower().endswith(".toml") or (is_yaml(save_to) and not is_conda):
        raise InputError(f"installers would not read a fix from a file named {save_to}")


def _with_waivers(order: Order, recorded: Recorded) -> Order:
    """What the user accepted when a lock of our own was made still holds."""
    overrides = filter(os.path.isfile, recorded.values("override"))
    return replace(
        order,
        cpu_ok=(*order.cpu_ok, *recorded.values("cpu-ok")),
        without=(*order.without, *recorded.values("without")),
        allow_build=(*order.allow_build, *recorded.values("allow-build")),
        override_files=(*order.override_files, *overrides),
        resolution=order.resolution or next(iter(recorded.values("resolution")), None),
    )


class _Check:
    """The steps of checking a lock of wheels."""

    def __init__(self, name: str, text: str, target: Target, order: Order, settings: Settings):
        self.name = name
        self.target = target
        self.located: list[Located] = []
        self.whole = read_lock(name, None, text, fetcher(settings))
        if not (self.whole.pins or self.whole.command or self.whole.tool != "requirements"):
            raise InputError(f"{name} holds no pins")
        self.lock = read_lock(name, self._installation(order), text, fetcher(settings))
        if not allows_python(self.lock.requires_python, target.host.markers["python_full_version"]):
            needed, python = self.lock.requires_python, target.host.python_label
            raise IncompatibleError(
                f"{name} is for Python {needed}, but the target has {python}",
                hints=["name the Python that it is installed with in --python-version"],
            )

    def _installation(self, order: Order) -> Installation:
        extras, groups = (
            frozenset(map(normalize, names)) for names in (order.extras, order.groups)
        )
        for kind, asked, known in (
            ("extra", extras, self.whole.extras),
            ("group", groups, self.whole.groups),
        ):
            if unknown := asked - known:
                details = [f"it has {', '.join(sorted(known)) or 'none'}"]
                raise InputError(f"{self.name} has no {kind} named {min(unknown)}", details=details)
        return Installation(self.target.host.markers, extras, groups)

    def _with_own_choices(self, base: Request) -> Request:
        policy, lock = base.policy, self.lock
        return base.with_policy(
            no_binary=policy.no_binary | lock.no_binary,
            only_binary=policy.only_binary | lock.only_binary,
        )

    def _locate(self, base: Request, workspace: Workspace) -> tuple[PackageSet, dict[str, Origin]]:
        policy = self._with_own_choices(base).policy
        self.located = locate(self.lock, policy, self.target, workspace)
        builds = ((item.package.name, item.build) for item in self.located if item.build)
        origins = {
            name: Origin(b.file, b.facts.evidence if b.facts else None) for name, b in builds
        }
        return as_set(self.lock, self.located, base, workspace), origins

    def judge(self, base: Request, workspace: Workspace) -> Checked:
        """Find the file of each pin, and judge them together."""
        members, origins = self._locate(base, workspace)
        return Checked(self.name, assess(members, self.target), origins)

    def fix(self, report: Report, base: Request, workspace: Workspace) -> Fix | None:
        """Search for the fewest changes that make the lock run."""
        return find_fix(self.located, report, self._with_own_choices(base), workspace)

    def outputs(self, fix: Fix, path: str) -> list[Output]:
        """The fix keeps the other platforms' lines of the checked file, or of the replaced one."""
        others = self.whole.pins if self.lock.elsewhere else ()
        if not others and os.path.isfile(path):
            here = Installation(self.target.host.markers)
            others = read_lock(path).pins if read_lock(path, here).elsewhere else ()
        lock = beside(fix.lock, path)
        return [
            *support_files(lock, path),
            Output(path, fixed_lock.dumps(lock, path, others), PINS),
        ]


class _CondaCheck(_Check):
    """The same steps for a conda lock, whose pip part is checked beside conda's packages."""

    def __init__(self, name: str, text: str, target: Target, order: Order, settings: Settings):
        from cudaresolve.conda import lockfiles, locking
        from cudaresolve.conda.artifact import SUBDIRS

        if order.extras or order.groups:
            raise InputError("--extra and --group do not apply to conda input")
        self.name = name
        self.locked = lockfiles.read_conda_lock(Path(name), SUBDIRS[target.host.platform])
        self.target = locking.with_python(target, self.locked.packages)
        pip, here = "\n".join(self.locked.pip), Installation(self.target.host.markers)
        self.lock = replace(read_lock(lockfiles.pip_part(name), here, pip), no_deps=False)

    def judge(self, base: Request, workspace: Workspace) -> Checked:
        """Judge conda's packages and the pip part as one set."""
        from cudaresolve.conda.checking import packages_of
        from cudaresolve.conda.pip_section import by_project

        judged = packages_of(self.locked.packages, self.target, base.policy, workspace)
        members, origins = self._locate(base, workspace)
        for one in judged:
            file = File(one.artifact.filename, one.artifact.url, one.artifact.sha256)
            origins[one.package.name] = Origin(file, one.evidence)
        packages = [
            one.package
            for one in judged
            if one.package.name not in {p.name for p in members.packages}
        ]
        supplied = {*members.supplied, *by_project(packages)}
        whole = replace(members, packages=[*packages, *members.packages], supplied=supplied)
        return Checked(self.name, assess(whole, self.target), origins)

    def fix(self, report: Report, base: Request, workspace: Workspace) -> Fix | None:
        """Search for a fix, where one of conda's own packages fails."""
        from cudaresolve.api import conda

        return conda.find_fix(report, base, workspace, self.located)

    def outputs(self, fix: Fix, path: str) -> list[Output]:
        """The fix is a conda lock, of the kind that the name of `path` calls for."""
        from cudaresolve.conda import lockfiles

        return lockfiles.outputs(fix.lock, "", path, [self.name])
