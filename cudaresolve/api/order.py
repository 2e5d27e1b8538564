"""What a user asks to have locked, before any file is read. Flags and keywords both become this."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, fields, replace
from datetime import UTC, date, datetime, timedelta
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any, TypedDict

from cudaresolve.errors import InputError
from cudaresolve.index.settings import IndexOptions
from cudaresolve.inputs.kinds import is_yaml
from cudaresolve.inputs.reading import Fetch, Section, parse_lines, read_inputs
from cudaresolve.inputs.stated import Inputs
from cudaresolve.names import normalize
from cudaresolve.net.credentials import without_credentials
from cudaresolve.resolve.request import Policy
from cudaresolve.settings import Settings
from cudaresolve.target.model import Target

if TYPE_CHECKING:
    from cudaresolve.project.project import Project

RESOLUTIONS = ("compatible", "newest")


class Options(TypedDict, total=False):
    """The keywords that the jobs take. Each is the field of `Order` with the same name."""

    files: Iterable[str | PathLike[str]]
    editables: Iterable[str | PathLike[str]]
    scripts: Iterable[str | PathLike[str]]
    constraints: Iterable[str]
    overrides: Iterable[str]
    extras: Sequence[str]
    groups: Sequence[str]
    no_default_groups: bool
    exclude_newer: str | date | None
    as_of: str | date | None
    strict: bool
    cpu_ok: Iterable[str]
    without: Iterable[str]
    allow_build: Iterable[str]
    no_binary: Iterable[str]
    only_binary: Iterable[str]
    resolution: str
    relax: bool
    run_builds: bool
    upgrade: bool
    upgrade_packages: Iterable[str]


@dataclass(frozen=True)
class Order:
    """The requirements and files to lock, and the user's choices about them."""

    requirements: Sequence[str] = ()
    files: Sequence[str] = ()
    editables: Sequence[str] = ()
    """The folders and repositories that are installed as with pip's -e."""
    project: Project | None = None
    """Where a whole project is meant: that one, whose own files are then in `files`."""
    scripts: Sequence[str] = ()
    """Those of the project's scripts whose imports count, though nothing else leads to them."""
    constraints: Sequence[str] = ()
    constraint_files: Sequence[str] = ()
    overrides: Sequence[str] = ()
    override_files: Sequence[str] = ()
    extras: Sequence[str] = ()
    groups: Sequence[str] = ()
    no_default_groups: bool = False
    as_uv: bool = False
    """Whether the lock is for uv, which reads any pyproject.toml in its own way."""
    exclude_newer: str | None = None
    as_of: str | None = None
    strict: bool = False
    cpu_ok: Sequence[str] = ()
    without: Sequence[str] = ()
    allow_build: Sequence[str] = ()
    no_binary: Sequence[str] = ()
    only_binary: Sequence[str] = ()
    resolution: str | None = None
    relax: bool = False
    run_builds: bool = False
    """Whether a job that only looks may run a source's build. `lock` and `install` always may."""
    upgrade: bool = False
    upgrade_packages: Sequence[str] = ()

    @classmethod
    def of(cls, requirements: str | Iterable[str], options: Options) -> Order:
        """The order that a caller's arguments make."""
        if unknown := options.keys() - Options.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        given: dict[str, Any] = {"requirements": requirements, **options}
        for name in (field.name for field in fields(cls) if field.default == ()):
            value = given.get(name, ())
            given[name] = tuple(
                map(fspath, [value] if isinstance(value, str | PathLike) else value)
            )
        for name in ("exclude_newer", "as_of"):
            given[name] = str(given[name]) if given.get(name) else None
        return cls(**given)

    def for_uv(self, project: str) -> Order:
        """This order for a lock that goes into a uv `project`, which is also its usual input."""
        is_open = not (self.files or self.requirements) and os.path.isfile(project)
        is_project = os.path.basename(project) == "pyproject.toml"
        files = (project,) if is_open and is_project else self.files
        if not (files or self.requirements):
            files = ("pyproject.toml" if os.path.isfile("pyproject.toml") else "requirements.txt",)
        return replace(self, files=files, as_uv=True)

    @property
    def has_inputs(self) -> bool:
        """Whether it names anything to lock."""
        return bool(self.files or self.requirements or self.editables or self.project)

    @property
    def named(self) -> list[str]:
        """Its inputs as a command would name them."""
        if not self.project:
            return [*self.files, *self.requirements]
        folder = self.project.root.as_posix()
        return [folder if folder.startswith((".", "/")) else f"./{folder}"]

    @property
    def is_for_conda(self) -> bool:
        """Whether its input is a conda environment."""
        return any(map(is_yaml, self.files))

    def read(self, settings: Settings, sections: Sequence[Section] | None = None) -> Inputs:
        """Read its files, or else these `sections` of them, under pip's configuration."""
        files: list[str | Section] = list(self.files if sections is None else sections)
        if self.editables:
            files.append(Section("--editable", [(0, f"-e {path}") for path in self.editables]))
        extras, default_groups = self.extras, not self.no_default_groups
        if self.project:
            conda = self.project.conda_as_wheels
            files += conda.pip if conda else []
            # Only the build of a setup.py can tell its extras, and that comes later.
            extras = extras if any(name.endswith(".toml") for name in self.files) else ()
            default_groups = False
        inputs = read_inputs(
            files,
            self.constraint_files,
            overrides=self.override_files,
            extras=extras,
            groups=self.groups,
            default_groups=default_groups,
            as_uv=self.as_uv,
            pip=settings.pip(),
            fetch=fetcher(settings),
        )
        if self.project and self.project.is_package and not self.is_for_conda:
            # It is installed anyway, and a line for it would run its build once more.
            itself = self.project.home.resolve().as_uri()
            inputs.requirements[:] = [
                line
                for line in inputs.requirements
                if line.requirement.url != itself or line.requirement.extras
            ]
        inputs.requirements[:0] = parse_lines(self.requirements)
        inputs.constraints += parse_lines(self.constraints)
        inputs.overrides += parse_lines(self.overrides)
        inputs.restrict("no-binary", ",".join(self.no_binary))
        inputs.restrict("only-binary", ",".join(self.only_binary))
        return inputs

    def policy(self, inputs: Inputs, index: IndexOptions) -> Policy:
        """What it accepts, given what its files and the index options say."""
        if self.resolution not in (None, *RESOLUTIONS):
            raise InputError(
                f"the resolution is {' or '.join(RESOLUTIONS)}, not {self.resolution!r}"
            )
        stated = self.exclude_newer or inputs.exclude_newer
        pips = _pip_cutoff(inputs.uploaded_prior_to)
        pre = inputs.named["all-releases"] | ({":all:"} if index.pre else set())
        return Policy(
            exclude_newer=_earliest(stated, pips),
            exclude_newer_for=tuple(
                (name, _earliest(text, pips)) for name, text in inputs.exclude_newer_for.items()
            ),
            as_of=_moment(self.as_of).date().isoformat() if self.as_of else None,
            strict=self.strict,
            cpu_ok=frozenset(map(normalize, self.cpu_ok)),
            without=frozenset(map(normalize, [*self.without, *inputs.without])),
            allow_build=frozenset(map(normalize, self.allow_build)),
            no_binary=frozenset(inputs.named["no-binary"]),
            only_binary=frozenset(inputs.named["only-binary"]),
            prefer_binary=inputs.prefer_binary,
            pre=frozenset(pre),
            only_final=frozenset(inputs.named["only-final"]),
            lowest=inputs.lowest,
            newest=self.resolution == "newest",
            relax=self.relax,
            runs_builds=self.run_builds,
        )

    def command(self, target: Target, settings: Settings, *last: str) -> str:
        """The `lock` command that gives the same lock on any machine. It holds no credentials."""
        words = [word for flag in self.flags(settings) for word in flag]
        named = shlex.join(map(without_credentials, self.named))
        parts = ["cudaresolve lock", named, target.flags(), shlex.join([*words, *last])]
        return " ".join(filter(None, parts))

    def flags(self, settings: Settings) -> list[tuple[str, ...]]:
        """Each flag for its sources and its policy, with any value."""
        index = settings.index
        given: dict[str, Sequence[str] | bool] = {
            "index-url": [index.index_url] if index.index_url else [],
            "extra-index-url": index.extra_index_urls,
            "find-links": index.find_links,
            "no-index": index.no_index,
            "pre": index.pre,
            "mirror": [f"{name}={without_credentials(url)}" for name, url in settings.mirrors],
            "no-vendor-indexes": not settings.vendor_indexes,
            "third-party": settings.third_parties,
            "editable": self.editables,
            "script": self.scripts,
            "extra": self.extras,
            "group": self.groups,
            "no-default-groups": self.no_default_groups,
            "constraint": self.constraint_files,
            "override": self.override_files,
            "no-binary": self.no_binary,
            "only-binary": self.only_binary,
            "exclude-newer": [self.exclude_newer] if self.exclude_newer else [],
            "as-of": [self.as_of] if self.as_of else [],
            "strict": self.strict,
            "cpu-ok": self.cpu_ok,
            "without": self.without,
            "allow-build": self.allow_build,
            "resolution": [self.resolution] if self.resolution else [],
            "relax": self.relax,
        }
        found: list[tuple[str, ...]] = []
        for flag, values in given.items():
            if isinstance(values, bool):
                found += [(f"--{flag}",)] if values else []
            else:
                found += [(f"--{flag}", without_credentials(value)) for value in values]
        return found


