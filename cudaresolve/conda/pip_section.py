"""The pip section of an environment, locked on top of what conda installs."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement

from cudaresolve.compat.links import extends_torch
from cudaresolve.compat.rules import framework
from cudaresolve.compat.together import torch_misfit
from cudaresolve.conda.artifact import Artifact, table
from cudaresolve.conda.judging import (
    CondaPackage,
    Judged,
    counterpart,
    release_number,
    torch_contents,
)
from cudaresolve.errors import CudaResolveError, IncompatibleError, InputError, UnfinishedError
from cudaresolve.formats.inputs import Inputs, read_inputs
from cudaresolve.index.dependencies import applicable
from cudaresolve.index.files import normalize
from cudaresolve.resolve.locking import make_lock
from cudaresolve.resolve.request import Line, Request
from cudaresolve.resolve.result import Lock, Pin
from cudaresolve.target.model import Target
from cudaresolve.workspace import Workspace

_ROUNDS = 60
_PATH = re.compile(
    r"^((?:-[rcef]|--requirement|--constraint|--editable|--find-links)[ =]\s*"
    r"|(?=\.|\w[\w.-]*[/\\]|\w[\w.+-]*\.(?:whl|zip|tar\.gz)\b))"
    r"(?:file:(?!/))?([^\s\[:]+)(?=$|[\s\[])"
)


class Asked(NamedTuple):
    """What a command asks for beside the conda dependencies."""

    policy: Request
    """For conda and pip alike. It holds no requirement."""
    pip: Callable[[Target], Request]
    """The pip section. What its paths and URLs hold depends on the Python that conda chooses."""
    files: frozenset[str]
    """Those in which the pip section's requirements stand."""


def read_section(
    lines: Sequence[tuple[Path, int, str]], constraints: Sequence[str], offline: bool
) -> Inputs:
    """Read them as requirements files, with the same line numbers and the same folder."""
    with tempfile.TemporaryDirectory(prefix="cudaresolve-") as scratch:
        origins = {}
        for index, path in enumerate(dict.fromkeys(path for path, _, _ in lines)):
            rows: list[str] = []
            for number, text in ((n, t) for p, n, t in lines if p == path):
                rows += [""] * (number - 1 - len(rows)) + [_anchored(text, path.parent)]
            copy = Path(scratch, f"{index}.txt")
            copy.write_text("\n".join(rows), "utf-8")
            origins[str(copy)] = str(path)
        try:
            inputs = read_inputs(list(origins), constraints, offline=offline)
        except InputError as error:
            message = error.message
            for name, origin in origins.items():
                message = message.replace(name, origin)
            raise InputError(message, details=error.details, hints=error.hints) from error
        named = {os.path.abspath(name): origin for name, origin in origins.items()}
        for group in (inputs.requirements, inputs.constraints):
            group[:] = [
                line._replace(
                    file=named.get(os.path.abspath(line.file), os.path.relpath(line.file))
                )
                for line in group
            ]
    return inputs


def _anchored(text: str, folder: Path) -> str:
    def anchor(found: re.Match[str]) -> str:
        path = Path(os.path.abspath(folder / found[2]))
        return found[1] + (path.as_uri() if " " in str(path) else path.as_posix())

    return _PATH.sub(anchor, text.strip())


def _projects(artifacts: Sequence[Artifact]) -> dict[str, Artifact]:
    """The PyPI projects that these packages install."""
    return {
        project: artifact
        for artifact in artifacts
        if artifact.needs("python")
        for project in table()["installs"].get(artifact.name, [normalize(artifact.name)])
    }


def _allows(requirement: Requirement, artifact: Artifact) -> bool:
    return requirement.specifier.contains(release_number(artifact.version), prereleases=True)


