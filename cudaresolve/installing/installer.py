"""pip or uv, aimed at a trial environment and at the sources that the lock was made from."""

from __future__ import annotations

import io
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from importlib.metadata import distributions
from pathlib import Path
from typing import IO, Any
from urllib.parse import urlsplit

from packaging.version import Version

from cudaresolve import process
from cudaresolve.audit.installed.environment import Environment, text_of
from cudaresolve.errors import InputError, UnfinishedError
from cudaresolve.index.settings import as_url
from cudaresolve.installing.trial import Trial
from cudaresolve.names import normalize
from cudaresolve.net.blanking import blanked
from cudaresolve.net.credentials import Login, bare
from cudaresolve.net.handover import pip_variables, uv_variables
from cudaresolve.text import is_true
from cudaresolve.workspace import Workspace

_PIP_WITH_BUILD_CONSTRAINTS = Version("25.3")
_LINES_SHOWN = 12
_NOT_IN_UV = ("--ignore-requires-python",)
"""uv passes over upper bounds on Python in any case."""
_OVERRULED = ("UV_INDEX", "UV_DEFAULT_INDEX", "UV_PYTHON", "PIP_TARGET", "PIP_PREFIX", "PIP_ROOT")
"""These would outrank the sources, or the place, that an installer is given."""


@dataclass(frozen=True)
class Installer:
    """pip or uv. Each run fills a new prefix, so it changes no environment by itself."""

    name: str
    trial: Trial
    workspace: Workspace
    variables: dict[str, str]
    logins: Mapping[str, Login]

    def install(self, arguments: Sequence[str], what: str) -> None:
        """Add some packages to the trial. `arguments` are pip's."""
        prefix = self.fetch(arguments, what)
        # An installer that follows requirements cannot see that the trial already meets some.
        named = {normalize(re.split(r"[^\w.-]", word)[0]) for word in arguments}
        others = {*self.trial.original, *self.trial.staged} - named
        with self.trial.changing():
            self.trial.add(prefix, unless_there=() if "--no-deps" in arguments else others)

    def uninstall(self, names: Sequence[str]) -> None:
        """Take some projects out of the trial."""
        with self.trial.changing():
            for name in names:
                self.trial.drop(name)

    def fetch(self, arguments: Sequence[str], what: str, log: IO[bytes] | None = None) -> Path:
        """Install some packages under a new prefix, and return that. Threads may share this."""
        prefix = Path(tempfile.mkdtemp(prefix="new-", dir=self.trial.folder))
        output = _Output(self.workspace)
        with ExitStack() as stack:
            inherited = {k: v for k, v in os.environ.items() if k not in _OVERRULED}
            env = inherited | self.variables | stack.enter_context(_netrc(self.logins, prefix))
            blank = self.workspace.client.credentials.blank
            pipe = log or stack.enter_context(blanked(output, blank))
            done = process.run(self._command(arguments, prefix), env=env, into=pipe)
        if not done.ok:
            details = output.lines()[-_LINES_SHOWN:] or [done.errors]
            message = f"{self.name} could not install {what} (exit code {done.code})"
            raise UnfinishedError(message, details=filter(None, details))
        return prefix

    def with_pip(self) -> Installer:
        """The same with pip, where there is one."""
        return replace(self, name="pip") if _pip_beside(self.trial.environment) else self

    def _command(self, arguments: Sequence[str], prefix: Path) -> list[object]:
        # A launcher on Windows cannot be pointed at another interpreter afterwards.
        environment = self.trial.home if os.name == "nt" else self.trial.environment
        words = [word for word in arguments if word != "--force-reinstall"]
        if self.name == "pip":
            pip = _pip(environment, needs_build_constraints="--build-constraint" in words)
            quiet = ["--no-warn-script-location", "--no-warn-conflicts", "--progress-bar=off"]
            return [*pip, "install", "--prefix", prefix, "--ignore-installed", *quiet, *words]
        # uv reads none of pip's settings, and looks no further than the first index with a name.
        flags = ["--no-config", "--index-strategy=unsafe-best-match"]
        settings = self.workspace.settings
        switches = {
            "--no-index": self.workspace.options.no_index,
            "--offline": settings.offline,
            "--no-cache": is_true(settings.pip().get("no-cache-dir", "")),
        }
        flags += [flag for flag, is_on in switches.items() if is_on and flag not in words]
        place = ["--python", environment.python, "--prefix", prefix]
        words = [word for word in words if word not in _NOT_IN_UV]
        return [find_uv(), "pip", "install", *place, *flags, *words]


