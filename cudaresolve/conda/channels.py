"""Channel names to addresses, by .condarc, and addresses to records, by py-rattler."""

from __future__ import annotations

import asyncio
import json
import os
import re
import tempfile
from collections.abc import Coroutine, Iterable, Sequence
from pathlib import Path
from typing import Any

import rattler
from rattler import Channel, ChannelConfig, Gateway, RepoDataRecord, SourceConfig

from cudaresolve.conda.artifact import SUBDIRS, Artifact, table
from cudaresolve.conda.condarc import network, read_condarc
from cudaresolve.errors import InputError, UnfinishedError
from cudaresolve.net.settings import NetworkSettings
from cudaresolve.net.trust import write_bundle
from cudaresolve.net.workers import in_parallel
from cudaresolve.workspace import Workspace


def public(text: str) -> str:
    """The text without the logins and tokens of any address in it."""
    return re.sub(r"(://[^/\s]+)/t/[^/\s]+", r"\1", re.sub(r"(?<=://)[^/\s]*@", "", text))


def run[Result](work: Coroutine[Any, Any, Result]) -> Result:
    """Wait for py-rattler. Its own thread leaves a caller's event loop, as in Jupyter, alone."""
    return in_parallel(asyncio.run, [work], 1)[0]


def _client(settings: NetworkSettings, *, unverified: bool) -> rattler.Client:
    config = rattler.Config()
    if unverified:
        config.set("tls-no-verify", "true")
    if settings.proxy:
        config.set("proxy-config.http", settings.proxy)
        config.set("proxy-config.https", settings.proxy)
    if not settings.cert:
        return rattler.Client.from_config(config)
    # py-rattler reads this variable as it makes a client, and then trusts that one file alone.
    before = os.environ.get("SSL_CERT_FILE")
    try:
        with tempfile.TemporaryDirectory(prefix="cudaresolve-") as folder:
            os.environ["SSL_CERT_FILE"] = str(write_bundle(settings, Path(folder, "trusted.pem")))
            return rattler.Client.from_config(config)
    finally:
        if before is None:
            os.environ.pop("SSL_CERT_FILE", None)
        else:
            os.environ["SSL_CERT_FILE"] = before


class Channels:
    """The channels of one run, read through py-rattler."""

    def __init__(self, workspace: Workspace):
        self._workspace = workspace
        self._condarc = read_condarc()
        self.strict = self._condarc["channel_priority"] == "strict"
        self.notes: list[str] = []
        self.hints: list[str] = []
        self._gateways: dict[NetworkSettings, Gateway] = {}

    def client(self, urls: Sequence[str]) -> rattler.Client:
        """A client for py-rattler, with the certificates and the proxy for these channels."""
        settings = network(self._workspace.client.settings, self._condarc, urls)
        return _client(settings, unverified=any(map(settings.trusts, urls)))

    def _gateway(self, urls: Sequence[str]) -> Gateway:
        settings = network(self._workspace.client.settings, self._condarc, urls)
        if settings not in self._gateways:
            self._gateways[settings] = Gateway(
                self._workspace.cache.folder / "conda",
                SourceConfig(
                    cache_action="force-cache-only" if settings.offline else "cache-or-fetch"
                ),
                client=self.client(urls),
            )
        return self._gateways[settings]

    def listed(self, named: Sequence[str]) -> list[str]:
        """The addresses for an environment's `channels`, then those of .condarc."""
        names = [*named, *([] if "nodefaults" in named else self._condarc["channels"])]
        urls = [url for name in names if name != "nodefaults" for url in self.addresses(name)]
        return list(dict.fromkeys(urls or self.addresses(table()["channels"]["default"])))

    def addresses(self, name: str) -> list[str]:
        """The addresses of a channel's name: several where .condarc says so, each with a slash."""
        config, name = self._condarc, os.path.expandvars(str(name)).rstrip("/")
        for subdir in (*SUBDIRS.values(), "noarch"):
            name = name.removesuffix(f"/{subdir}")
        if retired := table()["channels"]["retired"].get(name):
            self.hints = list(dict.fromkeys([*self.hints, retired["hint"]]))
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
        found = self._gateway(urls).query(
            [Channel(url) for url in urls],
            [rattler.Subdir(name) for name in dict.fromkeys([subdir, "noarch"])],
            sorted(names),
            recursive,
            channel_relations="disabled",
        )
        try:
            with self._workspace.progress.doing("reading the conda channels"):
                return [record for records in run(found) for record in records]
        except rattler.exceptions.GatewayError as error:
            is_offline = self._workspace.settings.offline
            offline = ["run the same command once without --offline"] if is_offline else []
            raise UnfinishedError(
                f"cannot read the channel{'s' if urls[1:] else ''} {public(', '.join(urls))}",
                details=public(str(error)).splitlines()[:6],
                hints=[*offline, *self.hints],
            ) from error

    def artifact(self, record: RepoDataRecord) -> Artifact:
        """The file of a record. Its login stays with the HTTP client."""
        artifact = Artifact.from_json(json.loads(record.to_json()))
        return artifact._replace(url=self._workspace.client.adopt(record.url))


def _as_list(value: object) -> list[str]:
    return list(map(str, value)) if isinstance(value, list) else [str(value)]
