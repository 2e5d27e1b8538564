"""The assets of a GitHub repository's releases, as the rows of an index page."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any

from cudaresolve.cache import Cache
from cudaresolve.index.files import File
from cudaresolve.index.http import Client, NetworkError
from cudaresolve.index.pages import Row

_PER_PAGE = 30
_MAX_PAGES = 8
_LIFETIME = 3600  # Without a token, the API answers 60 requests an hour.


def assets(repository: str, client: Client, cache: Cache) -> list[Row]:
    """`repository` is its URL in the API. An asset's version need not be its release's."""
    kept = cache.get("assets", repository)
    if not (kept and (client.settings.offline or time.time() < kept["fresh_until"])):
        kept = {"rows": _fetch(repository, client), "fresh_until": time.time() + _LIFETIME}
        cache.put("assets", repository, kept)
    return list(kept["rows"])


def _fetch(repository: str, client: Client) -> list[Row]:
    rows = []
    for page in range(1, _MAX_PAGES + 1):
        url = f"{repository}/releases?per_page={_PER_PAGE}&page={page}"
        response = client.get(url, {"Accept": "application/vnd.github+json"})
        try:
            releases = response.json()
            rows += [_row(asset) for r in releases if not r.get("draft") for asset in r["assets"]]
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise NetworkError(f"{url} is not a list of releases") from error
        if len(releases) < _PER_PAGE:
            break
    return rows


def _row(asset: Mapping[str, Any]) -> Row:
    algorithm, _, digest = (asset.get("digest") or "").partition(":")
    file = File(
        asset["name"].strip(),
        asset["browser_download_url"].strip(),
        digest if algorithm == "sha256" else None,
        uploaded=asset.get("updated_at"),
        size=asset.get("size"),
    )
    return list(file)