class _Output(io.BytesIO):
    """An installer's output. It is kept for an error, and passed on as a detail."""

    def __init__(self, workspace: Workspace):
        super().__init__()
        self._progress = workspace.progress

    def write(self, line: Any) -> int:
        self._progress.detail(bytes(line).decode(errors="replace").rstrip())
        return super().write(line)

    def lines(self) -> list[str]:
        lines = self.getvalue().decode(errors="replace").splitlines()
        return [line.rstrip()[:400] for line in lines if line.strip()]


def make_installer(
    wanted: str | None, trial: Trial, urls: Iterable[str], workspace: Workspace
) -> Installer:
    """An installer with a run's sources, and with the logins in `urls`, which no lock holds."""
    options, credentials = workspace.options, workspace.client.credentials
    indexes, links, others = (
        [credentials.adopt(url if "://" in url else as_url(url)) for url in group]
        for group in (options.indexes, options.find_links, urls)
    )
    logins = {}
    for url in [*others, *links, *reversed(indexes)]:
        if login := credentials.login(url):
            logins[urlsplit(bare(credentials.expand(url))).hostname or ""] = login
    first, *extra = map(credentials.expand, indexes or [""])
    links = list(map(credentials.expand, links))
    sources = {
        "UV_INDEX_URL": first,
        "UV_EXTRA_INDEX_URL": " ".join(extra),
        "UV_FIND_LINKS": ",".join(links),
        "PIP_INDEX_URL": first,
        # pip passes over an empty variable, and would then read its own files.
        "PIP_EXTRA_INDEX_URL": " ".join(extra) or " ",
        "PIP_FIND_LINKS": " ".join(links) or " ",
        "PIP_NO_INDEX": "1" if options.no_index else "",
        "PIP_USER": "0",
    }
    variables = {name: value for name, value in sources.items() if value}
    variables |= pip_variables(workspace.client)
    if wanted != "pip":
        variables |= uv_variables(workspace.client, trial.folder)
    return Installer(wanted or "uv", trial, workspace, variables, logins)


def find_uv() -> str:
    """The path of uv, which is installed with this tool."""
    from uv import find_uv_bin

    try:
        return find_uv_bin()
    except FileNotFoundError:
        if found := shutil.which("uv"):
            return found
    raise InputError("uv is missing", hints=["install it, or use --installer pip"])


def _pip_beside(environment: Environment) -> Version | None:
    """The version of the pip that `_pip` would start."""
    return _pip_in(environment.folders) or _pip_in(sys.path)


def _pip_in(folders: Iterable[str | Path]) -> Version | None:
    pips = distributions(name="pip", path=[str(folder) for folder in folders])
    return next((Version(pip.version) for pip in pips), None)


def _pip(environment: Environment, needs_build_constraints: bool) -> list[object]:
    """The environment's own pip, or failing that the one beside this tool."""
    python = environment.python
    oldest = _PIP_WITH_BUILD_CONSTRAINTS if needs_build_constraints else Version("0")
    own, ours = _pip_in(environment.folders), _pip_in(sys.path)
    if own and own >= oldest:
        return [python, "-m", "pip"]
    if ours and ours >= oldest:
        return [sys.executable, "-m", "pip", "--python", python]
    hint = "leave out --installer pip, and uv is used"
    if own or ours:
        raise InputError(f"only pip {oldest} or newer takes build constraints", hints=[hint])
    raise InputError("the environment has no pip", hints=[hint])


@contextmanager
def _netrc(logins: Mapping[str, Login], folder: Path) -> Iterator[dict[str, str]]:
    """A netrc file keeps passwords off the command line, and both installers read one."""
    if not logins:
        yield {}
        return
    entries = [text_of(Path(os.environ.get("NETRC") or Path.home() / ".netrc")), ""]
    for host, login in logins.items():
        entries.append(f"machine {host} login {_word(login.user)} password {_word(login.password)}")
    with ExitStack() as stack:
        if sys.platform == "linux":
            # A file with no name is gone when this process is, however that ends.
            file = stack.enter_context(tempfile.TemporaryFile())
            path = f"/proc/{os.getpid()}/fd/{file.fileno()}"
        else:
            private = stack.enter_context(tempfile.TemporaryDirectory(dir=folder.parent))
            path = os.path.join(private, "netrc")
            file = stack.enter_context(open(path, "wb"))
        file.write("\n".join([*entries, ""]).encode())
        file.flush()
        yield {"NETRC": path}


def _word(text: str) -> str:
    if re.fullmatch(r'[^\s"\\#][^\s"\\]*', text):
        return text
    return '"{}"'.format(re.sub(r'["\\]', r"\\\g<0>", text))