def fetcher(settings: Settings) -> Fetch:
    """How a requirements file on a server is got, under the user's network settings."""

    def fetch(url: str, so_far: IndexOptions) -> bytes:
        from cudaresolve.net.http import Client

        network = settings.pip().network(settings.index.over(so_far), settings.offline)
        with closing(Client(network)) as client:
            return client.get(client.adopt(url), {}).content

    return fetch


def _moment(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text.replace("Z", "+00:00"))
    except ValueError:
        raise InputError(f"{text!r} is not a date, such as 2026-12-31") from None


def _in_utc(moment: datetime) -> str:
    try:
        return moment.astimezone(UTC).replace(tzinfo=None).isoformat(timespec="seconds")
    except OverflowError, ValueError, OSError:
        raise InputError(f"{moment} is too far off to be a cut-off date") from None


def _cutoff(text: str) -> str:
    """The first instant that is too new. A date alone includes that whole day, in UTC."""
    moment = _moment(text)
    if len(text) <= len("2026-12-31"):
        return f"{moment.date()}T24"
    return _in_utc(moment if moment.tzinfo else moment.replace(tzinfo=UTC))


def _earliest(stated: str | None, pips: str | None) -> str | None:
    """pip would refuse a file that is newer than its own cut-off, so that one always holds."""
    own = _cutoff(stated) if stated else None
    return min(filter(None, [own, pips]), default=None)


def _pip_cutoff(text: str | None) -> str | None:
    """pip's `uploaded-prior-to`: a number of days ago, or a time that is local by default."""
    if days := re.fullmatch(r"P(\d{1,5})D", text or ""):
        return _in_utc(datetime.now(UTC) - timedelta(int(days[1])))
    return _in_utc(_moment(text)) if text else None
