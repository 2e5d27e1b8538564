"""The lock of a whole project: what its files ask for, what they leave out, and itself."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.version import InvalidVersion, Version

from cudaresolve.api.order import Order
from cudaresolve.binaries.facts import Contents
from cudaresolve.compat.package import Package
from cudaresolve.compat.report import Verdict
from cudaresolve.errors import CudaResolveError, IncompatibleError
from cudaresolve.exports import providers
from cudaresolve.index.files import File
from cudaresolve.names import normalize
from cudaresolve.project import additions
from cudaresolve.project.additions import Addition
from cudaresolve.project.project import ITSELF
from cudaresolve.resolve.direct import Direct
from cudaresolve.resolve.request import Line, Request
from cudaresolve.resolve.result import Lock, Pin
from cudaresolve.target.model import Target
from cudaresolve.text import some
from cudaresolve.workspace import Workspace

_NAMES_SHOWN = 8


class ProjectRequest:
    """A request, completed by all that a project shows beyond the files that were read for it."""

    def __init__(self, order: Order, request: Request, target: Target, workspace: Workspace):
        assert order.project
        self._project = project = order.project
        self._order = order
        self._target = target
        self._workspace = workspace
        self._file = File(project.home.resolve().name, project.home.resolve().as_uri())
        self._direct = Direct(request, workspace, target.host, [self._file.url])
        self._extras: dict[str, list[Line]] = {}
        self._own: Pin | None = None
        self.request = self._with_hints(self._with_conda(request))
        if project.is_package:
            self._add_itself()
        own = [line for line in self.request.requirements if not line.is_fixed]
        self.additions = additions.additions(
            project, own + self._from_conda(), self._extras, target
        )
        if not project.is_described:
            project.is_described = True
            workspace.progress.tell(f"{project.root.resolve().name} needs:")
            for kind, sources in self._describe():
                workspace.progress.tell(f"  {kind:<10} {sources}")

    def _from_conda(self) -> list[Line]:
        """The packages that conda itself will install."""
        conda = self._project.conda
        return conda.lines if conda and self._order.is_for_conda else []

    def _with_conda(self, request: Request) -> Request:
        """Of an export's hundreds of pins, only those of what the code imports are requirements."""
        conda = self._project.conda_as_wheels
        if not conda:
            return request
        code = self._project.code
        tops = code.reach(code.files).tops
        imported = {name for top in tops for name in providers.providers_of(top)}
        imported.update(map(normalize, tops))
        lines, versions = [], {}
        for line in conda.lines:
            if line.name in imported or not conda.is_export:
                lines.append(line)
            elif exact := _exact(line):
                versions[line.name] = exact
        return replace(
            request,
            requirements=(*lines, *request.requirements),
            preferred={**versions, **request.preferred},
        )

    def _with_hints(self, request: Request) -> Request:
        """What guides the choice of versions, and never stands in the way of a lock."""
        project, earlier = self._project, request.preferred
        locked = project.other_lock[1] if project.other_lock and not self._order.upgrade else {}
        wishes = [wish for wish in additions.wishes(project) if wish.name not in earlier]
        return replace(
            request,
            preferred={**locked, **earlier},
            wishes=(*request.wishes, *wishes),
            imported=tuple(project.reach.used),
            written_on=project.date,
        )

    def _add_itself(self) -> None:
        """Its requirements become the user's own lines, which --relax can move."""
        project, request = self._project, self.request
        itself = Requirement("unnamed")
        itself.name, itself.url = "", self._file.url
        line = Line(itself, str(project.layout.package))
        try:
            project.metadata = project.metadata or self._direct.metadata_of(line)
        except CudaResolveError as error:
            cause = next(iter(error.details), error.message)
            self._workspace.progress.warn(f"{line.file} does not build, so it is left out: {cause}")
            return
        metadata = project.metadata
        name = normalize(metadata.name)
        required = self._direct.requirements_in(metadata, line.file, self._order.extras)
        for extra in map(normalize, metadata.extras):
            more = self._direct.requirements_in(metadata, line.file, [extra])
            self._extras[extra] = [one for one in more if one not in required and _is_plain(one)]
        lines = [one for one in request.requirements if one.name != name]
        if line.file not in self._order.files:
            lines += self._direct.settle(required)
        if self._workspace.catalog.source_info(name, self._file).has_cuda_source:
            lines += self._direct.settle([line])
        elif name not in request.policy.only_binary or name in request.direct:
            self._own = self._own_pin(name)
        direct = {**request.direct, **self._direct.releases}
        if self._own:
            direct.pop(name, None)
        editable = request.editable | self._direct.editable
        self.request = replace(request, requirements=tuple(lines), direct=direct, editable=editable)

    def _own_pin(self, name: str) -> Pin:
        metadata, version = self._project.metadata, Version("0")
        assert metadata
        with suppress(InvalidVersion):
            version = Version(metadata.version)
        package = Package(name, version, self._target.host.platform, Contents(), metadata=metadata)
        return Pin(
            name=name,
            version=version,
            files=(self._file,),
            source=self._file.url,
            by_url=True,
            via=(ITSELF,),
            extras=(),
            package=package,
            verdict=Verdict(),
            editable=True,
            metadata=metadata,
        )

    def _describe(self) -> Iterator[tuple[str, str]]:
        """What the project needs, as pairs of a kind and where that came from."""
        project, conda = self._project, self._project.conda_as_wheels
        files = list(self._order.files)
        if conda:
            others = "" if conda.is_export else some(conda.left_out, _NAMES_SHOWN)
            files.append(f"{conda.path}, as wheels" + (f" without {others}" if others else ""))
        if project.metadata and str(project.layout.package) not in files:
            files.append(str(project.layout.package))
        if files:
            yield "files", ", ".join(files)
        if project.metadata:
            yield "itself", f"{normalize(project.metadata.name)}, editable"
        for kind in ("extra", "instructions", "imports"):
            chosen = [one for one in self.additions if one.kind == kind]
            if chosen and kind == "instructions":
                yield chosen[0].lines[0].file, some([one.name for one in chosen], 2 * _NAMES_SHOWN)
            elif chosen:
                named = [f"{one.name} ({one.lines[0].origin})" for one in chosen if one.lines]
                yield kind, some(named, _NAMES_SHOWN)
        if project.other_lock:
            yield "versions", f"those of {project.other_lock[0]}, where they run"
        if project.date:
            yield "date", f"{project.date.day}, {project.date.reason}"

    def with_additions(self, chosen: Sequence[Addition]) -> Request:
        """The request with some of the additions."""
        lines = [line for addition in chosen for line in addition.lines]
        return replace(self.request, requirements=(*self.request.requirements, *lines))

    def lock(self, lock_one: Callable[[Request], Lock]) -> Lock:
        """Lock with each addition that can be had. Only the project's files can cause a refusal."""
        made = self._with_most_additions(lock_one)
        if not self._own:
            return made
        others = (pin for pin in made.pins if pin.name != self._own.name or pin.package.is_managed)
        return replace(made, pins=(*others, self._own))

    def _with_most_additions(self, lock_one: Callable[[Request], Lock]) -> Lock:
        if self.additions:
            with suppress(IncompatibleError), self._workspace.quietly(passes_warnings=True):
                return lock_one(self.with_additions(self.additions))
        made = lock_one(self.request)
        kept: list[Addition] = []
        notes = []
        for addition in self.additions:
            try:
                with self._workspace.quietly():
                    made = lock_one(self.with_additions([*kept, addition]))
                kept.append(addition)
            except IncompatibleError as error:
                what = f"the extra {addition.name}" if addition.kind == "extra" else addition.name
                notes.append(f"{what} is left out: {error.message}")
        return replace(made, notes=(*made.notes, *notes))


def _is_plain(line: Line) -> bool:
    return not line.requirement.url


def _exact(line: Line) -> Version | None:
    with suppress(InvalidVersion):
        return Version(str(line.requirement.specifier).removeprefix("==").removesuffix(".*"))
    return None
