"""HTTP for sources that a lock can do without: give up soon, and only once."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import replace

from cudaresolve.net.http import Client, NetworkError, Response
from cudaresolve.net.remote import RANGE_REFUSED
from cudaresolve.net.settings import NetworkSettings

TIMEOUT = 8.0
DEADLINE = 12.0
_QUICK = 1.0  # A failure that took less than this many seconds is worth a second try.
_ABSENT = (403, 404, 410)
_MAX_GONE = 3


class OutageError(NetworkError):
    """A vendor source is down, or has lost a file. The work can go on without it."""


class VendorClient(Client):
    """One source's connection. With `forbids_absent`, a page's 403 is taken for a 404.

    A source that the user has asked for gets the time and the retries of any other index.
    """

    def __init__(
        self,
        main: Client,
        report: Callable[[str], None],
        *,
        forbids_absent: bool,
        is_optional: bool = True,
    ):
        hasty = replace(main.settings, timeout=min(main.settings.timeout, TIMEOUT), retries=0)
        super().__init__(hasty if is_optional else main.settings, main.credentials)
        if is_optional:
            self.first_answer = DEADLINE
        self.down: str | None = None
        """Why nothing more is asked of the source."""
        self.gone: set[str] = set()
        """The files that it lists and does not serve."""
        self.forbidden: str | None = None
        """The first 403 that was taken for a 404."""
        self._report = report
        self._forbids_absent = forbids_absent
        self._state = threading.Lock()

    def give_up(self, why: str) -> OutageError:
        """Mark the source as down, report that once, and return the error to raise."""
        with self._state:
            if not self.down:
                self.down = why
                self._report(why)
        return OutageError(why)

    def _ask(self, url: str, headers: Mapping[str, str], stream: bool) -> Response:
        if self.down:
            raise OutageError(self.down)
        started = time.monotonic()
        try:
            return super().get(url, headers, stream)
        except NetworkError as error:
            if (error.status or 500) < 500 or time.monotonic() - started > _QUICK:
                raise
        return super().get(url, headers, stream)

    def get(self, url: str, headers: Mapping[str, str], stream: bool = False) -> Response:
        """Fetch a page, taking a 403 for a 404 if this source forbids what it lacks."""
        try:
            return self._ask(url, headers, stream)
        except NetworkError as error:
            if error.status == 403 and self._forbids_absent:
                self.forbidden = self.forbidden or error.message
                raise NetworkError(error.message, status=404) from error
            raise

    def get_file(self, url: str, headers: Mapping[str, str], stream: bool) -> Response:
        """Fetch a file, raising `OutageError` if it is gone or the source has failed."""
        try:
            return self._ask(url, headers, stream)
        except NetworkError as error:
            absent = error.status in _ABSENT
            if error.status in RANGE_REFUSED or (absent and url.endswith(".metadata")):
                raise  # The caller has another way to read it.
            if not absent or len(self.gone) >= _MAX_GONE:
                raise self.give_up(error.message) from error
            self.gone.add(url)
            self._report(error.message)
            raise OutageError(error.message) from error


class RoutingClient(Client):
    """The run's client. A request for a file in `owners` goes through that source's own."""

    def __init__(self, settings: NetworkSettings):
        super().__init__(settings)
        self.owners: dict[str, VendorClient] = {}
        self.mirrors: dict[str, str] = {}
        """Each address that has a mirror, with the mirror's. Neither ends in a slash."""

    def redirect(self, url: str) -> str:
        """Return the URL's address on its mirror, or the URL itself if it has none."""
        for root, mirror in self.mirrors.items():
            if f"{url}/".startswith(f"{root}/"):
                return mirror + url[len(root) :]
        return url

    def get(self, url: str, headers: Mapping[str, str], stream: bool = False) -> Response:
        """Fetch a URL through the source that owns it, or else from its mirror if it has one."""
        owner = self.owners.get(url.removesuffix(".metadata"))
        if owner:
            return owner.get_file(url, headers, stream)
        return super().get(self.redirect(url), headers, stream)
