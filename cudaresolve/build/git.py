"""Requirements of the form git+URL@REF#subdirectory=DIR, through the user's own git."""

from __future__ import annotations

import os
import re
import tempfile
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from cudaresolve import process
from cudaresolve.errors import InputError
from cudaresolve.net.credentials import origin
from cudaresolve.net.http import Client, NetworkError

_URL = re.compile(r"git\+((?:https?|ssh|git|file)://[^/]*/[^#]*?)(?:@([^@#]+))?(#.*)?")
_HELPER = '!f() { printf "username=%s\\npassword=%s\\n" "$GIT_LOGIN_USER" "$GIT_LOGIN_SECRET"; }; f'
_COMMIT = re.compile(r"[0-9a-f]{40}")


class GitUrl(NamedTuple):
    """A git requirement's URL, split into its repository, its ref and its fragment."""

    remote: str
    ref: str | None
    fragment: str

    @classmethod
    def parse(cls, url: str) -> GitUrl:
        """Split a git+ URL, or raise `InputError` if it is malformed."""
        found = _URL.fullmatch(url)
        if not found or unquote(found[2] or "").startswith("-"):
            raise InputError(f"{url} is not of the form git+https://HOST/PATH@REF")
        return cls(found[1], found[2] and unquote(found[2]), found[3] or "")

    def __str__(self) -> str:
        return f"git+{self.remote}{f'@{self.ref}' if self.ref else ''}{self.fragment}"

    @property
    def is_pinned(self) -> bool:
        """Whether the ref is a full commit hash."""
        return bool(_COMMIT.fullmatch(self.ref or ""))


class Remote:
    """A repository that is reached by running git, with the user's login for its server."""

    def __init__(self, url: GitUrl, client: Client):
        if not url.remote.startswith("file:"):
            client.require_network(str(url))
        self._url = url
        self._client = client
        self._address = client.credentials.expand(url.remote)

    def _environment(self) -> dict[str, str]:
        """A login goes in variables, out of the process list, and to its own server alone."""
        env = {**os.environ, "GIT_TERMINAL_PROMPT": "0"}
        for name in ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE"):  # Set inside a git hook.
            env.pop(name, None)
        remote = self._url.remote
        if remote.startswith("http") and (login := self._client.credentials.login(remote)):
            first = int(env.get("GIT_CONFIG_COUNT") or 0)
            for number, helper in enumerate(["", _HELPER], first):
                env[f"GIT_CONFIG_KEY_{number}"] = f"credential.{origin(self._address)}.helper"
                env[f"GIT_CONFIG_VALUE_{number}"] = helper
            env["GIT_CONFIG_COUNT"] = str(first + 2)
            env["GIT_LOGIN_USER"], env["GIT_LOGIN_SECRET"] = login[:2]
        return env

    def _git(self, *words: str, cwd: Path | None = None, check: bool = True) -> str:
        done = process.run(["git", *words], cwd=cwd, env=self._environment())
        if done.code == process.NOT_STARTED:
            raise NetworkError(f"{self._url} needs git, which is not on PATH")
        if check and not done.ok:
            lines = self._client.credentials.blank(done.errors).strip().splitlines() or [""]
            cause = next((line for line in lines if line.startswith("fatal: ")), lines[-1])
            raise NetworkError(f"cannot fetch {self._url}: {cause.removeprefix('fatal: ')}")
        return done.output.strip() if done.ok else ""

    def commit(self) -> str:
        """The one that the URL's branch, tag or short hash means now."""
        ref = self._url.ref or "HEAD"
        listing = self._git("ls-remote", "--", self._address, ref, f"{ref}^{{}}")
        commits = {name: commit for commit, name in map(str.split, listing.splitlines())}
        for name in (f"refs/heads/{ref}", f"refs/tags/{ref}^{{}}", f"refs/tags/{ref}", ref):
            if name in commits:
                return commits[name]
        if re.fullmatch(r"[0-9a-fA-F]{4,40}", ref):
            with tempfile.TemporaryDirectory(prefix="cudaresolve-") as folder:
                self._clone(Path(folder))
                if commit := self._find(ref, Path(folder)):
                    return commit
        raise InputError(f"{self._url.remote} has no branch, tag or commit named {ref}")

    def _clone(self, folder: Path) -> None:
        # The history stays, since many projects take their version from its tags.
        flags = ["--quiet", "--filter=blob:none", "--no-checkout"]
        self._git("clone", *flags, "--", self._address, str(folder))

    def _find(self, ref: str, folder: Path) -> str:
        return self._git("rev-parse", "--verify", f"{ref}^{{commit}}", cwd=folder, check=False)

    def check_out(self, folder: Path) -> None:
        """For a pinned URL."""
        commit = self._url.ref or "HEAD"
        self._clone(folder)
        if not self._find(commit, folder):  # It may be on no branch, as a pull request's is.
            self._git("fetch", "--quiet", "origin", commit, cwd=folder)
        self._git("checkout", "--quiet", commit, cwd=folder)

    def add_submodules(self, folder: Path) -> None:
        """Fetch the submodules of the checkout in `folder`, if it has any."""
        if (folder / ".gitmodules").exists():
            self._git("submodule", "update", "--init", "--recursive", "--quiet", cwd=folder)
