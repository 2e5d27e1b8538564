"""The plans of one install: a lock that keeps what is installed, and what else has to change."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

from cudaresolve.api import lock as locking
from cudaresolve.api.jobs import Reading
from cudaresolve.api.requesting import make_request, moved
from cudaresolve.audit.installed import receipt
from cudaresolve.audit.installed.distributions import Listing
from cudaresolve.audit.installed.environment import Environment
from cudaresolve.audit.installed.examination import Examination, examine
from cudaresolve.audit.installed.receipt import Waivers
from cudaresolve.audit.installed.remedy import Remedy, remedy
from cudaresolve.errors import IncompatibleError
from cudaresolve.installing import keeping
from cudaresolve.installing.plan import Lessons, Plan
from cudaresolve.locks.draft import Draft
from cudaresolve.resolve.request import Line, Request
from cudaresolve.resolve.result import Lock
from cudaresolve.target.model import Target
from cudaresolve.workspace import Workspace


class InstallPlanner:
    """Plans the install of some inputs into an environment. With `sync`, the rest is removed."""

    def __init__(
        self,
        reading: Reading,
        environment: Environment,
        listing: Listing,
        workspace: Workspace,
        sync: bool,
    ):
        self._reading = reading
        self._environment = environment
        self._listing = listing
        self._workspace = workspace
        self._sync = sync
        self.installed = {one.name: one for one in listing.distributions}
        self._policy = reading.order.policy(reading.inputs, workspace.options)
        self._limits: list[Line] = []
        """Those of the user's other packages, which are kept wherever they can be."""
        self._first: Lock | None = None

    def first_plan(self) -> Plan:
        """The plan from the inputs alone."""
        draft = self._draft(Lessons())
        if not self._sync:
            self._limits = list(keeping.limits_broken(draft.lock, self.installed))
        if self._limits:
            with self._workspace.quietly():
                draft = self._draft(Lessons())
        locking.check_moved(self._reading.order, [draft])
        self._first = draft.lock
        return self._around(draft, Lessons())

    def plan(self, lessons: Lessons, relax: bool = False) -> Plan:
        """The plan that heeds some lessons, and otherwise stays near the first one."""
        with self._workspace.quietly():
            draft = self._draft(lessons, relax)
            assert self._first
            if _conda_files(draft.lock) != _conda_files(self._first):
                raise IncompatibleError("that would take other conda packages")
            return self._around(draft, lessons)

    def _draft(self, lessons: Lessons, relax: bool = False) -> Draft:
        reading = self._reading
        if not reading.order.has_inputs:
            return Draft(Lock(reading.target, ()))
        if reading.conda and lessons.lines:
            reading = replace(reading, conda=reading.conda.with_pip_section())

        def adjust(request: Request, target: Target) -> Request:
            is_upgrade = reading.order.upgrade
            moving = self.installed if is_upgrade else [line.name for line in moved(reading.order)]
            request = keeping.keeping(request, self.installed, moving, target.host, self._workspace)
            request = request.with_policy(
                only_binary=request.policy.only_binary | lessons.unbuildable,
                relax=request.policy.relax or relax,
            )
            return replace(
                request,
                requirements=(*request.requirements, *lessons.lines),
                wishes=(*request.wishes, *self._limits),
                preferred={**request.preferred, **self._first_versions()},
            )

        return locking.draft(reading, self._workspace, adjust)

    def _first_versions(self) -> Mapping[str, Version]:
        pins = self._first.pins if self._first else ()
        return {pin.name: pin.version for pin in pins if not pin.package.is_managed}

    def _around(self, draft: Draft, lessons: Lessons) -> Plan:
        """A lock, with what it means for the packages that are there."""
        lock, installed = draft.lock, self.installed
        own = tuple(pin for pin in lock.pins if not pin.package.is_managed)
        remove = keeping.in_the_way(lock, installed)
        if self._sync:
            remove |= keeping.not_locked(lock, installed, self._project_folders())
        fix = self._remedy(replace(lock, pins=own), lessons)
        wheels = replace(lock, pins=own)
        if fix.lock:
            beside = tuple(
                pin
                for pin in fix.lock.pins
                if pin.name not in {*remove, *(p.name for p in lock.pins)}
            )
            limits = tuple(dict.fromkeys([*lock.build_limits, *fix.lock.build_limits]))
            kept = tuple(p for p in fix.lock.kept if p.name not in lock and p not in lock.kept)
            wheels = replace(lock, pins=own + beside, build_limits=limits, kept=lock.kept + kept)
        remove.update(name for name in fix.remove if name not in wheels)
        reinstall = lessons.damaged | {pin.name for pin in fix.pins if pin.name not in lock}
        return Plan(
            draft,
            wheels,
            frozenset(remove),
            frozenset(reinstall),
            self._policy,
            self._waivers(lock),
            lessons,
            tuple(fix.advice),
        )

    def _project_folders(self) -> set[Path]:
        inputs = (Path(file).resolve().parent for file in self._reading.order.files)
        return {Path.cwd().resolve(), *inputs}

    def _remedy(self, lock: Lock, lessons: Lessons) -> Remedy:
        """The fix for the packages outside a lock, which must leave the lock's pins as they are."""
        if not lessons.to_mend:
            return Remedy()
        reading = self._reading
        base = make_request(reading.order, reading.inputs, lock.target.host, self._workspace)
        pins = [pin for pin in lock.pins if not pin.wheel]
        fixed = [Line(Requirement(f"{pin.name}=={pin.version}"), "the lock") for pin in pins]
        base = replace(
            base.with_policy(only_binary=base.policy.only_binary | lessons.unbuildable),
            requirements=lessons.lines,
            constraints=(*base.constraints, *fixed),
        )
        return remedy(self._examination, lessons.to_mend, base, self._workspace)

    @cached_property
    def _examination(self) -> Examination:
        assert self._first
        target, waivers = self._first.target, self._waivers(self._first)
        return examine(self._environment, self._listing, target, self._workspace, waivers=waivers)

    def _waivers(self, lock: Lock) -> Waivers:
        """What the user accepts now. An earlier install still speaks for what is not locked."""
        earlier, policy = receipt.load(self._environment.root).waivers, self._policy
        locked = {pin.name for pin in lock.pins}
        overridden = {line.name for line in self._reading.inputs.overrides}
        is_whole = self.installed.keys() - set(keeping.INSTALLERS) <= locked
        return Waivers(
            cpu_ok=(earlier.cpu_ok - locked) | policy.cpu_ok,
            without=(earlier.without - locked) | policy.without,
            overridden=(earlier.overridden - locked) | overridden,
            newest=policy.newest or (earlier.newest and not is_whole),
        )


def _conda_files(lock: Lock) -> set[str]:
    return {pin.files[0].filename for pin in lock.pins if pin.package.is_managed}
