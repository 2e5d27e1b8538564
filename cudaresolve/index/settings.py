"""Where to look for packages: flags first, then requirements files, then pip's configuration."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from cudaresolve.errors import InputError
from cudaresolve.files import read_text
from cudaresolve.index import _public
from cudaresolve.net.settings import NetworkSettings
from cudaresolve.text import is_true

_LIKE_A_SERVER = re.compile(r"https?:|[^/\\]*@|[\w-]{2,}(\.[\w-]+)*:[^/\\]|[\w-]+(\.[\w-]+)+/")


@dataclass(frozen=True)
class IndexOptions:
    """Where to look for packages, in the terms of pip's options."""

    index_url: str | None = None
    extra_index_urls: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()
    trusted_hosts: tuple[str, ...] = ()
    no_index: bool = False
    pre: bool = False
    homes: tuple[tuple[str, str], ...] = ()
    """Pairs of a project and the only index that it may come from."""
    first_match: bool = False
    """Whether each other project comes from the first index that has it, extra ones first."""

    def over(self, other: IndexOptions) -> IndexOptions:
        """These options, with `other` supplying what they leave open."""
        return IndexOptions(
            self.index_url or other.index_url,
            tuple(dict.fromkeys(self.extra_index_urls + other.extra_index_urls)),
            tuple(dict.fromkeys(self.find_links + other.find_links)),
            tuple(dict.fromkeys(self.trusted_hosts + other.trusted_hosts)),
            self.no_index or other.no_index,
            self.pre or other.pre,
            tuple(dict(other.homes + self.homes).items()),
            self.first_match or other.first_match,
        )

    def with_urls(self, change: Callable[[str], str]) -> IndexOptions:
        """These options, with each address put through `change`."""
        return replace(
            self,
            index_url=self.index_url and change(self.index_url),
            extra_index_urls=tuple(map(change, self.extra_index_urls)),
            find_links=tuple(map(change, self.find_links)),
            homes=tuple((project, change(url)) for project, url in self.homes),
        )

    @property
    def indexes(self) -> list[str]:
        """The indexes to search, in order of preference."""
        if self.no_index:
            return []
        main, extra = [self.index_url or default_index()], list(self.extra_index_urls)
        return list(dict.fromkeys(extra + main if self.first_match else main + extra))


def default_index() -> str:
    """The address of the public index, with its final slash."""
    return _public.URL


def is_public(url: str) -> bool:
    """Whether this is the address of the public index."""
    return url.rstrip("/") == _public.URL.rstrip("/")


def as_url(location: str) -> str:
    """Return a URL as it is, or a path as a file: URL. One that starts with a variable is a URL."""
    if location.startswith(("https://", "http://", "file:", "${")):
        return location
    if "://" in location:
        scheme = re.split(r"[^\w+.-]", location.partition("://")[0])[-1]
        raise InputError(f"{scheme}: is not a kind of URL that can be read")
    path = Path(os.path.expanduser(location))
    if _LIKE_A_SERVER.match(location) and not os.path.exists(path):
        raise InputError(
            "an address has no scheme, and there is no such path",
            hints=["start a URL with https://"],
        )
    return path.absolute().as_uri()


def _pip_files() -> Iterator[Path]:
    """pip's configuration files, from the weakest to the strongest."""
    env, home = os.environ.get, Path.home()
    named = env("PIP_CONFIG_FILE")
    if named == os.devnull:
        return
    if sys.platform == "win32":
        name = "pip.ini"
        machine = [Path(env("PROGRAMDATA", "C:/ProgramData"), "pip")]
        user = [home / "pip", Path(env("APPDATA", home), "pip")]
    else:
        name = "pip.conf"
        folders = (env("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)
        machine = [*(Path(folder, "pip") for folder in folders), Path("/etc")]
        user = [home / ".pip", Path(env("XDG_CONFIG_HOME") or home / ".config", "pip")]
        if sys.platform == "darwin":
            machine = [Path("/Library/Application Support/pip")]
            user.append(home / "Library/Application Support/pip")
    if named and os.path.exists(named):
        user = []
    site = [Path(prefix) for prefix in [env("VIRTUAL_ENV") or env("CONDA_PREFIX")] if prefix]
    yield from (folder / name for folder in machine + user + site)
    if named:
        yield Path(named)


def pip_configuration() -> dict[str, str]:
    """What `pip install` would be told by its files and by PIP_* variables."""
    values: dict[str, str] = {}
    if files := [path for path in _pip_files() if os.path.isfile(path)]:
        import configparser

        parser = configparser.RawConfigParser()
        for path in files:
            try:
                parser.read_string(read_text(path))
            except configparser.Error as error:
                # The parser's own words quote the line, which may hold a password.
                raise InputError(f"pip's configuration file {path} cannot be parsed") from error
        for section in filter(parser.has_section, ("global", "install")):
            values.update(parser[section])
    values.update({key[4:]: value for key, value in os.environ.items() if key.startswith("PIP_")})
    return {key.lower().replace("_", "-"): value for key, value in values.items() if value}


def pip_options(values: dict[str, str]) -> IndexOptions:
    """The sources that pip's configuration names."""

    def words(key: str) -> tuple[str, ...]:
        return tuple(values.get(key, "").split())

    return IndexOptions(
        values.get("index-url") or values.get("pypi-url"),
        words("extra-index-url"),
        words("find-links"),
        words("trusted-host"),
        is_true(values.get("no-index", "")),
        is_true(values.get("pre", "")),
    )


def pip_network(values: dict[str, str], options: IndexOptions, offline: bool) -> NetworkSettings:
    """How pip's configuration says to reach servers."""
    defaults = NetworkSettings()
    try:
        timeout = float(values.get("timeout") or values.get("default-timeout") or defaults.timeout)
        retries = int(values.get("retries", defaults.retries))
    except ValueError as error:
        raise InputError(f"pip's timeout or retries setting is not a number: {error}") from error
    cert, client_cert, proxy = map(values.get, ("cert", "client-cert", "proxy"))
    if not (0 < timeout < 1e6 and retries >= 0):
        raise InputError("pip's timeout must be above zero, and its retries must not be below")
    keyring = values.get("keyring-provider") != "disabled"
    variables = not is_true(values.get("no-proxy-env", ""))
    return NetworkSettings(
        offline,
        cert,
        client_cert,
        proxy,
        options.trusted_hosts,
        timeout,
        retries,
        keyring,
        variables,
    )
