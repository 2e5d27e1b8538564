"""conda's own configuration, and the YAML in which it and its other files are written."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import yaml

from cudaresolve.errors import InputError
from cudaresolve.files import read_text
from cudaresolve.net.credentials import origin
from cudaresolve.net.settings import NetworkSettings
from cudaresolve.text import is_true

SYSTEM_FOLDERS = ["C:/ProgramData/conda"] if os.name == "nt" else ["/etc/conda", "/var/lib/conda"]
_SHAPES = {
    "channels": list,
    "default_channels": list,
    "channel_alias": str,
    "channel_priority": str,
    "custom_channels": dict,
    "custom_multichannels": dict,
    "mirrored_channels": dict,
    "ssl_verify": str,
    "proxy_servers": dict,
}


def _condarc_files() -> Iterator[Path]:
    """Weakest first, in conda's order."""
    home, executable = Path.home(), os.environ.get("CONDA_EXE")
    folders = [
        *SYSTEM_FOLDERS,
        os.environ.get("CONDA_ROOT") or (executable and Path(executable).parent.parent),
        os.environ.get("MAMBA_ROOT_PREFIX"),
        Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config", "conda"),
        home / ".conda",
        home,
        os.environ.get("CONDA_PREFIX"),
    ]
    for folder in map(Path, filter(None, folders)):
        yield from (folder / name for name in (".condarc", "condarc", ".mambarc"))
        yield from sorted(folder.glob("condarc.d/*.y*ml"))
    yield from map(Path, filter(None, map(os.environ.get, ("CONDARC", "MAMBARC"))))


def read_condarc() -> dict[str, Any]:
    """The settings that bear on a solve, from all of conda's files and variables."""
    merged: dict[str, Any] = {key: shape() for key, shape in _SHAPES.items()}
    for path in filter(os.path.isfile, _condarc_files()):
        values = read_yaml(path) or {}
        if not isinstance(values, dict):
            raise InputError(f"{path} is not a conda configuration file")
        for key, shape in _SHAPES.items():
            value = values.get(key) or shape()
            if not isinstance(value, shape):
                kind = {list: "a list", dict: "a mapping", str: "text"}[shape]
                raise InputError(f"{path}: {key} must be {kind}")
            if isinstance(value, list):
                merged[key] = value + merged[key]
            else:
                merged[key] = merged[key] | value if shape is dict else value or merged[key]
    merged["channels"][:0] = filter(None, os.environ.get("CONDA_CHANNELS", "").split(","))
    for key in ("channel_alias", "channel_priority", "ssl_verify"):
        merged[key] = os.environ.get(f"CONDA_{key.upper()}") or merged[key]
    return merged


def read_yaml(path: Path, *, as_nodes: bool = False) -> Any:
    """Every scalar stays text, so that a version such as 3.10 is not taken for a number."""
    text = read_text(path)
    try:
        return (yaml.compose if as_nodes else yaml.load)(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        details = str(error).replace(' in "<unicode string>",', " at").splitlines()
        raise InputError(f"{path} is not valid YAML", details=details) from error


def network(
    settings: NetworkSettings, condarc: Mapping[str, Any], urls: Iterable[str]
) -> NetworkSettings:
    """pip's network settings, with conda's own in their place for the channels at `urls`."""
    verify, proxies = condarc["ssl_verify"], condarc["proxy_servers"]
    if verify.lower() in ("false", "no", "off", "0"):
        settings = replace(settings, trusted_hosts=tuple(urlsplit(url).netloc for url in urls))
    elif verify and not is_true(verify) and verify != "truststore":
        settings = replace(settings, cert=verify)
    keys = (key for url in urls for key in (origin(url), urlsplit(url).scheme))
    return replace(settings, proxy=next((proxies[k] for k in keys if k in proxies), settings.proxy))
