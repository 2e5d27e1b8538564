"""The assets of a GitHub repository's releases, as the rows of an index page."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Mapping
from typing import Any

from cudaresolve.cache import Cache
from cudaresolve.index.files import File
from cudaresolve.index.pages import Row
from cudaresolve.net.credentials import Login, origin
from cudaresolve.net.http import Client, NetworkError, Response

API = "https://api.github.com"
"""The only server that is sent the user's GitHub token."""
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
    token = os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN")
    if token and origin(repository) == API:
        client.credentials.add_login(repository, Login("", token.strip(), is_token=True))
    for page in range(1, _MAX_PAGES + 1):
        url = f"{repository}/releases?per_page={_PER_PAGE}&page={page}"
        response = _ask(url, client)
        try:
            releases = json.loads(response.content)
            rows += [_row(asset) for r in releases if not r.get("draft") for asset in r["assets"]]
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise NetworkError(f"{url} is not a list of releases") from error
        if len(releases) < _PER_PAGE:
            break
    return rows


def _ask(url: str, client: Client) -> Response:
    try:
        return client.get(url, {"Accept": "application/vnd.github+json"})
    except NetworkError as error:
        if error.status != 429:
            raise
        advice = "set GITHUB_TOKEN or GH_TOKEN for a higher one, or wait for an hour"
        raise NetworkError(f"GitHub's rate limit is used up; {advice}", status=429) from error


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