class PipSection:
    """conda's GPU packages stand in for their wheels. Its other packages fix their versions."""

    def __init__(
        self,
        artifacts: Sequence[Artifact],
        judged: Sequence[Judged],
        target: Target,
        workspace: Workspace,
    ):
        self._target, self._workspace = target, workspace
        self._supplied = _projects(artifacts)
        self._on_gpu = _projects([j.artifact for j in judged])
        self._torch = _torch([j.package for j in judged])

    def lock(self, request: Request) -> Lock:
        notes: list[str] = []
        roots = tuple(line for line in request.requirements if self._is_for_pip(line, notes))
        request = replace(
            request,
            requirements=roots,
            constraints=(*request.constraints, *self._versions()),
            without=request.without | self._on_gpu.keys(),
        )
        first: IncompatibleError | None = None
        for _ in range(_ROUNDS):
            try:
                lock = make_lock(request, self._target, self._workspace)
            except CudaResolveError as error:
                if first and isinstance(error, IncompatibleError):
                    raise first from error
                raise
            misfits = [(pin, text) for pin in lock.pins for text in self._misfits(pin)]
            if not misfits:
                return self._beside_conda(lock, notes)
            pin, text = misfits[0]
            first = first or IncompatibleError(
                f"pip's {pin.package} {text}",
                details=["no other release that the pip section allows fits either"],
                hints=[f"take {pin.name} from conda, or move conda's GPU packages to pip"],
            )
            if pin.name in request.direct:
                raise first
            others = Line(Requirement(f"{pin.name}!={pin.version}"), "the conda solution")
            request = replace(request, constraints=(*request.constraints, others))
        raise UnfinishedError(
            f"gave up on the pip section after {_ROUNDS} releases that do not fit conda's packages",
            details=[first.message] if first else [],
        )

    def _is_for_pip(self, line: Line, notes: list[str]) -> bool:
        requirement, artifact = line.requirement, self._supplied.get(line.name)
        marker = requirement.marker
        if not artifact or (marker and not marker.evaluate(self._target.host.markers)):
            return True
        if requirement.url or not _allows(requirement, artifact):
            raise IncompatibleError(
                f"the pip section asks for {requirement}, but conda installs {artifact}",
                details=[f"required by {line.origin}"],
                hints=[f"state that version of {artifact.name} among the conda dependencies"],
            )
        if requirement.extras and line.name not in self._on_gpu:
            return True
        notes.append(f"{requirement} comes from conda, as {artifact}")
        return False

    def _versions(self) -> Iterator[Line]:
        for project, artifact in self._supplied.items():
            if project not in self._on_gpu:
                try:
                    requirement = Requirement(f"{project}=={artifact.version}")
                except InvalidRequirement:
                    continue
                yield Line(requirement, "the conda solution")

    def _misfits(self, pin: Pin) -> Iterator[str]:
        if pin.name in self._supplied:
            return
        package = pin.package
        metadata = self._workspace.repository.metadata(pin.files[0], self._target.host.python)
        for extra in ("", *pin.extras):
            for requirement in applicable(metadata, self._target.host.markers, extra):
                artifact = self._on_gpu.get(normalize(requirement.name))
                if artifact and not _allows(requirement, artifact):
                    wanted = f"{requirement.name}{requirement.specifier}"
                    yield f"requires {wanted}, but conda installs {artifact}"
        if self._torch and extends_torch(package):
            if reason := torch_misfit(package, self._torch, self._target):
                yield reason.text
        elif package.cuda and package.uses_gpu and not package.rules.promised:
            for artifact in self._on_gpu.values():
                if artifact.cuda and artifact.cuda[0] != package.cuda[0]:
                    theirs = f"{artifact} for CUDA {artifact.cuda[0]}"
                    yield f"is built for CUDA {package.cuda[0]}, but conda's {theirs}"

    def _beside_conda(self, lock: Lock, notes: list[str]) -> Lock:
        kept = (note for note in lock.notes if "--without" not in note)
        return replace(
            lock,
            pins=tuple(pin for pin in lock.pins if pin.name not in self._supplied),
            pip_flags=tuple(dict.fromkeys(["--no-deps", *lock.pip_flags])),
            notes=(*kept, *notes),
        )


def _torch(packages: Sequence[CondaPackage]) -> CondaPackage | None:
    """The package that Python imports, holding what all of torch's parts do."""
    parts = [p for p in packages if counterpart(p.name) == framework() and p.contents]
    main = max(parts, key=lambda part: bool(part.artifact.needs("python")), default=None)
    return main and replace(main, contents=torch_contents(parts))
