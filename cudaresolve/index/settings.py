"""Where to look for packages: flags first, then requirements files, then pip's configuration."""

from __future__ import annotations

import ast
import importlib.util
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from cudaresolve.errors import InputError
from cudaresolve.index.http import NetworkSettings
from cudaresolve.text import is_true


@dataclass(frozen=True)
class IndexOptions:
    index_url: str | None = None
    extra_index_urls: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()
    trusted_hosts: tuple[str, ...] = ()
    no_index: bool = False
    pre: bool = False

    def over(self, other: IndexOptions) -> IndexOptions:
        """These options, with `other` supplying what they leave open."""
        return IndexOptions(
            self.index_url or other.index_url,
            tuple(dict.fromkeys(self.extra_index_urls + other.extra_index_urls)),
            tuple(dict.fromkeys(self.find_links + other.find_links)),
            tuple(dict.fromkeys(self.trusted_hosts + other.trusted_hosts)),
            self.no_index or other.no_index,
            self.pre or other.pre,
        )

    @property
    def indexes(self) -> list[str]:
        if self.no_index:
            return []
        return list(dict.fromkeys([self.index_url or default_index(), *self.extra_index_urls]))


def default_index() -> str:
    """pypi-simple's constant, read from its source since importing it takes half a second."""
    spec = importlib.util.find_spec("pypi_simple")
    assert spec and spec.origin
    return next(
        str(ast.literal_eval(node.value))
        for node in ast.parse(Path(spec.origin).read_bytes()).body
        if isinstance(node, ast.AnnAssign) and node.value
        if getattr(node.target, "id", None) == "PYPI_SIMPLE_ENDPOINT"
    )


def as_url(location: str) -> str:
    """A URL as it is, or a path as a file: URL."""
    if location.startswith(("https://", "http://", "file:")):
        return location
    if "://" in location:
        raise InputError(f"{location.partition(':')[0]}: is not a kind of URL that can be read")
    return Path(location).expanduser().absolute().as_uri()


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
                parser.read(path, "utf-8-sig")
            except (configparser.Error, UnicodeError) as error:
                # The parser's own words quote the line, which may hold a password.
                raise InputError(f"pip's configuration file {path} cannot be parsed") from error
        for section in filter(parser.has_section, ("global", "install")):
            values.update(parser[section])
    values.update({key[4:]: value for key, value in os.environ.items() if key.startswith("PIP_")})
    return {key.lower().replace("_", "-"): value for key, value in values.items() if value}


def pip_constraints() -> list[str]:
    """The files that pip applies to every install, so that it refuses a lock that breaks them."""
    return pip_configuration().get("constraint", "").split()


def pip_options(values: dict[str, str]) -> IndexOptions:
    def words(key: str) -> tuple[str, ...]:
        return tuple(values.get(key, "").split())

    return IndexOptions(
        values.get("index-url"),
        words("extra-index-url"),
        words("find-links"),
        words("trusted-host"),
        is_true(values.get("no-index", "")),
        is_true(values.get("pre", "")),
    )


def pip_network(values: dict[str, str], options: IndexOptions, offline: bool) -> NetworkSettings:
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
    return NetworkSettings(
        offline, cert, client_cert, proxy, options.trusted_hosts, timeout, retries, keyring
    )
