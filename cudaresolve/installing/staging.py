"""Making a trial hold what a plan says."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from concurrent.futures import Future, as_completed
from pathlib import Path

from cudaresolve import process
from cudaresolve.audit.installed.distributions import LIBRARY_NAME, Distribution
from cudaresolve.installing import leftovers, sources
from cudaresolve.installing.builds import Builder, Built
from cudaresolve.installing.installer import Installer
from cudaresolve.installing.plan import Plan
from cudaresolve.installing.run_time import RunTimeCompiler
from cudaresolve.net.workers import in_parallel
from cudaresolve.progress import megabytes
from cudaresolve.resolve.result import Lock, Pin
from cudaresolve.text import counted

_READERS = 16
_UV_READS = (".whl", ".tar.gz", ".zip")


class Stage:
    """Takes a trial from one plan to the next, installing only what differs."""

    def __init__(self, installer: Installer, wheel_dir: Path | None):
        self._installer = installer
        self.trial = installer.trial
        self.workspace = installer.workspace
        self._wheel_dir = wheel_dir
        self._pins: dict[str, Pin] = {}
        """Those that have been installed into the trial."""
        self._compiled_beside: list[str] | None = None
        self.plan: Plan | None = None
        """The one that the trial holds. None while it holds only a part of one."""
        self.built: list[Built] = []

    def set(self, plan: Plan) -> None:
        """Make the trial hold a plan."""
        self.plan = None
        lock = plan.wheels
        scratch = Path(tempfile.mkdtemp(dir=self.trial.folder))
        environment, installer = self.trial.environment, self._installer
        builder = Builder(
            lock, environment, installer, self.workspace, scratch, self._wheel_dir, plan.policy
        )
        compiler = RunTimeCompiler(lock, environment, self.workspace)
        on_gpu = [
            str(p.package) for p in lock.pins if p.evidence or p.to_build or p.package.compiles
        ]
        has_to_compile = on_gpu != self._compiled_beside
        if has_to_compile:  # A missing toolchain is known before gigabytes are downloaded.
            builder.check_toolchain()
            compiler.prepare()

        self._put(plan, scratch)
        if has_to_compile:
            self.built = builder.build_all()
            compiler.connect(installer, scratch, self.trial.final_folders)
            self._compiled_beside = on_gpu
        self.plan = plan

    def _put(self, plan: Plan, scratch: Path) -> None:
        """Install the pins that need no CUDA toolkit, and take out what has to go."""
        trial = self.trial
        pins = [pin for pin in plan.wheels.pins if not pin.to_build]
        at_home = self._at_home(pins, plan)
        staged = {pin.name for pin in pins if self._is_staged(pin)} - at_home
        new = [pin for pin in pins if pin.name not in at_home | staged]
        with trial.changing():
            for name in (self._pins.keys() | trial.leaving) - staged:
                if name in self._pins or name not in trial.staged:
                    self._pins.pop(name, None)
                    trial.restore(name)
            for name in plan.remove - trial.staged.keys():
                trial.drop(name)
        prefixes, failure = self._fetch(new, plan, scratch)
        with trial.changing():
            for prefix in prefixes:
                trial.add(prefix)
            self._pins.update((pin.name, pin) for pin in new if pin.name in trial.staged)
            for name in self._overwritten(plan.wheels):
                trial.drop(name)
        if failure:
            raise failure

    def _is_staged(self, pin: Pin) -> bool:
        return pin.name in self._pins and self._pins[pin.name].files[0] == pin.files[0]

    def _at_home(self, pins: Sequence[Pin], plan: Plan) -> frozenset[str]:
        """The pins for which the user's own copies will do."""
        original = self.trial.original
        # Two projects that share a library have overwritten each other, so neither is whole.
        mixed = {path for name in plan.remove for path in _libraries(original[name])}

        def will_do(pin: Pin) -> bool:
            copy = original[pin.name]
            if pin.name in plan.reinstall or _libraries(copy) & mixed:
                return False
            return leftovers.is_installed(pin, copy, self.workspace)

        there = [pin for pin in pins if pin.name in original]
        answers = in_parallel(will_do, there, _READERS)
        return frozenset(pin.name for pin, answer in zip(there, answers, strict=True) if answer)

    def _overwritten(self, lock: Lock) -> list[str]:
        """The user's packages outside the lock that a new one takes a library from."""
        trial = self.trial
        new = {path for one in trial.staged.values() for path in _libraries(one)}
        others = (one for name, one in trial.original.items() if name not in lock)
        return [
            one.name for one in others if one.name not in trial.staged and _libraries(one) & new
        ]

    def _fetch(
        self, pins: Sequence[Pin], plan: Plan, scratch: Path
    ) -> tuple[list[Path], sources.UnbuildableError | None]:
        """Install the wheels together, and meanwhile each source by itself.

        A source that does not build does not stop the rest, as the next plan will want them too.
        """
        wheels = [pin for pin in pins if pin.files[0].is_wheel]
        downloads = {pin.name: self.workspace.catalog.downloaded(pin.files[0]) for pin in wheels}
        at_hand = [pin for pin in wheels if downloads[pin.name] and not pin.by_url]
        to_download = [pin for pin in wheels if pin not in at_hand]
        started: list[Future[Path]] = []
        with process.Team(process.cores() + 1) as team:
            if to_download:
                arguments = sources.arguments_for(to_download, plan.wheels, scratch / "wheels.txt")
                started.append(team.submit(self._wheels, to_download, arguments))
            if at_hand:
                folder = Path(str(downloads[at_hand[0].name])).parent
                arguments = sources.arguments_for(at_hand, plan.wheels, scratch / "measured.txt")
                arguments += ["--no-index", "--find-links", str(folder)]
                started.append(team.submit(self._wheels, at_hand, arguments))
            for pin in pins:
                if pin not in wheels:
                    started.append(team.submit(self._source, pin, plan, scratch))
            failure = None
            for future in as_completed(started):
                try:
                    future.result()
                except sources.UnbuildableError as error:
                    failure = failure or error
        return [future.result() for future in started if not future.exception()], failure

    def _wheels(self, pins: Sequence[Pin], arguments: Sequence[str]) -> Path:
        largest = max(pins, key=lambda pin: pin.files[0].size or 0)
        what = str(largest.package)
        if len(pins) > 1:
            what += f" and {counted(len(pins) - 1, 'other package')}"
        size = sum(pin.files[0].size or 0 for pin in pins)
        with self.workspace.progress.doing(f"installing {what}, {megabytes(size)}"):
            return self._installer.fetch(arguments, what)

    def _source(self, pin: Pin, plan: Plan, scratch: Path) -> Path:
        file, installer = pin.files[0], self._installer
        if file.sha256 and not file.filename.endswith(_UV_READS):
            installer = installer.with_pip()
        arguments = sources.arguments_for([pin], plan.wheels, scratch / f"source-{pin.name}.txt")
        return sources.build(pin, arguments, installer, plan.policy, self.workspace)


def _libraries(one: Distribution) -> frozenset[str]:
    return frozenset(filter(LIBRARY_NAME.search, one.files))
