"""The installed packages that meet a requirement as they are, because no source offers them."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping

from packaging.version import Version

from cudaresolve.audit.installed.distributions import Distribution
from cudaresolve.audit.installed.survey import Survey
from cudaresolve.compat.links import served_by
from cudaresolve.compat.package import Package
from cudaresolve.resolve.request import Request
from cudaresolve.workspace import Workspace


class Present(Mapping[str, Package]):
    """A value for `Request.present`. An environment may hold hundreds of packages that a search
    never meets, so the sources are asked about one only when the search does.

    The projects in `replaceable` count only where no source has any release of them.
    """

    def __init__(
        self,
        installed: Mapping[str, Distribution],
        replaceable: Collection[str],
        request: Request,
        platform: str,
        workspace: Workspace,
    ):
        others = {*request.direct, *request.policy.allow_build}
        self._installed = {
            name: one
            for name, one in installed.items()
            if one.info and name not in others and not served_by(name)
        }
        self._replaceable = replaceable
        self._cpu_ok = request.policy.cpu_ok
        self._survey = Survey(workspace, platform)
        self._repository = workspace.repository
        self._known: dict[str, Package | None] = {}

    def __getitem__(self, name: str) -> Package:
        if name not in self._known:
            self._known[name] = self._find(self._installed[name])
        package = self._known[name]
        if package is None:
            raise KeyError(name)
        return package

    def __iter__(self) -> Iterator[str]:
        return (name for name in self._installed if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __bool__(self) -> bool:
        return bool(self._installed)

    def _find(self, one: Distribution) -> Package | None:
        if one.name in self._replaceable:
            return None if self._offered(one) else self._read(one)
        if one.installer == "conda" or one.is_editable:
            return self._read(one)
        if not one.is_own and one.version in self._offered(one):
            return None
        package = self._read(one)
        if package.uses_gpu:
            return package
        # A package without kernels may lose its label, and any copy of its version will do.
        version = one.version if package.rules.curated else Version(one.version.public)
        return None if version in self._offered(one) else package

    def _offered(self, one: Distribution) -> set[Version]:
        return {release.version for release in self._repository.releases(one.name)}

    def _read(self, one: Distribution) -> Package:
        return self._survey.read(one, one.name in self._cpu_ok).package
