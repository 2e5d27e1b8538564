"""Channel names to addresses, by .condarc, and addresses to records, by py-rattler."""

from __future__ import annotations

import asyncio
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import rattler
from rattler import Channel, ChannelConfig, Gateway, RepoDataRecord, SourceConfig

from cudaresolve.conda.artifact import SUBDIRS, Artifact, table
from cudaresolve.conda.environment import read_yaml
from cudaresolve.errors import InputError, UnfinishedError
from cudaresolve.workspace import Workspace

_SHAPES = {
    "channels": list,
    "default_channels": list,
    "channel_alias": str,
    "channel_priority": str,
    "custom_channels": dict,
    "custom_multichannels": dict,
    "mirrored_channels": dict,
}


def public(text: str) -> str:
    """Without the logins and tokens of any address in it."""
    return re.sub(r"(://[^/\s]+)/t/[^/\s]+", r"\1", re.sub(r"(?<=://)[^/\s]*@", "", text))


def _condarc_files() -> Iterator[Path]:
    """Weakest first, in conda's order."""
    home, executable = Path.home(), os.environ.get("CONDA_EXE")
    folders = [
        "/etc/conda",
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
    for key in ("channel_alias", "channel_priority"):
        merged[key] = os.environ.get(f"CONDA_{key.upper()}") or merged[key]
    return merged


class Channels:
    def __init__(self, workspace: Workspace):
        self._workspace = workspace
        self._condarc = read_condarc()
        self.strict = self._condarc["channel_priority"] == "strict"
        self.notes: list[str] = []
        self.hints: list[str] = []
        offline = workspace.settings.offline
        self._gateway = Gateway(
            workspace.cache.folder / "conda",
            SourceConfig(cache_action="force-cache-only" if offline else "cache-or-fetch"),
            client=rattler.Client.default_client(),
        )

    def listed(self, named: Sequence[str]) -> list[str]:
        """The addresses for an environment's `channels`, then those of .condarc."""
        names = [*named, *([] if "nodefaults" in named else self._condarc["channels"])]
        urls = [url for name in names if name != "nodefaults" for url in self.addresses(name)]
        return list(dict.fromkeys(urls or self.addresses(table()["channels"]["default"])))

    def addresses(self, name: str) -> list[str]:
        """Each ends in a slash. A name stands for several channels only where .condarc says so."""
        config, name = self._condarc, os.path.expandvars(str(name)).rstrip("/")
        for subdir in (*SUBDIRS.values(), "noarch"):
            name = name.removesuffix(f"/{subdir}")
        if retired := table()["channels"]["retired"].get(name):
            self.hints += [retired["hint"]] * (retired["hint"] not in self.hints)
        groups = {"defaults": config["default_channels"], **config["custom_multichannels"]}
        if name in groups and not groups[name]:
            self.notes.append(f"skipped the channel {name}, for which .condarc gives no address")
        return list(map(self._address, _as_list(groups.get(name, name))))

    def _address(self, name: str) -> str:
        config = self._condarc
        if mirrors := _as_list(config["mirrored_channels"].get(name, [])):
            name = mirrors[0]
        elif base := config["custom_channels"].get(name.partition("/")[0]):
            name = f"{str(base).rstrip('/')}/{name}"
        alias = os.path.expandvars(config["channel_alias"])
        try:
            where = {"channel_alias": alias.rstrip("/") + "/"} if alias else {}
            channel = Channel(
                os.path.expandvars(name), ChannelConfig(root_dir=os.getcwd(), **where)
            )
        except (
            rattler.exceptions.InvalidChannelError,
            rattler.exceptions.InvalidUrlError,
        ) as error:
            raise InputError(public(f"{name!r} is not a channel: {error}")) from error
        return channel.base_url

    def query(
        self, url: str | Sequence[str], subdir: str, names: Iterable[str], recursive: bool = False
    ) -> list[RepoDataRecord]:
        """Every build of these packages and, if `recursive`, of all that they might need."""
        urls = [url] if isinstance(url, str) else url
        found = self._gateway.query(
            [Channel(url) for url in urls],
            [rattler.Subdir(name) for name in dict.fromkeys([subdir, "noarch"])],
            sorted(names),
            recursive,
            channel_relations="disabled",
        )
        try:
            return [record for records in asyncio.run(found) for record in records]
        except rattler.exceptions.GatewayError as error:
            offline = ["run the same command once without --offline"]
            raise UnfinishedError(
                f"cannot read the channel{'s' * (len(urls) > 1)} {public(', '.join(urls))}",
                details=public(str(error)).splitlines()[:6],
                hints=[*offline * self._workspace.settings.offline, *self.hints],
            ) from error

    def artifact(self, record: RepoDataRecord) -> Artifact:
        artifact = Artifact.from_json(json.loads(record.to_json()))
        return artifact._replace(url=self._workspace.client.adopt(record.url))


def _as_list(value: object) -> list[str]:
    return list(map(str, value)) if isinstance(value, list) else [str(value)]
