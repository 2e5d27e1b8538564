"""The steps of one install of wheels: lock, install, import, and mend."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from cudaresolve.api.drafts import Draft
from cudaresolve.api.fitting import for_environment
from cudaresolve.api.jobs import Job, read
from cudaresolve.api.locking import check_moved, draft, open_workspace
from cudaresolve.api.order import Order
from cudaresolve.api.requesting import moved
from cudaresolve.api.targets import Machines, declarations
from cudaresolve.audit.installed.environment import Environment, of_python
from cudaresolve.audit.installed.imports import ImportFailure, try_imports
from cudaresolve.build.toolchain import hook
from cudaresolve.errors import CudaResolveError, IncompatibleError, InputError
from cudaresolve.formats.destination import DEFAULTS, STDOUT, Destination
from cudaresolve.formats.stated import Inputs
from cudaresolve.installing import keeping, lacks, leftovers
from cudaresolve.installing.builds import Built
from cudaresolve.installing.installer import Installer, choose
from cudaresolve.installing.mending import remedies
from cudaresolve.installing.sources import UnbuildableError
from cudaresolve.installing.steps import install_lock
from cudaresolve.progress import Progress
from cudaresolve.resolve.request import Line, Request
from cudaresolve.resolve.result import Lock
from cudaresolve.settings import Settings
from cudaresolve.target.model import Target
from cudaresolve.workspace import Workspace

MAX_REPAIRS = 8


@dataclass(frozen=True)
class Manner:
    """Where and how to install."""

    python: str | None = None
    prefix: str | None = None
    """For a conda environment: the folder to create it in."""
    installer: str | None = None
    verify: bool = True
    dry_run: bool = False
    sync: bool = False
    wheel_dir: str | None = None
    """A folder that gets a copy of each wheel that is built."""


@dataclass(frozen=True)
class InstallResult:
    """What an install did or, in a dry run, would do."""

    draft: Draft
    prefix: Path
    python: Path | None = None
    installer: str | None = None
    changes: Sequence[str] = ()
    download: int = 0
    """The size of the files that were not installed before, as far as their sources list it."""
    built: Sequence[Built] = ()
    imported: Sequence[str] = ()
    """The requirements that were imported to prove it."""

    @property
    def lock(self) -> Lock:
        """The lock that is installed."""
        return self.draft.lock


class Install:
    """One install. It goes round again for as long as a failed import suggests another version."""

    def __init__(
        self,
        order: Order,
        machines: Machines,
        place: Destination,
        manner: Manner,
        settings: Settings,
        progress: Progress,
        on_locked: Callable[[Draft], None],
    ):
        self.on_locked = on_locked
        self.order = order
        self.machines = machines
        self.place = place
        self.manner = manner
        self.settings = settings
        self.progress = progress
        self.learned: list[Line] = []
        """The bounds that installing has shown to be needed."""
        self.unbuildable: set[str] = set()
        """The projects whose source has failed to build here."""

    def run(self) -> InstallResult:
        """Lock and, unless this is a dry run, install and import."""
        if self.manner.prefix:
            raise InputError(
                "--prefix is for an environment.yml; name an interpreter with --python"
            )
        settled = self.place.settled()
        if settled.path == STDOUT or settled.format not in ("requirements", "pylock"):
            raise InputError(
                f"-o {settled.path} gives no lock that can be installed by itself",
                hints=[f"name a file such as {DEFAULTS['requirements']} or pylock.toml"],
            )
        environment = of_python(self.manner.python)
        self.machines = [for_environment(d, environment) for d in declarations(self.machines)]
        self.before = leftovers.installed(environment)
        self._installer(environment, None)  # A missing one is known before the work.
        made = self._draft()
        check_moved(self.order, [made])
        removed = keeping.outside(made.lock, self.before) if self.manner.sync else []
        if any(hook.calls_nvcc(pin.package) for pin in made.lock.pins):
            removed = [name for name in removed if name != hook.NAME]
        new = keeping.to_install(made.lock, self.before)
        result = InstallResult(made, environment.prefix, environment.python)
        result = replace(result, download=sum(pin.files[0].size or 0 for pin in new))
        if not self.manner.dry_run:
            made.write()
            self.on_locked(made)
            result = self._install(result, environment, removed)
        return replace(result, changes=list(keeping.changes(result.lock, self.before, removed)))

    def _draft(self, extra: Sequence[Line] = (), relax: bool = False) -> Draft:
        def adjust(request: Request, target: Target) -> Request:
            if not self.order.upgrade:
                # The hook is made here, so no index is to be asked about its name.
                present = {name: one for name, one in self.before.items() if name != hook.NAME}
                moving = [line.name for line in moved(self.order)]
                request = keeping.keeping(request, present, target, workspace, moving)
            request = request.with_policy(only_binary=request.policy.only_binary | self.unbuildable)
            lines = (*self.learned, *extra)
            return (
                replace(request, requirements=(*request.requirements, *lines)) if lines else request
            )

        order, quiet = self.order, self.progress
        if extra or self.unbuildable:
            order, quiet = replace(order, upgrade=False, upgrade_packages=()), Progress()
        order = replace(order, relax=True) if relax else order
        reading = read(Job(order, self.machines, self.place, self.settings))
        with open_workspace(reading, quiet) as workspace:
            return draft(reading, workspace, adjust)

    def _installer(self, environment: Environment, lock: Lock | None) -> Installer:
        what = "a lock with build constraints" if lock and lock.build_limits else None
        is_pylock = not self.order.is_for_conda and self.place.settled().format == "pylock"
        return choose(environment, self.manner.installer, "a pylock.toml" if is_pylock else what)

    def _inputs(self) -> Inputs:
        return self.order.read(self.settings)

    def _put(
        self,
        made: Draft,
        environment: Environment,
        workspace: Workspace,
        remove: Sequence[str] = (),
    ) -> list[Built]:
        # The lock has no logins, so they are read again from where the user gave them.
        inputs = self._inputs()
        lines = [*inputs.requirements, *inputs.constraints, *inputs.overrides]
        urls = [line.requirement.url for line in lines if line.requirement.url]
        urls += [url for _, url in self.settings.mirrors]
        lock, path = self._for_pip(made)
        installer = self._installer(environment, lock)
        wheels = Path(self.manner.wheel_dir).expanduser() if self.manner.wheel_dir else None
        return install_lock(
            lock,
            Path(path),
            environment,
            installer,
            workspace,
            policy=self.order.policy(inputs, workspace.options),
            urls=urls,
            remove=remove,
            wheel_dir=wheels,
        )

    def _for_pip(self, made: Draft) -> tuple[Lock, str]:
        return made.lock, made.path

    def _install(
        self, result: InstallResult, environment: Environment, removed: list[str]
    ) -> InstallResult:
        made = result.draft
        with Workspace(
            self.settings, self._inputs().index.over(made.lock.index), self.progress
        ) as workspace:
            made, built = self._put_buildable(made, environment, workspace, removed)
            if lacking := list(leftovers.unmet(made.lock, leftovers.installed(environment))):
                self.progress.tell(f"{lacking[0].file} also requires {lacking[0].requirement}")
                made = self._replace(made, self._draft(lacking), environment, workspace)
                self.learned += lacking
            asked = (
                [pin.package.project for pin in made.lock.pins if pin.is_requested]
                if self.manner.verify
                else []
            )
            asked += [
                package.name
                for package in made.lock.kept
                if self.manner.verify and package.uses_gpu
            ]
            made = self._prove(made, asked, environment, workspace) if asked else made
        name = self._installer(environment, made.lock).name
        return replace(result, draft=made, installer=name, built=built, imported=asked)

    def _put_buildable(
        self, made: Draft, environment: Environment, workspace: Workspace, remove: Sequence[str]
    ) -> tuple[Draft, list[Built]]:
        """Source that does not build gives way to a release with a wheel, where one is allowed."""
        while True:
            try:
                return made, self._put(made, environment, workspace, remove)
            except UnbuildableError as error:
                self.unbuildable.add(error.name)
                other = self._with_wheel(error.name, self.order.relax)
                if not other:
                    if relaxed := self._with_wheel(error.name, relax=True):
                        package = relaxed.lock[error.name].package
                        error.hints += (f"{package} has a wheel; --relax takes it",)
                    raise
                self.progress.tell(f"{error.message} ({error.details[0]})")
                made = replace(other, changes=made.changes, earlier=made.earlier)
                made.write()
                self.on_locked(made)

    def _with_wheel(self, name: str, relax: bool) -> Draft | None:
        """A lock that merely avoids the project has sunk whatever required it, and will not do."""
        with suppress(CudaResolveError):
            made = self._draft(relax=relax)
            if name in made.lock and made.lock[name].files[0].is_wheel:
                return made
        return None

    def _replace(
        self, old: Draft, new: Draft, environment: Environment, workspace: Workspace
    ) -> Draft:
        """Put one lock in the place of another, with none of what only the old one brought."""
        new.write()
        gone = [
            pin.name
            for pin in old.lock.pins
            if pin.name not in new.lock and pin.name not in self.before
        ]
        self._put(new, environment, workspace, gone)
        return replace(new, changes=old.changes, earlier=old.earlier)

    def _failures(self, asked: Sequence[str], environment: Environment) -> list[ImportFailure]:
        assert environment.python
        return try_imports(
            environment.python, asked, leftovers.installed(environment), self.progress
        )

    def _prove(
        self, made: Draft, asked: Sequence[str], environment: Environment, workspace: Workspace
    ) -> Draft:
        """A change is kept where the error that it was for has gone, and nothing else broke."""
        failures, tried, repairs = self._failures(asked, environment), set[str](), 0
        while failures and repairs < MAX_REPAIRS:
            found = self._next_trial(made, failures, tried, workspace)
            if not found:
                break
            failure, line, trial = found
            repairs += 1
            self.progress.tell(
                f"{failure.project} does not import ({failure.error}); trying {line.requirement}"
            )
            try:
                trial = self._replace(made, trial, environment, workspace)
                after = self._failures(asked, environment)
            except CudaResolveError:
                after = failures
            is_no_worse = {f.project for f in after} <= {f.project for f in failures}
            if is_no_worse and failure not in after:
                self.learned.append(line)
                made, failures = trial, after
            else:
                made = self._replace(trial, made, environment, workspace)
        if failures:
            raise _refusal(failures, environment, made.path, self.order.relax)
        return made

    def _next_trial(
        self, made: Draft, failures: Sequence[ImportFailure], tried: set[str], workspace: Workspace
    ) -> tuple[ImportFailure, Line, Draft] | None:
        for failure in failures:
            for line in remedies(failure, made.lock, workspace):
                if str(line.requirement) not in tried:
                    tried.add(str(line.requirement))
                    with suppress(CudaResolveError):
                        return failure, line, self._draft([line])
        return None


def _refusal(
    failures: Sequence[ImportFailure], environment: Environment, path: str, relaxed: bool
) -> IncompatibleError:
    installed = leftovers.installed(environment)
    first, *others = (failure.as_finding(installed) for failure in failures)
    details = [*first.details, *(f"{other.text}: {other.details[0]}" for other in others)]
    failure, hints = failures[0], []
    if lack := lacks.find("imports", [failure.error]):
        hints.append(lack.hint)
        if lack.requirement and not relaxed:
            hints.append(f"or pass --relax, so that {lack.requirement} may supply it")
    elif failure.provider and failure.provider not in installed:
        hints.append(
            f"add the project that holds the module {failure.provider} to your requirements"
        )
    elif failure.provider and not relaxed:
        hints.append("--relax lets your own pins move too")
    else:
        hints.append(
            f"choose another version of {failure.importer or failure.project} in your requirements"
        )
    hints.append(f"the packages of {path} are installed; --no-verify leaves out this check")
    return IncompatibleError(first.text, details=details, hints=hints)
