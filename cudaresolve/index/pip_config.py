"""What `pip install` would be told by its configuration files and by PIP_* variables."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from cudaresolve.errors import InputError
from cudaresolve.files import read_text
from cudaresolve.index.settings import IndexOptions, Traits
from cudaresolve.net.settings import NetworkSettings
from cudaresolve.text import is_true


class PipConfig(dict[str, str]):
    """pip's settings, by the names of their flags."""

    def __init__(self) -> None:
        self.places: dict[str, str] = {}
        """Where each one is set, in words."""

    def words(self, key: str) -> tuple[str, ...]:
        """The values of a setting that takes several."""
        return tuple(self.get(key, "").split())

    def options(self) -> IndexOptions:
        """The sources that it names."""
        traits = [
            Traits(url, is_personal=True, origin=self.places[key])
            for key in ("index-url", "pypi-url", "extra-index-url", "find-links")
            for url in self.words(key)
        ]
        return IndexOptions(
            index_url=self.get("index-url") or self.get("pypi-url"),
            extra_index_urls=self.words("extra-index-url"),
            find_links=self.words("find-links"),
            trusted_hosts=self.words("trusted-host"),
            no_index=is_true(self.get("no-index", "")),
            pre=is_true(self.get("pre", "")),
            traits=tuple(traits),
        )

    def network(self, stated: IndexOptions, offline: bool) -> NetworkSettings:
        """How it says to reach servers. The `stated` options may name more that are trusted."""
        usual, env = NetworkSettings(), os.environ.get
        try:
            timeout = float(self.get("timeout") or self.get("default-timeout") or usual.timeout)
            retries = int(self.get("retries", usual.retries))
        except ValueError as error:
            text = f"pip's timeout or retries setting is not a number: {error}"
            raise InputError(text) from error
        if not (0 < timeout < 1e6 and retries >= 0):
            raise InputError("pip's timeout must be above zero, and its retries must not be below")
        return NetworkSettings(
            offline=offline,
            cert=self.get("cert") or env("REQUESTS_CA_BUNDLE") or env("CURL_CA_BUNDLE"),
            client_cert=self.get("client-cert") or env("SSL_CLIENT_CERT"),  # The latter is uv's.
            proxy=self.get("proxy"),
            trusted_hosts=(*stated.trusted_hosts, *self.words("trusted-host")),
            timeout=timeout,
            retries=retries,
            keyring=self.get("keyring-provider") != "disabled",
            proxy_variables=not is_true(self.get("no-proxy-env", "")),
        )


def read_pip_config(prefix: Path | None = None) -> PipConfig:
    """The settings of the pip in the environment at `prefix`, or else in the active one."""
    sections: dict[str, dict[str, tuple[str, str]]] = {"global": {}, "install": {}, "": {}}
    for path in filter(os.path.isfile, _files(prefix)):
        for section, key, value in _entries(path):
            if section in sections:
                sections[section][_flag(key)] = (value, f"{_flag(key)} in {path}")
    for name, value in os.environ.items():
        if name.startswith("PIP_"):
            sections[""][_flag(name[4:])] = (value, f"the variable {name}")
    # As in pip, an empty value cancels its own section's setting in a weaker file, and no other.
    config = PipConfig()
    for settings in sections.values():
        for key, (value, place) in settings.items():
            if value:
                config[key], config.places[key] = value, place
    return config


def _flag(key: str) -> str:
    return key.lower().replace("_", "-").removeprefix("--")


def _entries(path: Path) -> list[tuple[str, str, str]]:
    import configparser

    parser = configparser.RawConfigParser()
    try:
        parser.read_string(read_text(path))
    except configparser.Error as error:
        # The parser's own words quote the line, which may hold a password.
        raise InputError(f"pip's configuration file {path} cannot be parsed") from error
    return [(name, *item) for name in parser.sections() for item in parser.items(name)]


def _files(prefix: Path | None) -> list[Path]:
    """pip's configuration files, from the weakest to the strongest."""
    named = os.environ.get("PIP_CONFIG_FILE")
    if named == os.devnull:
        return []
    folders = _machine_folders()
    if not (named and os.path.exists(named)):
        folders += _user_folders()
    environment = prefix or os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
    if environment:
        folders.append(Path(environment))
    files = [folder / ("pip.ini" if sys.platform == "win32" else "pip.conf") for folder in folders]
    return [*files, Path(named)] if named else files


def _machine_folders() -> list[Path]:
    if sys.platform == "win32":
        return [Path(os.environ.get("PROGRAMDATA", "C:/ProgramData"), "pip")]
    if sys.platform == "darwin":
        return [Path("/Library/Application Support/pip")]
    folders = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)
    return [*(Path(folder, "pip") for folder in folders), Path("/etc")]


def _user_folders() -> list[Path]:
    home = Path.home()
    if sys.platform == "win32":
        return [home / "pip", Path(os.environ.get("APPDATA", home), "pip")]
    folders = [home / ".pip", Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config", "pip")]
    if sys.platform == "darwin":
        folders.append(home / "Library/Application Support/pip")
    return folders
