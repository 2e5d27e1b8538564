"""pip or uv, aimed at one environment and at the sources that the lock was made from."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.metadata import distributions
from pathlib import Path
from typing import IO
from urllib.parse import urlsplit

from packaging.version import Version

from cudaresolve import process
from cudaresolve.audit.installed.environment import Environment, text_of
from cudaresolve.errors import InputError, UnfinishedError
from cudaresolve.index.settings import as_url
from cudaresolve.net.credentials import Login, bare
from cudaresolve.text import some
from cudaresolve.workspace import Workspace

_OLDEST_PIP = {"a pylock.toml": Version("26.1"), "a lock with build constraints": Version("25.3")}
# uv has no use for the first: it passes over upper bounds on Python in any case.
_IN_UV = {"--ignore-requires-python": (), "--force-reinstall": ("--reinstall",)}


@dataclass(frozen=True)
class Installer:
    """pip or uv, as the start of a command."""

    name: str
    command: tuple[str, ...]
    """Up to and including the word ``install`` and any standing options."""
    variables: dict[str, str] = field(default_factory=dict)

    def install(self, arguments: Sequence[str], what: str, log: IO[bytes] | None = None) -> None:
        """`arguments` are pip's. The installer's own output goes to `log`, or else to stderr."""
        spelled = _IN_UV if self.name == "uv" else {}
        words = [word for given in arguments for word in spelled.get(given, (given,))]
        self._run([*self.command, *words], f"install {what}", log)

    def uninstall(self, names: Sequence[str]) -> None:
        """Remove some projects."""
        at = self.command.index("install")
        where = self.command[at + 1 : at + 3] if self.name == "uv" else ("--yes",)
        self._run([*self.command[:at], "uninstall", *where, *names], f"remove {some(names, 3)}")

    def _run(self, command: Sequence[str], task: str, log: IO[bytes] | None = None) -> None:
        done = process.run(command, env=os.environ | self.variables, into=log or process.STDERR)
        if not done.ok:
            raise UnfinishedError(
                f"{self.name} could not {task} (exit code {done.code})",
                details=[done.errors or "its own message is above"],
            )

    def using(self, workspace: Workspace, urls: Iterable[str], scratch: Path) -> Installer:
        """With a run's sources, and the logins in `urls`, which a lock never holds."""
        options, network = workspace.options, workspace.client.settings
        credentials = workspace.client.credentials
        indexes, links, others = (
            [credentials.adopt(url if "://" in url else as_url(url)) for url in group]
            for group in (options.indexes, options.find_links, urls)
        )
        logins = {
            urlsplit(bare(credentials.expand(url))).hostname or "": login
            for url in [*others, *links, *reversed(indexes)]
            if (login := credentials.login(url))
        }
        variables = _netrc(logins, scratch / "netrc") if logins else {}
        if self.name == "pip":
            return replace(self, variables=variables)
        # uv reads none of pip's settings, and looks no further than the first index with a name.
        flags = ["--no-config", "--index-strategy=unsafe-best-match"]
        flags += [f"--allow-insecure-host={host}" for host in options.trusted_hosts]
        switches = {"--no-index": options.no_index, "--offline": network.offline}
        flags += [flag for flag, is_on in switches.items() if is_on]
        settings = {
            "UV_INDEX_URL": credentials.expand("".join(indexes[:1])),
            "UV_EXTRA_INDEX_URL": credentials.expand(" ".join(indexes[1:])),
            "UV_FIND_LINKS": credentials.expand(",".join(links)),
            "SSL_CERT_FILE": network.cert,
            "SSL_CLIENT_CERT": network.client_cert,
            "HTTP_PROXY": network.proxy,
            "HTTPS_PROXY": network.proxy,
        }
        variables |= {name: value for name, value in settings.items() if value}
        return replace(self, command=(*self.command, *flags), variables=variables)


def _netrc(logins: Mapping[str, Login], path: Path) -> dict[str, str]:
    """A netrc file keeps passwords off the command line, and both installers read one."""

    def word(text: str) -> str:
        plain = re.fullmatch(r'[^\s"\\#][^\s"\\]*', text)
        return text if plain else '"{}"'.format(re.sub(r'["\\]', r"\\\g<0>", text))

    entries = [
        f"machine {host} login {word(login.user)} password {word(login.password)}"
        for host, login in logins.items()
    ]
    own = text_of(Path(os.environ.get("NETRC") or Path.home() / ".netrc"))
    path.touch(0o600)
    path.write_text("\n".join([own, "", *entries, ""]), "utf-8")
    return {"NETRC": str(path)}


def choose(environment: Environment, wanted: str | None, what: str | None = None) -> Installer:
    """Choose the environment's own pip; failing that uv, and then the pip beside this tool.

    `what` names a kind of lock that only a recent pip can install.
    """
    python = str(environment.python)
    found = []
    oldest = _OLDEST_PIP.get(what or "", Version("0"))

    def has_pip(folders: Iterable[str | Path]) -> bool:
        pips = distributions(name="pip", path=[str(folder) for folder in folders])
        return any(Version(pip.version) >= oldest for pip in pips)

    if has_pip(environment.folders):
        found.append(Installer("pip", (python, "-m", "pip", "install")))
    if uv := shutil.which("uv") or shutil.which("uv", path=os.path.dirname(sys.executable)):
        found.append(Installer("uv", (uv, "pip", "install", "--python", python)))
    if has_pip(sys.path):
        found.append(Installer("pip", (sys.executable, "-m", "pip", "--python", python, "install")))
    for installer in found:
        if wanted in (None, installer.name):
            return installer
    if wanted == "uv":
        raise InputError("there is no uv on PATH", hints=["install it, or use --installer pip"])
    if what:
        hint = f"upgrade it with: {python} -m pip install --upgrade pip"
        raise InputError(f"only pip {oldest} or newer can install {what}", hints=[hint])
    raise InputError(f"{python} has no pip", hints=[f"add it with: {python} -m ensurepip"])
